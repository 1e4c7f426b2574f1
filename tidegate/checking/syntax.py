"""Finds plain mistakes in SQL and Jinja, which no engine accepts.

Our parser has gaps, so that it fails proves nothing. It also forgives what engines do not.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import pairwise

from jinja2 import TemplateSyntaxError
from sqlglot.tokenizer_core import Token, TokenType

from tidegate.code.dbt.sandbox import SANDBOX, UNKNOWN
from tidegate.code.problems import Problem
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.sql.script import Statement, past_a_limit, read_script, reread
from tidegate.core.findings import FindingKind

_DBT_BLOCK = re.compile(
    r"({%[-+]?\s*)(end)?(?:test|data_test|snapshot|materialization|docs)\b.*?([-+]?%})", re.S
)
_OPENERS = {TokenType.L_PAREN: TokenType.R_PAREN, TokenType.L_BRACKET: TokenType.R_BRACKET}
_CLAUSES = frozenset(
    TokenType[name]
    for name in ("FROM", "WHERE", "GROUP_BY", "ORDER_BY", "HAVING", "QUALIFY", "UNION")
)
_LIST_STARTS = (TokenType.COMMA, TokenType.SELECT, TokenType.GROUP_BY, TokenType.ORDER_BY)
_CONNECTORS = (TokenType.AND, TokenType.OR)
_NEED_A_CONDITION = (*_CONNECTORS, TokenType.WHERE, TokenType.HAVING, TokenType.ON)
_KEYWORDS = ("select", "from", "where", "group", "order", "having", "join", "union", "when", "then")
# Whether a platform lets a list end in a comma. An unknown platform may.
_COMMA_BEFORE_FROM = ("", "bigquery", "clickhouse", "duckdb", "snowflake")
_COMMA_AT_ANY_END = ("", "clickhouse", "duckdb")
_COMMA_AFTER_CTES = (*_COMMA_AT_ANY_END, "snowflake")
# How many tokens before the parser's stop a mistake is looked for.
_REACH = 6


def jinja_mistake(text: str) -> Problem | None:
    """The first syntax error in a template, or in a file of macros."""

    def as_plain_block(tag: re.Match[str]) -> str:
        return tag[1] + ("endif" if tag[2] else "if true ") + "\n" * tag[0].count("\n") + tag[3]

    try:
        SANDBOX.parse(_DBT_BLOCK.sub(as_plain_block, text))
    except TemplateSyntaxError as error:
        offset = sum(len(line) + 1 for line in text.split("\n")[: error.lineno - 1])
        cause = (error.message or "").rstrip(".")
        return _mistake(offset, f"The Jinja here is not valid: {cause}. Mend it, or dbt stops.")
    except RecursionError:
        return None
    return None


def sql_mistake(statements: Sequence[Statement]) -> Problem | None:
    """The first mistake in a script for which there is plain evidence."""
    for statement in statements:
        found = next(_mistakes(statement), None)
        if found and not (statement.failure and _parses_elsewhere(statement)):
            return found
    return None


def _mistakes(statement: Statement) -> Iterator[Problem]:
    failure, tokens = statement.failure, statement.tokens
    if failure and not tokens:
        yield _mistake(
            failure.offset, "A quote or a comment in this file is never closed. Close it."
        )
    if failure:
        yield from _unbalanced(tokens)
    if UNKNOWN in statement.text.lower():
        return  # it may stand for the very thing that seems to be missing
    yield from _stray_commas(tokens, statement.rules.family)
    if failure and tokens and not past_a_limit(tokens):
        yield from _unfinished(tokens)
        yield from _one_edit_away(statement, failure.offset)


def _parses_elsewhere(statement: Statement) -> bool:
    return not any(each.failure for each in read_script(statement.text, rules_to_try(None), None))


def _unbalanced(tokens: Sequence[Token]) -> Iterator[Problem]:
    opened: list[Token] = []
    for token in tokens:
        if token.token_type in _OPENERS:
            opened.append(token)
        elif token.token_type in _OPENERS.values() and (
            not opened or _OPENERS[opened.pop().token_type] is not token.token_type
        ):
            yield _mistake(token.start, f"This {token.text} closes nothing. Mend the brackets.")
    for token in reversed(opened):
        yield _mistake(token.start, f"This {token.text} is never closed. Mend the brackets.")


def _stray_commas(tokens: Sequence[Token], family: str) -> Iterator[Problem]:
    for first, second in pairwise(tokens):
        kind = second.token_type
        if kind is TokenType.COMMA and first.token_type in _LIST_STARTS:
            yield _mistake(second.start, "Nothing stands before this comma. Take it out.")
        elif first.token_type is TokenType.COMMA and not _may_follow_comma(kind, family):
            reason = f"This comma cannot stand before {second.text.upper()}. Take it out."
            yield _mistake(first.start, reason)


def _may_follow_comma(kind: TokenType, family: str) -> bool:
    if kind is TokenType.FROM:
        return family in _COMMA_BEFORE_FROM
    if kind is TokenType.SELECT:
        return family in _COMMA_AFTER_CTES
    return kind not in _CLAUSES or family in _COMMA_AT_ANY_END


def _unfinished(tokens: Sequence[Token]) -> Iterator[Problem]:
    """A WHERE or an AND with no condition after it, or a CASE without its END."""
    ends = {None, TokenType.R_PAREN, *_CONNECTORS, *_CLAUSES}
    kinds = [each.token_type for each in tokens]
    for token, following in zip(tokens, [*kinds[1:], None], strict=True):
        if token.token_type in _NEED_A_CONDITION and following in ends:
            reason = f"No condition follows this {token.text.upper()}. Add one, or take it out."
            yield _mistake(token.start, reason)
    cases: list[Token] = []
    for before, token in pairwise(tokens):
        if token.token_type is TokenType.CASE and before.token_type is not TokenType.DOT:
            cases.append(token)
        elif token.token_type is TokenType.END and cases:
            cases.pop()
    for token in cases:
        yield _mistake(token.start, "This CASE has no END. Add it.")


def _one_edit_away(statement: Statement, stopped_at: int) -> Iterator[Problem]:
    """A missing comma or a misspelled keyword, where mending it makes the statement parse."""
    tokens, text = statement.tokens, statement.text
    stop = next((at for at, each in enumerate(tokens) if each.start >= stopped_at), len(tokens) - 1)
    for at in range(stop, max(stop - _REACH, -1), -1):
        token = tokens[at]
        start, end = token.start - statement.start, token.end + 1 - statement.start
        if _may_start_an_item(tokens, at) and reread(statement, f"{text[:start]},{text[start:]}"):
            yield _mistake(token.start, f"A comma is missing before {token.text}. Add it.")
        is_word = token.token_type is TokenType.VAR
        for keyword in get_close_matches(token.text.lower(), _KEYWORDS, 1, 0.75) if is_word else ():
            if reread(statement, text[:start] + keyword + text[end:]):
                yield _mistake(token.start, f"{token.text} is no keyword. Write {keyword.upper()}.")


def _may_start_an_item(tokens: Sequence[Token], at: int) -> bool:
    """Whether a token starts a line, or follows an alias, in a list of columns or of CTEs."""
    if at < 2:
        return False
    before = tokens[at - 1]
    is_after_item = before.token_type is TokenType.R_PAREN or (
        tokens[at - 2].token_type is TokenType.ALIAS
    )
    if before.line == tokens[at].line and not is_after_item:
        return False
    depth = 0
    for kind in (each.token_type for each in reversed(tokens[:at])):
        depth += (kind in _OPENERS.values()) - (kind in _OPENERS)
        if depth < 0 or (depth == 0 and kind in (TokenType.SELECT, TokenType.WITH, *_CLAUSES)):
            return kind in (TokenType.SELECT, TokenType.WITH, TokenType.GROUP_BY)
    return False


def _mistake(offset: int, reason: str) -> Problem:
    return Problem.breaks(FindingKind.UNREADABLE, offset, reason)
