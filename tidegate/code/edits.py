"""Edits as spans of the original text, so that everything around them stays as it is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True, slots=True)
class Splice:
    """Put `text` in place of the characters from `start` up to, but not including, `end`."""

    start: int
    end: int
    text: str

    def shifted(self, by: int) -> "Splice":
        return Splice(self.start + by, self.end + by, self.text)


def apply_splices(text: str, splices: Iterable[Splice]) -> str:
    """Return the text with the splices made.

    Insertions at one offset land in the order given. Overlapping splices are a ValueError.
    """
    pieces: list[str] = []
    position = 0
    for splice in sorted(splices, key=lambda splice: (splice.start, splice.end)):
        if not position <= splice.start <= splice.end <= len(text):
            raise ValueError(f"{splice} overlaps another splice or lies outside the text")
        pieces += (text[position : splice.start], splice.text)
        position = splice.end
    return "".join(pieces) + text[position:]


def line_of(text: str, offset: int) -> int:
    """The line that holds `offset`, counted from 1 by line feeds, as git counts."""
    return text.count("\n", 0, offset) + 1


def line_end(text: str) -> str:
    """The line ending that a text uses."""
    return "\r\n" if "\r\n" in text else "\n"


def disjoint(splices: Sequence[Splice]) -> tuple[Splice, ...]:
    """Sort splices and drop repeats; empty if two of them collide."""
    ordered = sorted(dict.fromkeys(splices), key=lambda splice: (splice.start, splice.end))
    return () if any(one.end > two.start for one, two in pairwise(ordered)) else tuple(ordered)
