"""Patches Python files. LibCST is loaded only once one of them may use the table."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tidegate.code.embedded.jinja import Params
from tidegate.code.embedded.text import TooComplex
from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.files import FileView, SourceFile
from tidegate.code.problems import Problem, Unparsable, unreadable
from tidegate.code.python.folder import PythonFolder
from tidegate.core.findings import FindingKind
from tidegate.patching.embedded import EmbeddedSqlAnalyzer
from tidegate.patching.model import PatchRequest, changed_columns
from tidegate.patching.patcher import FileResult
from tidegate.patching.python.ties import READS_DATA, Ties

if TYPE_CHECKING:
    from tidegate.code.python.modules import ModuleReader
    from tidegate.patching.python.links import ModuleLinks

_COOKIE = re.compile(r"\A(?:.*\n)??[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)")
MIGRATION = re.compile(r"^(class \w+\([\w.]*Migration\)|down_revision\b.*=)", re.M)


class PythonPatcher:
    """Patches the SQL, frames and ORM classes of Python files. Imports lead to other `files`."""

    def __init__(self, request: PatchRequest, files: FileView | None = None) -> None:
        self._request = request
        self._columns = changed_columns(request)
        files = files or FileView(Path(), [])
        self._folder = PythonFolder(files)
        self._ties = Ties(request, files, self._folder)

    def claims(self, location: Path) -> bool:
        return kind_of(location) is FileKind.PYTHON

    def patch(self, file: SourceFile) -> FileResult:
        """Patch a module. Django's and Alembic's migrations are history, and stay as they are."""
        if MIGRATION.search(file.text):
            return FileResult()
        result = self.patch_model(file, {}) if self._is_worth_reading(file) else FileResult()
        return FileResult.combined([result, self._as_helper(file, result)])

    def patch_model(self, file: SourceFile, changed: Mapping[tuple[str, ...], str]) -> FileResult:
        """Patch a module that may be a dbt model.

        `changed` has the arguments of `ref` and `source` that name the table, with any doubt.
        """
        try:
            result = self._links.patcher(file.location, file.text, changed).patch()
        except Unparsable as error:
            return self._not_understood(file, error.offset, str(error), bool(changed))
        except TooComplex as error:
            offset = self._columns.first(file.text) or 0
            return self._not_understood(file, offset, str(error), bool(changed))
        return _within_declared_coding(file.text, result)

    def names_table(self, source: str) -> bool:
        """Whether the code spells the table's name outside its prose."""
        return self._ties.names_table(source)

    def params_for(self, template: Path) -> Params:
        """The `params` of the Airflow operators that name a template file."""
        return self._reader.params_for(template)

    @cached_property
    def _reader(self) -> "ModuleReader":
        from tidegate.code.python.modules import ModuleReader

        return ModuleReader(self._folder, self._ties.may_hold_names)

    @cached_property
    def _links(self) -> "ModuleLinks":
        from tidegate.patching.python.links import ModuleLinks

        analyzer = EmbeddedSqlAnalyzer(self._request)
        return ModuleLinks(self._request, analyzer, self._folder, self._reader, self._ties)

    def _is_worth_reading(self, file: SourceFile) -> bool:
        ties, location, source = self._ties, file.location, file.text
        if ties.is_worth_reading(location, source):
            return True
        if not ties.holders_imported_by(location, source):
            return False
        imported = self._links.imported_by(location, source)
        return bool(
            (imported.constants and location in ties.callers)
            or (imported.handles and ties.spells_column(source))
            or (imported.models and ties.may_bypass_mapping(source))
        )

    def _as_helper(self, file: SourceFile, own: FileResult) -> FileResult:
        """What breaks only because another module calls this one with the table's name."""
        if not self._ties.may_be_called(file.text):
            return FileResult()
        try:
            return self._links.check_helper(file.location, file.text, own)
        except (Unparsable, TooComplex) as error:
            offset = self._columns.first(file.text) or 0
            return self._not_understood(
                file, offset, str(error), self._ties.spells_column(file.text)
            )

    def _not_understood(
        self, file: SourceFile, offset: int, cause: str, is_tied: bool
    ) -> FileResult:
        source = file.text
        problem = unreadable(
            offset, f"{cause} It may use {self._request.table}, so check it by hand."
        )
        spells_column = self._columns.occur_in(source)
        is_named = self.names_table(source) or self._ties.holders_imported_by(file.location, source)
        if is_tied or (is_named and (spells_column or READS_DATA.search(source))):
            return FileResult(problems=(problem,), reads_table=True)
        return FileResult(notes=(problem,) if spells_column else ())


def _within_declared_coding(source: str, result: FileResult) -> FileResult:
    """Refuse an edit outside ASCII in a file that declares another encoding than UTF-8.

    Bytes alone cannot show which one-byte encoding a file's first lines declare.
    """
    cookie = _COOKIE.match(source)
    foreign = [splice for splice in result.splices if not splice.text.isascii()]
    if foreign and cookie and not re.fullmatch(r"utf[-_]?8(-sig)?", cookie[1], re.I):
        reason = f"The file declares {cookie[1]}, and the new name is not ASCII. Save it as UTF-8."
        problem = Problem.breaks(FindingKind.UNSUPPORTED, foreign[0].start, reason)
        return replace(result, splices=(), problems=(problem,))
    return result
