"""Reads a Jupyter notebook's code cells as one module, keeping their places in the JSON."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from tidegate.code.source_map import Slice, SourceMap

_STRING = r'"(?:[^"\\]|\\.)*+"'
_SOURCE_OR_STRING = re.compile(
    rf'"source"\s*:\s*(?P<source>{_STRING}|\[(?:[\s,]|{_STRING})*+\])|{_STRING}'
)
_UNIT = re.compile(r"\\u[0-9a-fA-F]{4}|\\.|.", re.S)
_MAGIC = re.compile(r"^\s*([%!]\w|\w+\s*=\s*[%!])")


@dataclass(frozen=True)
class Notebook:
    """The code cells, twice: as `python` with the magics blanked, and as `magics` alone."""

    python: str
    magics: str
    offsets: list[int]
    """Where the file writes each character of either."""

    @cached_property
    def source_map(self) -> SourceMap:
        """Each character reaches to the next, so that an edit of several lines is one edit."""
        spans = enumerate(pairwise([*self.offsets, *self.offsets[-1:]]))
        slices = [Slice(at, at + 1, *span, escape=_escaped) for at, span in spans]
        return SourceMap(self.python, slices)


def read_notebook(text: str) -> Notebook | None:
    """Join the code cells; None if the file is damaged or its kernel is not Python."""
    cells = _code_cells(text)
    if cells is None:
        return None
    python, magics = "", ""
    for cell in cells:
        code = "".join(char for char, _ in cell)
        is_magic_cell = code.lstrip().startswith("%%") and not code.startswith("%%time")
        for line in code.splitlines(keepends=True):
            blank = re.sub(r"[^\n]", " ", line)
            is_magic = is_magic_cell or _MAGIC.match(line) or line.startswith("%%")
            python += blank if is_magic else line
            magics += line if is_magic else blank
    # A lone surrogate, half of an escaped emoji, is not valid source.
    python = re.sub("[\ud800-\udfff]", "?", python)
    return Notebook(python, magics, [offset for cell in cells for _, offset in cell])


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1]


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
