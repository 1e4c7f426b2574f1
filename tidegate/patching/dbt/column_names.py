"""Column names that stand alone, outside SQL: in YAML, and in the header of a CSV fixture."""

import re
from collections.abc import Sequence

from tidegate.code.edits import Splice
from tidegate.code.problems import Problem
from tidegate.code.words import cased_like
from tidegate.core.changes import Change, Loss, Rename
from tidegate.core.findings import FindingKind
from tidegate.patching.patcher import FileResult

METHOD = "Edited where the file describes, tests or mocks the changed table; no query proves it."
_CELL = re.compile(r"""[^,"'\s](?:[^,"'\r\n]*[^,"'\s])?""")


def renamed(name: str, changes: Sequence[Change]) -> str | None:
    """A column's new name, cased as `name` is; None if it keeps its name."""
    for change in changes:
        if isinstance(change, Rename) and change.column.lower() == name.lower():
            new_name = cased_like(change.new_name, name, change.column)
            return None if new_name == name else new_name
    return None


def fate_of(name: str, changes: Sequence[Change]) -> str:
    """Say how a column loses its values, as in "was dropped"; empty if it keeps them."""
    losses = (each for each in changes if isinstance(each, Loss))
    return next((each.fate for each in losses if each.column.lower() == name.lower()), "")


def patch_header(header: str, start: int, changes: Sequence[Change]) -> FileResult:
    """Patch a CSV header that stands at `start`. In a YAML string, an escape may end it."""
    cells = list(_CELL.finditer(header.partition("\\n")[0]))
    splices = tuple(
        Splice(start + cell.start(), start + cell.end(), new_name)
        for cell in cells
        if (new_name := renamed(cell[0], changes))
    )
    problems = tuple(
        Problem.breaks(
            FindingKind.COLUMN,
            start + cell.start(),
            f"{cell[0]} {fate}, and this fixture still has it.",
        )
        for cell in cells
        if (fate := fate_of(cell[0], changes))
    )
    return FileResult(splices, problems, "checked", METHOD)
