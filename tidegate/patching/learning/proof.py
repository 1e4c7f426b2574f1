"""Proves an edit from a lesson, with the proof of the patcher that owns the file."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tidegate.code.edits import apply_splices
from tidegate.code.file_view import FileView
from tidegate.code.files import SourceFile
from tidegate.code.index import ProjectIndex
from tidegate.patching.dbt.patcher import DbtPatcher, dbt_patchers
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import FileResult
from tidegate.patching.plain_sql import PlainSqlPatcher
from tidegate.patching.sql import SqlPatcher
from tidegate.patching.sql.proof import METHOD


class EditProver:
    """Proves edits of the SQL files in one folder, in a dbt project or not."""

    def __init__(self, root: Path, request: PatchRequest) -> None:
        self._root, self._request = root, request
        self._plain = PlainSqlPatcher(request)
        self._engine = SqlPatcher(request)

    def accepted(self, file: SourceFile, edited: str) -> tuple[str, FileResult] | None:
        """The proved text: `edited`, with the patcher's own edits for what it leaves broken."""
        if result := self._prove(file, edited):
            return edited, result
        rest = (self._dbt_patcher(file) or self._plain).patch(replace(file, text=edited))
        if rest.problems or not rest.splices:
            return None
        finished = apply_splices(edited, rest.splices)
        result = self._prove(file, finished)
        return (finished, replace(result, broad=rest.broad)) if result else None

    def _prove(self, file: SourceFile, edited: str) -> FileResult | None:
        if dbt := self._dbt_patcher(file):
            return dbt.prove(file, edited)
        return None if self._engine.prove(file.text, edited) else FileResult(method=METHOD)

    def _dbt_patcher(self, file: SourceFile) -> DbtPatcher | None:
        return next((each for each in self._dbt_patchers if each.claims(file.location)), None)

    @cached_property
    def _dbt_patchers(self) -> list[DbtPatcher]:
        index = ProjectIndex(FileView.of(self._root), self._request.dialect)
        return dbt_patchers(index, self._request)
