"""What may call for a run, kept until it has been looked into."""

from datetime import datetime
from typing import Literal

from tidegate.model.base import Value, digest_of
from tidegate.model.finops import Verdict

CueKind = Literal["drift", "incident"]


class Cue(Value):
    """A reason to look at a dataset. What is then done rests on what DataHub says by that time."""

    format_version: int = 1
    dataset: str
    noticed_at: datetime
    due_at: datetime
    first_version: int = 0
    """The earliest version of the schema that has not been looked into."""
    last_version: int = 0
    incident: str | None = None
    actor: str | None = None
    """Who made the incident a critical one of this dataset. Only an event can say."""

    @property
    def kind(self) -> CueKind:
        return "incident" if self.incident else "drift"

    @property
    def subject(self) -> str:
        return digest_of([self.dataset, self.incident])


class Backlog(Value):
    """How the cues stand after a round."""

    started: tuple[str, ...] = ()
    waiting: int = 0
    capped: tuple[CueKind, ...] = ()
    next_at: datetime | None = None
    """When another round has something to do."""


class Saving(Value):
    urn: str
    monthly_cost: float | None


class ScanSummary(Value):
    counts: dict[Verdict, int]
    currency: str
    candidates: tuple[Saving, ...]
    """The first of the scan's ranking."""
