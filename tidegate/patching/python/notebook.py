"""Patches a notebook's code cells, inside the JSON as it is written."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.files import SourceFile
from tidegate.code.problems import Problem
from tidegate.code.python.notebooks import Notebook, read_notebook
from tidegate.core.findings import FindingKind
from tidegate.patching.patcher import FileResult, Patcher
from tidegate.patching.python.patcher import PythonPatcher


class NotebookPatcher:
    """Gives the Python cells to `python` as one module, and each SQL magic to `sql`."""

    def __init__(self, python: PythonPatcher, fallback: Patcher, sql: Patcher) -> None:
        """`fallback` gets the rest: shell commands, other kernels and damaged files."""
        self._python = python
        self._sql = sql
        self._fallback = fallback

    def claims(self, location: Path) -> bool:
        return kind_of(location) is FileKind.NOTEBOOK

    def patch(self, file: SourceFile) -> FileResult:
        if not (notebook := read_notebook(file.text)):
            return self._fallback.patch(file)
        python = self._python.patch(replace(file, text=notebook.python))
        other = self._fallback.patch(replace(file, text=notebook.other))
        result = FileResult.combined([python, *self._queries(file, notebook), other])
        return in_file(notebook, result)

    def _queries(self, file: SourceFile, notebook: Notebook) -> Iterator[FileResult]:
        for start, query in notebook.queries():
            result = self._sql.patch(replace(file, text=query))
            # A variable of the notebook may fill in the name of the query's table.
            if result.notes and self._python.names_table(notebook.python):
                result = replace(result, problems=result.problems + result.notes, notes=())
            yield replace(
                result,
                splices=tuple(each.shifted(start) for each in result.splices),
                problems=tuple(each.at(start + each.offset) for each in result.problems),
                notes=tuple(each.at(start + each.offset) for each in result.notes),
            )


def in_file(notebook: Notebook, result: FileResult) -> FileResult:
    """Carry a result from the code to its places in the JSON."""

    def placed(problems: tuple[Problem, ...]) -> tuple[Problem, ...]:
        last = len(notebook.offsets) - 1
        return tuple(each.at(notebook.offsets[min(each.offset, last)]) for each in problems)

    problems = result.problems
    splices = notebook.source_map.to_source(result.splices) if result.splices else []
    if splices is None:
        reason = "The edit cannot be written into this cell. Make it by hand."
        problems += (Problem.breaks(FindingKind.UNSUPPORTED, result.splices[0].start, reason),)
    return replace(
        result, splices=tuple(splices or ()), problems=placed(problems), notes=placed(result.notes)
    )
