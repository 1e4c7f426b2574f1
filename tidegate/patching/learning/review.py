"""Reads people's commits for the edits that they teach, and those that they take back."""

from collections.abc import Callable
from pathlib import Path

from tidegate.code.file_kinds import is_sql
from tidegate.core.encoding import decode
from tidegate.patching.learning.shapes import shapes_taught
from tidegate.patching.learning.syntax import tokenize
from tidegate.patching.lessons import EditShape, LearnedEdit
from tidegate.patching.model import FilePatch, PatchReport, PatchRequest

FileReader = Callable[[str], bytes | None]
"""A file's bytes at one commit, by its path."""


def shapes_learned(
    request: PatchRequest,
    earlier: PatchReport,
    later: PatchReport,
    was: FileReader,
    now: FileReader,
) -> list[EditShape]:
    """The shapes of people's edits in the files that they repaired, or partly so.

    `earlier` and `later` are two analyses of the base branch.
    """
    remaining = {file.path: file for file in later.files}
    shapes: dict[str, EditShape] = {}
    for file in earlier.files:
        left = remaining.get(file.path)
        is_better = left is None or len(left.findings) < len(file.findings)
        if not (is_better and is_sql(Path(file.path))):
            continue
        theirs = now(file.path)
        if theirs and theirs != file.patched and (original := file.original or was(file.path)):
            shapes |= {shape.id: shape for shape in shapes_taught(file, original, theirs, request)}
    return list(shapes.values())


def reverted_lessons(offered: PatchReport, now: FileReader) -> set[str]:
    """The ids of the lessons whose edits people have all taken out of some file."""
    lessons = set()
    for file in offered.patched:
        if file.learned and (data := now(file.path)) is not None:
            kept = {edit.lesson for edit in file.learned if _survives(edit, file, data)}
            lessons |= {edit.lesson for edit in file.learned} - kept
    return lessons


def _survives(edit: LearnedEdit, file: FilePatch, data: bytes) -> bool:
    """Whether the file still has the edit.

    It goes by tokens, so that formatting the edit or moving it is not taken for a revert.
    """
    part = edit.after or edit.before
    original, patched, now = (_count(part, each) for each in (file.original, file.patched, data))
    if original == patched:
        return now >= patched and data != file.original
    return now > original if patched > original else now < original


def _count(part: str, data: bytes) -> int:
    wanted, keys = ([t.name for t in tokenize(text)] for text in (part, decode(data)[0]))
    return sum(keys[index : index + len(wanted)] == wanted for index in range(len(keys)))
