"""Limits on how complex a statement may be.

They are checked on tokens, because the compiled parser overflows the stack instead of raising.
"""

from sqlglot.tokenizer_core import Token, TokenType

from tidegate.code.problems import Problem
from tidegate.core.findings import FindingKind

MAX_NESTING = 60
# The parser's time doubles with each one, since it may be the start of a nested join.
MAX_OPEN_JOINS = 12
TOO_DEEP = f"It is nested more deeply than the limit of {MAX_NESTING} levels."
TOO_MANY_JOINS = f"It has more joins in a row without ON than the limit of {MAX_OPEN_JOINS}."


def _kinds(names: str) -> frozenset[TokenType]:
    return frozenset(TokenType[name] for name in names.split())


_OPENERS = _kinds("L_PAREN L_BRACKET L_BRACE CASE")
_CLOSERS = _kinds("R_PAREN R_BRACKET R_BRACE END")
_PREFIXES = _kinds("NOT DASH PLUS TILDE")
# These nest without brackets: `a -> b -> c`, `array<array<int>>`.
_LINKS = _kinds("ARROW COLON_EQ DCOLON INTERVAL LT")
_ENDS_A_CHAIN = _kinds("AND COMMA DASH DPIPE JOIN OR PLUS SELECT STAR WHEN")
_CLOSES_JOINS = _kinds("COMMA CROSS NATURAL ON SELECT USING")


def unreadable(offset: int, reason: str) -> Problem:
    """The problem of SQL that cannot be parsed."""
    return Problem.unknown(FindingKind.UNREADABLE, offset, reason)


def past_a_limit(tokens: list[Token]) -> Problem | None:
    """The first place where a statement is nested or joined too deeply to parse safely."""
    depth = prefixes = links = joins = 0
    for token in tokens:
        kind = token.token_type
        depth += (kind in _OPENERS) - (kind in _CLOSERS)
        prefixes = prefixes + 1 if kind in _PREFIXES else 0
        links = 0 if kind in _ENDS_A_CHAIN else links + (kind in _LINKS)
        joins = 0 if kind in _CLOSES_JOINS else joins + (kind is TokenType.JOIN)
        if depth + prefixes + links > MAX_NESTING:
            return unreadable(token.start, TOO_DEEP)
        if joins > MAX_OPEN_JOINS:
            return unreadable(token.start, TOO_MANY_JOINS)
    return None
