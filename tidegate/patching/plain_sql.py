"""SQL files outside dbt."""

from pathlib import Path

from tidegate.model.patches import PatchRequest
from tidegate.patching.files import SourceFile
from tidegate.patching.patcher import Verdict
from tidegate.patching.sql import SqlPatcher

_SUFFIXES = {".sql", ".ddl", ".dml", ".hql", ".psql", ".pgsql", ".tsql", ".bqsql", ".mysql"}


class PlainSqlPatcher:
    def __init__(self, request: PatchRequest) -> None:
        self._engine = SqlPatcher(request)

    def claims(self, location: Path) -> bool:
        return location.suffix.lower() in _SUFFIXES

    def patch(self, file: SourceFile) -> Verdict:
        outcome = self._engine.patch(file.text)
        return Verdict(
            splices=outcome.splices,
            problems=outcome.problems,
            method=outcome.method,
            broad=outcome.broad,
            reads_table=outcome.reads_table,
            builds=outcome.builds,
        )
