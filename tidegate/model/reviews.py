"""What came of holding decisions against today's facts."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, Self

from tidegate.model.base import Value

Outcome = Literal["holds", "marked", "not_marked", "already_stale", "unknown", "failed"]
"""`not_marked` is stale, where policy forbids the write."""


class Review(Value):
    document_urn: str
    outcome: Outcome
    run_id: str | None = None
    dataset: str | None = None
    reasons: tuple[str, ...] = ()
    """Why it is stale, or why that cannot be told."""
    remark: str | None = None
    """Why it was not marked."""


class Progress(Value):
    """How far a review of all decisions has come. It is as small after a million as after ten."""

    after: str = ""
    """The last document looked at, in the order of their URNs."""
    counts: dict[Outcome, int] = {}  # noqa: RUF012 - pydantic copies defaults

    def past(self, urn: str, outcomes: Iterable[Outcome]) -> Self:
        return self.replace(after=urn, counts=dict(Counter(self.counts) + Counter(outcomes)))
