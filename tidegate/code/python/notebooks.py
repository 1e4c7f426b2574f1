"""Reads a Jupyter notebook's code cells as one text, keeping their places in the JSON."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from tidegate.code.python.cells import Cell, foreign_cell, read_cell
from tidegate.code.source_map import Slice, SourceMap

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_TOKEN = re.compile(
    rf'"source"\s*:\s*(?P<source>{_STRING}|\[(?:[\s,]|{_STRING})*+\])'
    rf"|(?P<key>{_STRING})\s*:|{_STRING}|(?P<open>\{{)|(?P<close>\}})"
)
_UNIT = re.compile(r"\\u[0-9a-fA-F]{4}|\\.|.", re.S)
_Characters = list[tuple[str, int]]
"""Each character of a cell, with its offset in the file."""


@dataclass(frozen=True)
class Notebook:
    """The code cells, one after another. Outputs and prose are left out."""

    code: str
    cells: list[Cell]
    offsets: list[int]
    """Where the file writes each character of the code."""

    @property
    def python(self) -> str:
        """The code as one module, blank where it is not Python."""
        return "".join(cell.python for cell in self.cells)

    @property
    def other(self) -> str:
        """The code that is neither Python nor SQL."""
        return "".join(cell.other for cell in self.cells)

    def queries(self) -> Iterator[tuple[int, str]]:
        """The text of each SQL magic, after its offset in the code."""
        starts = accumulate((len(cell.python) for cell in self.cells), initial=0)
        for start, cell in zip(starts, self.cells, strict=False):
            yield from ((start, query) for query in cell.queries)

    @cached_property
    def source_map(self) -> SourceMap:
        """Each character reaches to the next, so that an edit of several lines is one edit."""
        spans = enumerate(pairwise([*self.offsets, *self.offsets[-1:]]))
        slices = [Slice(at, at + 1, *span, escape=_escaped) for at, span in spans]
        return SourceMap(self.code, slices)


def read_notebook(text: str) -> Notebook | None:
    """Join the code cells; None if the file is damaged."""
    try:
        notebook = json.loads(text)
        metadata = notebook.get("metadata", {})
        language = metadata.get("kernelspec", {}).get("language")
        language = (language or metadata.get("language_info", {}).get("name") or "python").lower()
        kinds = [cell["cell_type"] for cell in notebook["cells"] if "source" in cell]
        sources = zip(kinds, _sources(text), strict=True)
        cells = [_characters(text, *span) for kind, span in sources if kind == "code"]
    except (ValueError, RecursionError, AttributeError, KeyError, TypeError):
        return None
    # A lone surrogate, half of an escaped emoji, is not valid source.
    texts = [re.sub("[\ud800-\udfff]", "?", "".join(char for char, _ in cell)) for cell in cells]
    read = read_cell if "py" in language else foreign_cell
    offsets = [offset for cell in cells for _, offset in cell]
    return Notebook("".join(texts), list(map(read, texts)), offsets)


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1]


def _sources(text: str) -> Iterator[tuple[int, int]]:
    """The span of each cell's source. Outputs and metadata may have keys of that name too."""
    depth, section = 0, ""
    for token in _TOKEN.finditer(text):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if token.lastgroup == "key" and depth == 1:
            section = token["key"]
        elif token.lastgroup == "source" and (depth, section) == (2, '"cells"'):
            yield token.span("source")


def _characters(text: str, start: int, end: int) -> _Characters:
    found, last = [], start
    for string in re.compile(_STRING).finditer(text, start, end):
        last = string.end() - 1
        for unit in _UNIT.finditer(text, string.start() + 1, last):
            char = json.loads(f'"{unit[0]}"') if len(unit[0]) > 1 else unit[0]
            found.append((char, unit.start()))
    return [*found, ("\n", last)]
