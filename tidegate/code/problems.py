"""Places in code that break, or that cannot be decided."""

from dataclasses import dataclass, replace
from typing import Self

from tidegate.core.findings import Certainty, FindingKind


@dataclass(frozen=True, slots=True)
class Problem:
    """A place that needs a person. `offset` counts characters of the text that was analysed."""

    offset: int
    reason: str
    kind: FindingKind
    certainty: Certainty

    @classmethod
    def breaks(cls, kind: FindingKind, offset: int, reason: str) -> Self:
        """The code here will fail, or give other results."""
        return cls(offset, reason, kind, Certainty.BREAKS)

    @classmethod
    def unknown(cls, kind: FindingKind, offset: int, reason: str) -> Self:
        """Whether the code here still works cannot be decided."""
        return cls(offset, reason, kind, Certainty.UNKNOWN)

    def at(self, offset: int) -> Self:
        """The same problem at another place, such as that of the template behind rendered SQL."""
        return replace(self, offset=offset)
