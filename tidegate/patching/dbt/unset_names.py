"""Finds, in rendered SQL, names that only a real run of dbt knows."""

import re
from collections.abc import Iterator

from tidegate.patching.dbt.sandbox import UNSET

_NAME = rf"[\"`]?\w*{UNSET}\w*[\"`]?"
_TABLE = re.compile(rf"\b(?:from|join)\s+(?:[\w\"`-]+\.)*({_NAME})(?![\w\"`.])", re.I)
# Where a column is likelier than a value: an item of a list, a left operand, a lone argument.
_COLUMN = re.compile(
    rf"""(?:\b(?:select|distinct|by|where|on|or)\s+|\b(?:sum|min|max|avg|count)\(\s*|\w\.)
        ({_NAME})(?![\w"`.])
    | (?:,|\band)\s*({_NAME})\s*(?:\b(?:as|from|is|in|like|between)\b|[<>=!]|,?[ \t]*\r?$)""",
    re.I | re.M | re.X,
)
_STRING_OR_COMMENT = re.compile(r"'[^']*'|--[^\n]*|/\*.*?\*/", re.S)


def unset_tables(sql: str) -> Iterator[int]:
    return (found.start(1) for found in _TABLE.finditer(_code(sql)))


def unset_columns(sql: str) -> Iterator[int]:
    tables = set(unset_tables(sql))
    starts = (found.start(found.lastindex or 0) for found in _COLUMN.finditer(_code(sql)))
    return (start for start in starts if start not in tables)


def _code(sql: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda found: " " * len(found[0]), sql) if UNSET in sql else ""
