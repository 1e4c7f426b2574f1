"""Places in code that break, or that cannot be decided."""

from dataclasses import dataclass, field, replace
from typing import Self

from tidegate.core.findings import Certainty, FindingKind


class Unparsable(Exception):
    """The code cannot be parsed at `offset`. The message says why."""

    def __init__(self, offset: int, reason: str) -> None:
        super().__init__(reason)
        self.offset = offset


@dataclass(frozen=True, slots=True)
class Problem:
    """A place that needs a person. `offset` counts characters of the text that was analysed."""

    offset: int
    reason: str
    kind: FindingKind
    certainty: Certainty
    decides_rows: bool = field(default=False, kw_only=True)
    """It is a use in a filter, a join or a grouping."""

    @classmethod
    def breaks(cls, kind: FindingKind, offset: int, reason: str) -> Self:
        """The code here will fail, take the wrong column, or lose stored data."""
        return cls(offset, reason, kind, Certainty.BREAKS)

    @classmethod
    def changes(cls, kind: FindingKind, offset: int, reason: str) -> Self:
        """The code here still runs, and gives other values or rows."""
        return cls(offset, reason, kind, Certainty.CHANGES)

    @classmethod
    def unknown(cls, kind: FindingKind, offset: int, reason: str) -> Self:
        """Whether the code here still works cannot be decided."""
        return cls(offset, reason, kind, Certainty.UNKNOWN)

    def at(self, offset: int) -> Self:
        """The same problem at another place, such as that of the template behind rendered SQL."""
        return replace(self, offset=offset)


def unreadable(offset: int, reason: str) -> Problem:
    """The problem of code that cannot be read, parsed or rendered."""
    return Problem.unknown(FindingKind.UNREADABLE, offset, reason)
