"""SQL files outside dbt."""

from pathlib import Path

from tidegate.model.patches import PatchRequest
from tidegate.patching.files import SourceFile
from tidegate.patching.patcher import Verdict
from tidegate.patching.sql import SqlPatcher
from tidegate.patching.words import Words, table_name

_SUFFIXES = {".sql", ".ddl", ".dml", ".hql", ".psql", ".pgsql", ".tsql", ".bqsql", ".mysql"}


class PlainSqlPatcher:
    def __init__(self, request: PatchRequest) -> None:
        self._engine = SqlPatcher(request)
        self._table = Words([table_name(request)])

    def claims(self, location: Path) -> bool:
        return location.suffix.lower() in _SUFFIXES

    def patch(self, file: SourceFile) -> Verdict:
        if not self._table.occur_in(file.text):
            return Verdict()
        outcome = self._engine.patch(file.text)
        return Verdict(
            splices=tuple(outcome.splices),
            problems=tuple(outcome.problems),
            method=outcome.method,
            broad=outcome.broad,
            reads_table=outcome.reads_table,
            builds=tuple(outcome.builds),
        )
