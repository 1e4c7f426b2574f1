"""Finds, in rendered SQL, names that only a real run of dbt knows."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from tidegate.code.dbt.sandbox import UNKNOWN, UNSET

_NAME = rf"[\"`]?\w*{UNSET}\w*[\"`]?"
_TABLE = re.compile(rf"\b(?:from|join)\s+(?:[\w\"`-]+\.)*({_NAME})(?![\w\"`.])", re.I)
# Where a column is likelier than a value: an item of a list, a left operand, a lone argument.
_COLUMN = re.compile(
    rf"""(?:\b(?:select|distinct|by|where|on|or)\s+|\b(?:sum|min|max|avg|count)\(\s*|\w\.)
        ({_NAME})(?![\w"`.])
    | (?:,|\band)\s*({_NAME})\s*(?:\b(?:as|from|is|in|like|between)\b|[<>=!]|,?[ \t]*\r?$)""",
    re.I | re.M | re.X,
)
_PATTERN = re.compile(r"\btable_(name|schema)\)?\s+i?like\s+(?:lower\s*\()?'([^']*)'", re.I)
_STRING_OR_COMMENT = re.compile(r"'[^']*'|--[^\n]*|/\*.*?\*/", re.S)


def unset_tables(sql: str) -> Iterator[int]:
    """The offsets of table names that come from an unset `var` or `env_var`."""
    return (found.start(1) for found in _TABLE.finditer(_code(sql)))


def unset_columns(sql: str) -> Iterator[int]:
    """The offsets of likely column names that come from an unset `var` or `env_var`."""
    tables = set(unset_tables(sql))
    starts = (found.start(found.lastindex or 0) for found in _COLUMN.finditer(_code(sql)))
    return (start for start in starts if start not in tables)


def pattern_that_fits(query: str, table: tuple[str, ...]) -> int | None:
    """Where a search of `information_schema.tables` asks for names like the table's."""
    wanted = dict(zip(("name", "schema"), reversed(table), strict=False))
    fits = {
        found[1].lower(): found.start()
        for found in _PATTERN.finditer(query)
        if _is_like(wanted.get(found[1].lower()), found[2].lower())
    }
    asks_for_schema = any(found[1].lower() == "schema" for found in _PATTERN.finditer(query))
    return fits.get("name") if "schema" in fits or not asks_for_schema else None


def _is_like(name: str | None, pattern: str) -> bool:
    if name is None or UNKNOWN in pattern:
        return True
    return fnmatchcase(name, pattern.replace("%", "*").replace("_", "?"))


def _code(sql: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda found: " " * len(found[0]), sql) if UNSET in sql else ""
