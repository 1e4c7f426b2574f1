"""Patches Python files and notebooks. LibCST is loaded only once one may use the table."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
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
from tidegate.patching.model import PatchRequest, changed_columns, table_name
from tidegate.patching.patcher import FileResult
from tidegate.patching.python.notebook import NotebookPatcher as NotebookPatcher
from tidegate.patching.python.ties import READS_DATA, Ties

if TYPE_CHECKING:
    from tidegate.code.python.modules import ModuleReader

_COOKIE = re.compile(r"\A(?:.*\n)??[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)")


class PythonPatcher:
    """Patches the SQL strings and frames of Python files. Imports are looked up among `files`."""

    def __init__(self, request: PatchRequest, files: FileView | None = None) -> None:
        self._request = request
        self._table = table_name(request)
        self._columns = changed_columns(request)
        self._folder = PythonFolder(files or FileView(Path(), []))
        self._ties = Ties(request, self._folder)

    def claims(self, location: Path) -> bool:
        return kind_of(location) is FileKind.PYTHON

    def patch(self, file: SourceFile) -> FileResult:
        if not self._ties.is_worth_reading(file.location, file.text):
            return FileResult()
        return self.patch_model(file, {})

    def patch_model(self, file: SourceFile, changed: Mapping[tuple[str, ...], str]) -> FileResult:
        """Patch a module that may be a dbt model.

        `changed` has the arguments of `ref` and `source` that name the table, with any doubt.
        """
        from tidegate.patching.python.module import ModulePatcher

        read = partial(self._reader.read, file.location)
        try:
            patcher = ModulePatcher(file.text, read, self._request, self._analyzer, changed)
            result = patcher.patch(partial(self._ties.is_configured, file.location, file.text))
        except Unparsable as error:
            return self._not_understood(file.text, error.offset, str(error), bool(changed))
        except TooComplex as error:
            offset = self._columns.first(file.text) or 0
            return self._not_understood(file.text, offset, str(error), bool(changed))
        return _within_declared_coding(file.text, result)

    def names_table(self, source: str) -> bool:
        """Whether the code spells the table's name outside its prose."""
        return self._ties.names_table(source)

    def params_for(self, template: Path) -> Params:
        return self._reader.params_for(template)

    @cached_property
    def _analyzer(self) -> EmbeddedSqlAnalyzer:
        return EmbeddedSqlAnalyzer(self._request)

    @cached_property
    def _reader(self) -> "ModuleReader":
        from tidegate.code.python.modules import ModuleReader

        return ModuleReader(self._folder, self._may_hold_names)

    def _may_hold_names(self, source: str) -> bool:
        return self._table in source.lower() or self._columns.occur_in(source)

    def _not_understood(self, source: str, offset: int, cause: str, is_model: bool) -> FileResult:
        may_read = self._analyzer.table.occur_in(source) and READS_DATA.search(source)
        if is_model or may_read or self._columns.occur_in(source):
            reason = f"{cause} It may use {self._request.table}, so check it by hand."
            return FileResult(problems=(unreadable(offset, reason),), reads_table=True)
        return FileResult()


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
