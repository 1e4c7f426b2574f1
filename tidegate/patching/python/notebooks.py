"""Jupyter notebooks: the code cells are patched as one module, inside the JSON as it is written."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tidegate.code.edits import Splice
from tidegate.code.files import SourceFile
from tidegate.patching.patcher import FileResult, Patcher

_STRING = r'"(?:[^"\\]|\\.)*+"'
_SOURCE_OR_STRING = re.compile(
    rf'"source"\s*:\s*(?P<source>{_STRING}|\[(?:[\s,]|{_STRING})*+\])|{_STRING}'
)
_UNIT = re.compile(r"\\u[0-9a-fA-F]{4}|\\.|.", re.S)
_MAGIC = re.compile(r"^\s*([%!]\w|\w+\s*=\s*[%!])")


class NotebookPatcher:
    def __init__(self, python: Patcher, fallback: Patcher) -> None:
        """`fallback` gets what is not Python: other kernels, magics and damaged files."""
        self._python = python
        self._fallback = fallback

    def claims(self, location: Path) -> bool:
        return location.suffix.lower() == ".ipynb"

    def patch(self, file: SourceFile) -> FileResult:
        cells = _code_cells(file.text)
        if cells is None:
            return self._fallback.patch(file)
        code, magics, offsets = "", "", []
        for cell in cells:
            text = "".join(char for char, _ in cell)
            offsets += [offset for _, offset in cell]
            is_magic_cell = text.lstrip().startswith("%%") and not text.startswith("%%time")
            for line in text.splitlines(keepends=True):
                blank = re.sub(r"[^\n]", " ", line)
                is_magic = is_magic_cell or _MAGIC.match(line) or line.startswith("%%")
                code += blank if is_magic else line
                magics += line if is_magic else blank
        # A lone surrogate, half of an escaped emoji, is not valid source.
        code = re.sub("[\ud800-\udfff]", "?", code)
        verdict = self._python.patch(replace(file, text=code))
        rest = self._fallback.patch(replace(file, text=magics))
        return replace(
            verdict,
            splices=tuple(
                Splice(offsets[s.start], offsets[s.end], json.dumps(s.text)[1:-1])
                for s in verdict.splices
            ),
            problems=tuple(
                each.at(offsets[min(each.offset, len(offsets) - 1)])
                for each in verdict.problems + rest.problems
            ),
            reads_table=verdict.reads_table or rest.reads_table,
        )


def _code_cells(text: str) -> list[list[tuple[str, int]]] | None:
    """Each character of each code cell, with its offset in the file. None unless it is Python."""
    sources = [found for found in _SOURCE_OR_STRING.finditer(text) if found["source"]]
    try:
        notebook = json.loads(text)
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        kinds = [cell["cell_type"] for cell in notebook["cells"]]
    except (ValueError, RecursionError, AttributeError, KeyError, TypeError):
        return None
    if language != "python" or len(kinds) != len(sources):
        return None
    cells = zip(kinds, sources, strict=True)
    return [list(_characters(text, *found.span("source"))) for k, found in cells if k == "code"]


def _characters(text: str, start: int, end: int) -> Iterator[tuple[str, int]]:
    last = start
    for string in re.compile(_STRING).finditer(text, start, end):
        last = string.end() - 1
        for unit in _UNIT.finditer(text, string.start() + 1, last):
            yield json.loads(f'"{unit[0]}"') if len(unit[0]) > 1 else unit[0], unit.start()
    yield "\n", last
