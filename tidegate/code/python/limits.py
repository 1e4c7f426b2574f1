"""Limits checked before parsing: LibCST's compiled parser overflows the stack, not raises."""

import io
import re
import tokenize
from contextlib import suppress

from tidegate.code.embedded.text import TooComplex

MAX_NESTING = 40
MAX_CHAIN = 250
MAX_TOKENS = 200_000
_TOO_DEEP = f"It is nested more deeply than the limit of {MAX_NESTING} levels."
_TOO_LONG = f"It chains more operators, strings or branches than the limit of {MAX_CHAIN}."
_NESTING_WORDS = {"not", "and", "or", "if", "else", "await", "for"}
_INSIDE_A_FIELD = re.compile(r"\{[^}]*")


def refuse_past_limits(source: str) -> None:
    chains = [0]
    """For each open bracket, the operators since the last comma."""
    branches: dict[int, int] = {}
    lambdas = 0
    # What cannot be tokenized cannot be parsed either, and the parser says where.
    with suppress(tokenize.TokenError, SyntaxError):
        lines = io.StringIO(source, newline=None)
        for count, token in enumerate(tokenize.generate_tokens(lines.readline)):
            _count(token, chains)
            lambdas = 0 if token.type == tokenize.NEWLINE else lambdas + (token.string == "lambda")
            column = token.start[1]
            if token.string in ("if", "elif"):
                branches[column] = branches.get(column, 0) + 1 if token.string == "elif" else 0
            if len(chains) > MAX_NESTING or (token.type == tokenize.INDENT and token.end[1] > 400):
                raise TooComplex(_TOO_DEEP)
            if max(sum(chains), lambdas, branches.get(column, 0)) > MAX_CHAIN:
                raise TooComplex(_TOO_LONG)
            if count > MAX_TOKENS:
                raise TooComplex(f"It is longer than the limit of {MAX_TOKENS:,} tokens.")


def _count(token: tokenize.TokenInfo, chains: list[int]) -> None:
    text = token.string
    if token.type == tokenize.NEWLINE or text in (",", ";"):
        chains[-1] = 0
    elif text in (")", "]", "}"):
        del chains[max(len(chains) - 1, 1) :]
    elif token.type in (tokenize.OP, tokenize.STRING) or text in _NESTING_WORDS:
        chains[-1] += 1
        if text in ("(", "[", "{"):
            chains.append(0)
    # Python 3.11 gives an f-string as one token, with the code in its fields.
    if token.type == tokenize.STRING and re.match("r?f", text, re.I):
        for field in _INSIDE_A_FIELD.findall(text):
            if sum(map(field.count, "([{")) > MAX_NESTING:
                raise TooComplex(_TOO_DEEP)
            if len(re.findall(r"\w+|\S", field)) > 2 * MAX_CHAIN:
                raise TooComplex(_TOO_LONG)
