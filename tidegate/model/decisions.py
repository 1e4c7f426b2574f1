"""What a finished run decided, on what grounds, as its DataHub document keeps it."""

from datetime import datetime
from typing import Literal

from tidegate.model.assessments import Check, Risk
from tidegate.model.base import Value
from tidegate.model.changes import Change
from tidegate.model.facts import Facts
from tidegate.model.keys import document_urn
from tidegate.model.runs import ChainHead, State

FORMAT_VERSION = 1


class Answer(Value):
    """What one person said, and the run accepted."""

    action: Literal["approve", "reject", "waive", "override"]
    principal: str
    claimed: bool
    at: datetime
    plan_digest: str = ""
    comment: str = ""


class Reference(Value):
    kind: Literal["pull_request", "ticket", "run"]
    label: str
    url: str


class Advisory(Value):
    """A model's wording of the rationale. Nothing is decided by it."""

    text: str
    model: str


class Staleness(Value):
    at: datetime
    reasons: tuple[str, ...]
    """One sentence for each fact that changed, or for the review date."""


class Decision(Value):
    format_version: int = FORMAT_VERSION
    run_id: str
    kind: str
    title: str
    dataset: str
    table: str
    changes: tuple[Change, ...] = ()
    columns: tuple[str, ...] = ()
    """Those decided on, under their old and their new names. None means the whole table."""
    terms: tuple[str, ...] = ()
    """The glossary terms through which a change to another asset finds this decision."""
    verdict: State
    rationale: str
    advisory: Advisory | None = None
    evidence: tuple[Check, ...] = ()
    risk: Risk | None = None
    requested_by: str | None = None
    required_approvers: tuple[str, ...] = ()
    """One for each approval that was needed, in words."""
    answers: tuple[Answer, ...] = ()
    links: tuple[Reference, ...] = ()
    incident: str | None = None
    """The one that was raised because the run was blocked."""
    facts: Facts
    """As they stood when the run ended, so after its own effects."""
    decided_at: datetime
    review_by: datetime
    audit: ChainHead
    stale: Staleness | None = None
    """The only field that is written later. It is kept apart from the rest."""

    @property
    def urn(self) -> str:
        return document_urn(self.run_id)

    @property
    def approvers(self) -> tuple[str, ...]:
        agreeing = (each for each in self.answers if each.action in ("approve", "override"))
        return tuple(dict.fromkeys(each.principal for each in agreeing))


class Unreadable(Value):
    """A document of ours that no longer holds a decision."""

    urn: str
    reason: str


class Decisions(Value):
    found: tuple[Decision, ...] = ()
    """Newest first."""
    unreadable: tuple[Unreadable, ...] = ()
