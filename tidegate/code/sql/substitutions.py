"""Replaces tokens that the parser does not know by ones that resolve names in the same way."""

import re
from collections.abc import Iterator
from itertools import pairwise

from sqlglot.tokenizer_core import Token, TokenType

_BIND = re.compile(r"""%s\b|%\(\w+\)s|[?:]\d+|:'\w+'|:"\w+\"""")
# These are pasted in as text, so they are only taken for a value where nothing else would fit.
_SUBSTITUTION = re.compile(
    r"\{\{\s*[\w.]+\s*\}\}|[#&]?\{\w*\}|\$\(\w+\)|&\w+|<%\s*[\w.]+\s*%>|:[a-z_]\w*", re.I
)
_MAY_HOLD_ONE = re.compile(
    r"""[%&{]|\?\d|:['"]|\$\(|\s:\w|[-+*/]=|\b(replace\s+into|stream)\b""", re.I
)
_STREAM = re.compile(r"stream\s*\(\s*([\w.`]+)\s*\)|stream\s+([\w`]+\.[\w.`]+)", re.I)
_WANTS_A_VALUE = frozenset(["=", "<>", "!=", "<", "<=", ">", ">=", "in", "like", "limit", "offset"])
_OPERAND_ENDS = frozenset(
    TokenType[name] for name in ("VAR", "IDENTIFIER", "NUMBER", "STRING", "R_PAREN", "R_BRACKET")
)
_ARITHMETIC = (TokenType.PLUS, TokenType.DASH, TokenType.STAR, TokenType.SLASH)


def as_kind(token: Token, kind: TokenType, text: str = "", end: int = 0) -> Token:
    """A token of another kind in the same place."""
    return Token(kind, text or token.text, token.line, token.col, token.start, end or token.end, [])


def with_stand_ins(tokens: list[Token], script: str, family: str) -> list[Token]:
    """Replace bind parameters, streams, REPLACE INTO and `+=` by plain SQL."""
    if not _MAY_HOLD_ONE.search(script, tokens[0].start, tokens[-1].end + 1):
        return tokens
    tokens = _streams_as_tables(tokens, script)
    if [token.token_type for token in tokens[:2]] == [TokenType.REPLACE, TokenType.INTO]:
        tokens = [as_kind(tokens[0], TokenType.INSERT), *tokens[1:]]
    tokens = list(_parameters_as_names(tokens, script))
    return list(_plain_assignments(tokens)) if family == "tsql" else tokens


def _streams_as_tables(tokens: list[Token], script: str) -> list[Token]:
    """Databricks' `FROM STREAM(orders)` has the columns of `FROM orders`."""
    for before, token in pairwise(list(tokens)):
        if before.text.lower() in ("from", "join") and (
            found := _STREAM.match(script, token.start)
        ):
            name = range(*found.span(found.lastindex or 0))
            whole = range(*found.span())
            tokens = [each for each in tokens if each.start in name or each.start not in whole]
    return tokens


def _parameters_as_names(tokens: list[Token], script: str) -> Iterator[Token]:
    """A name such as `%(amount)s` fits wherever a parameter does, and is no table's column."""
    previous = tokens[0]
    yield previous
    for token in tokens[1:]:
        if token.start <= previous.end and previous.token_type is TokenType.VAR:
            continue
        end = _end_of_parameter(script, token, previous)
        text = script[token.start : end]
        previous = as_kind(token, TokenType.VAR, text, end - 1) if end else token
        yield previous


def _end_of_parameter(script: str, token: Token, previous: Token) -> int:
    if found := _BIND.match(script, token.start):
        # `a %s` is a remainder, and Snowflake's `a:"key"` a path.
        is_operator = previous.token_type in _OPERAND_ENDS or previous.end + 1 == token.start
        is_value = previous.text.lower() in (*_WANTS_A_VALUE, "(", ",") or "(" in found[0]
        return found.end() if is_value or not is_operator else 0
    if found := _SUBSTITUTION.match(script, token.start):
        word = previous.text.lower()
        is_qualifier = word in ("from", "join", "into") and script.startswith(".", found.end())
        return found.end() if word in _WANTS_A_VALUE or is_qualifier else 0
    return 0


def _plain_assignments(tokens: list[Token]) -> Iterator[Token]:
    """T-SQL's `a += 1` as `a = x + 1`."""
    remaining = iter(enumerate(tokens))
    for index, token in remaining:
        following = tokens[index + 1 : index + 2]
        if token.token_type in _ARITHMETIC and following and following[0].text == "=":
            yield next(remaining)[1]
            yield as_kind(token, TokenType.VAR, f"{token.text}=")
        yield token
