"""Patches Jupyter notebooks, inside the JSON as it is written."""

from dataclasses import replace
from pathlib import Path

from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.files import SourceFile
from tidegate.code.python.notebooks import read_notebook
from tidegate.patching.patcher import FileResult, Patcher


class NotebookPatcher:
    """Patches a notebook's code cells as one Python module."""

    def __init__(self, python: Patcher, fallback: Patcher) -> None:
        """`fallback` gets what is not Python: other kernels, magics and damaged files."""
        self._python = python
        self._fallback = fallback

    def claims(self, location: Path) -> bool:
        return kind_of(location) is FileKind.NOTEBOOK

    def patch(self, file: SourceFile) -> FileResult:
        if not (notebook := read_notebook(file.text)):
            return self._fallback.patch(file)
        result = self._python.patch(replace(file, text=notebook.python))
        magics = self._fallback.patch(replace(file, text=notebook.magics))
        splices = notebook.source_map.to_source(result.splices) if result.splices else ()
        return replace(
            result,
            splices=tuple(splices or ()),
            problems=tuple(
                each.at(notebook.source_map.source_offset(each.offset, notebook.offsets[-1]))
                for each in result.problems + magics.problems
            ),
            reads_table=result.reads_table or magics.reads_table,
        )
