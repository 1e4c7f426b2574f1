"""What a finished run decided, on what grounds, as its DataHub document keeps it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from tidegate.catalog.fingerprints.model import CatalogFingerprint
from tidegate.catalog.impact.model import Risk, ValidationCheck
from tidegate.core.changes import Change, Rename
from tidegate.core.errors import BadInput, did_you_mean
from tidegate.core.urns import short_name
from tidegate.core.value import Value
from tidegate.runs.keys import document_urn
from tidegate.runs.state import ChainHead, State

FORMAT_VERSION = 1


class RecordedAnswer(Value):
    """What one person said, and the run accepted."""

    action: Literal["approve", "reject", "waive", "override"]
    principal: str
    claimed: bool
    at: datetime
    plan_digest: str = ""
    comment: str = ""

    @property
    def who(self) -> str:
        return short_name(self.principal) + (" (a claimed identity)" if self.claimed else "")


class DecisionLink(Value):
    """A link from a decision to its pull request, ticket or workflow."""

    kind: Literal["pull_request", "ticket", "run"]
    label: str
    url: str


class Advisory(Value):
    """A model's wording of the rationale. Nothing is decided by it."""

    text: str
    model: str


class Staleness(Value):
    """When and why a decision went stale."""

    at: datetime
    reasons: tuple[str, ...]
    """One sentence for each fact that changed, or for the review date."""


class Decision(Value):
    """The record of how a run ended, who approved it and why."""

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
    reason: str = Field(default="", exclude_if=lambda reason: not reason)
    """Why the requester wanted the change, in their words."""
    rationale: str
    advisory: Advisory | None = None
    evidence: tuple[ValidationCheck, ...] = ()
    risk: Risk | None = None
    requested_by: str | None = None
    required_approvers: tuple[str, ...] = ()
    """One for each approval that was needed, in words."""
    answers: tuple[RecordedAnswer, ...] = ()
    links: tuple[DecisionLink, ...] = ()
    incident: str | None = None
    """The one that was raised because the run was blocked."""
    facts: CatalogFingerprint
    """The catalog fingerprint when the run ended, so after its own effects."""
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


class UnreadableDecision(Value):
    """A document of ours that no longer holds a decision."""

    urn: str
    reason: str


class Decisions(Value):
    """The decisions that a search found."""

    found: tuple[Decision, ...] = ()
    """Newest first."""
    unreadable: tuple[UnreadableDecision, ...] = ()


ReviewOutcome = Literal["holds", "marked", "not_marked", "already_stale", "unknown", "failed"]
"""`not_marked` is stale, where policy forbids the write."""


class Review(Value):
    """The result of checking whether one decision still holds."""

    document_urn: str
    outcome: ReviewOutcome
    run_id: str | None = None
    dataset: str | None = None
    reasons: tuple[str, ...] = ()
    """Why it is stale, or why that cannot be told."""
    remark: str | None = None
    """Why it was not marked."""


class ReviewProgress(Value):
    """How far a review of all decisions has come. It is as small after a million as after ten."""

    after: str = ""
    """The last document looked at, in the order of their URNs."""
    counts: dict[ReviewOutcome, int] = {}

    def past(self, urn: str, outcomes: Iterable[ReviewOutcome]) -> Self:
        """Move past one document, and count its outcomes."""
        return self.replace(after=urn, counts=dict(Counter(self.counts) + Counter(outcomes)))


def about_column(
    decisions: Sequence[Decision], column: str, present: Sequence[str]
) -> tuple[Decision, ...]:
    """Select the decisions about a column, under any name that it has had.

    `present` are the table's columns now. A decision on the whole table is about each.
    """
    known = {*present, *(name for each in decisions for name in each.columns)}
    if column.casefold() not in map(str.casefold, known):
        raise BadInput(
            f"Neither the table nor any of its decisions has a column {column[:80]!r}.",
            did_you_mean(column, known, "Leave --column out to see every decision."),
        )
    names = _names_of(decisions, column)
    return tuple(
        each
        for each in decisions
        if not each.columns or not names.isdisjoint(map(str.casefold, each.columns))
    )


def _names_of(decisions: Sequence[Decision], column: str) -> set[str]:
    """A column's names in lower case. A rename that was only proposed gives it no other."""
    renames = [
        {change.column.casefold(), change.new_name.casefold()}
        for each in decisions
        if each.verdict.is_done or each.kind == "drift"
        for change in each.changes
        if isinstance(change, Rename)
    ]
    names = {column.casefold()}
    while more := {name for pair in renames if pair & names for name in pair} - names:
        names |= more
    return names
