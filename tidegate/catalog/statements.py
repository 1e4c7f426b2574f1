"""Tells whether a statement from a query log uses some columns of a table."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

from sqlglot import exp

from tidegate.catalog.types import dialects_of
from tidegate.code.sql.analysis import Role
from tidegate.code.sql.queries import resolve
from tidegate.code.sql.references import find_references
from tidegate.code.sql.schemas import Tables
from tidegate.code.sql.script import Statement, read_script
from tidegate.code.words import Words
from tidegate.core.urns import platform_of, short_name

Finding = Literal["used", "spared", "unclear", "elsewhere"]
"""`spared`: it reads the table without the columns. `elsewhere`: it shows no read of the table."""

# How DataHub's ingestion ends a statement that it has cut short.
_CUT = " ..."
_BY_ROW = (exp.SetOperation, exp.Distinct, exp.Insert, exp.Merge)
_NATURAL_JOIN = Words(["natural"])


class StatementJudge:
    """Judges each distinct statement once."""

    def __init__(self, urn: str, columns: Sequence[str]) -> None:
        self._table, self._dialects = _composed(short_name(urn)), dialects_of(platform_of(urn))
        self._columns = columns
        self._has_shards = platform_of(urn) == "bigquery"
        self._judged: dict[str, dict[str, Finding]] = {}

    def findings(self, statement: str) -> dict[str, Finding]:
        """Return what the statement does with each column."""
        if statement not in self._judged:
            sql = self._without_shard_dates(_composed(statement))
            alike = self._for_any_column(sql)
            self._judged[statement] = {
                column: alike or self._finding(sql, _composed(column)) for column in self._columns
            }
        return self._judged[statement]

    def _without_shard_dates(self, sql: str) -> str:
        """DataHub counts a read of `events_20240131` for the table `events`."""
        name = re.escape(self._table.rpartition(".")[2])
        return re.sub(rf"\b({name})_\d{{8}}\b", r"\1", sql) if self._has_shards else sql

    def _for_any_column(self, sql: str) -> Finding | None:
        roles = {use.role for use in find_references(sql, self._dialects, self._table)}
        if sql.endswith(_CUT) or Role.UNREADABLE in roles:
            return "unclear"
        return None if Role.READ in roles else "elsewhere"

    def _finding(self, sql: str, column: str) -> Finding:
        finding = self._of_whole_column(sql, column)
        struct, *fields = column.split(".")
        if finding != "spared" or not fields:
            return finding
        finding = self._of_whole_column(sql, struct)
        return "unclear" if finding == "used" and not Words(fields[-1:]).occur_in(sql) else finding

    def _of_whole_column(self, sql: str, column: str) -> Finding:
        uses = find_references(sql, self._dialects, self._table, column)
        named = [use for use in uses if use.role is not Role.STAR]
        if any(use.is_certain for use in named):
            return "used"
        finding = self._of_star(sql, column) if len(uses) > len(named) else "spared"
        if finding != "spared":
            return finding
        is_doubtful = named or _NATURAL_JOIN.occur_in(sql) or self._renames_by_place(sql)
        return "unclear" if is_doubtful else "spared"

    def _renames_by_place(self, sql: str) -> bool:
        """Whether it reads columns under other names, as `from orders as o (a, b)` does."""
        trees = (each.tree for each in read_script(sql, self._dialects, None) if each.tree)
        aliases = (alias for tree in trees for alias in tree.find_all(exp.TableAlias))
        renamed = (each.parent.this for each in aliases if each.columns and each.parent)
        return any(
            isinstance(each, exp.Identifier) or (isinstance(each, exp.Query) and each.is_star)
            for each in renamed
        )

    def _of_star(self, sql: str, column: str) -> Finding:
        """A star uses the column if it carries it into the result. One in a CTE often does not."""
        tables = Tables(self._dialects[0], None, self._table, [column])
        statements = read_script(sql, self._dialects, None)
        analyses = [resolve(each, tables) for each in statements]
        if any(each.label for analysis in analyses for each in analysis.outputs):
            return "used"
        rows = (row for analysis in analyses for _, row in analysis.whole_rows.values())
        takes_row = any(each.label for row in rows for each in row)
        return "unclear" if takes_row or any(map(_compares_rows, statements)) else "spared"


def _compares_rows(statement: Statement) -> bool:
    """Whether it may use a star's columns by their places, or compare whole rows."""
    return statement.tree is None or bool(statement.tree.find(*_BY_ROW))


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
