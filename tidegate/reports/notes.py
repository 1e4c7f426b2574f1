"""Sums up a report's notes, which hold nothing up, in one line."""

from collections.abc import Sequence

from tidegate.core.wording import clipped, count, some_of
from tidegate.patching.model import Note

_MOST_NAMED = 2
_LONGEST_PATH = 120


def notes_line(notes: Sequence[Note]) -> str:
    """Say how many files could not be decided although nothing ties them to the table."""
    paths = [clipped(each, _LONGEST_PATH) for each in dict.fromkeys(note.path for note in notes)]
    return (
        f"Note: {count(len(paths), 'file')} with no tie to the change could not be followed in "
        f"full ({some_of(paths, _MOST_NAMED)})."
    )
