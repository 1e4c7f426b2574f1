"""What a change must prove, what test reports say, and how far the one meets the other."""

from datetime import datetime
from typing import Literal

from tidegate.core.value import Value

Binding = Literal["asset", "field", "schema_hash", "revision", "environment", "ci_run"]
BINDINGS: tuple[Binding, ...] = (
    "asset",
    "field",
    "schema_hash",
    "revision",
    "environment",
    "ci_run",
)
Bindings = dict[Binding, tuple[str, ...]]
"""A test may cover several assets and fields. Any other binding counts only with one value."""

CaseOutcome = Literal["passed", "failed", "skipped", "flaky"]
Ruling = Literal["accepted", "failed", "refused", "skipped", "flaky", "duplicate", "unmapped"]
ObligationState = Literal["met", "failed", "voided", "missing"]


class Obligation(Value):
    """To show that one consumer still works when one column changes."""

    id: str
    asset: str
    name: str
    field: str
    """The changing column, by its name before the change."""
    new_field: str | None = None
    siblings: tuple[str, ...] = ()
    dbt_unique_id: str | None = None
    repositories: tuple[str, ...] = ()
    """Where its affected code is. Empty if that is in no configured repository."""
    owners: tuple[str, ...] = ()
    why: str = ""


class EvidenceRequirements(Value):
    """What evidence must be bound to at this moment."""

    obligations: tuple[Obligation, ...]
    schema_hash: str
    revisions: dict[str, str]
    """By obligation id. One that has no revision yet cannot be met."""
    environments: tuple[str, ...] = ()
    """Any one of them. If there is none, the evidence may name any."""
    ci_run: str | None = None
    """Known only for a run that tidegate itself began. Else the evidence may name any."""


class Case(Value):
    """One test, or one dbt node, in a report."""

    name: str
    outcome: CaseOutcome
    detail: str = ""
    bindings: Bindings = {}
    ran_at: datetime | None = None


class Artifact(Value):
    name: str
    sha256: str
    format: Literal["junit", "dbt"]


class TestReport(Value):
    """A file as it was read. It can be large, so it stays in the store."""

    version: Literal[1] = 1
    artifact: Artifact
    cases: tuple[Case, ...]


class ObligationResult(Value):
    """A pass or a failure that counted for one obligation."""

    obligation: str
    test: str
    passed: bool
    detail: str = ""
    schema_hash: str
    revision: str
    environment: str
    ci_run: str
    claimed: tuple[Binding, ...] = ()
    """The bindings that rest on the submitter's word, and not on the artifact."""
    artifact: Artifact
    ran_at: datetime | None = None
    submitted_by: str
    submitted_at: datetime


class ResultHistory(Value):
    """Every result that ever counted, oldest first. It stays in the store."""

    version: Literal[1] = 1
    results: tuple[ObligationResult, ...] = ()


class CaseRuling(Value):
    """What became of one case."""

    test: str
    ruling: Ruling
    reason: str = ""
    obligation: str | None = None
    bindings: tuple[Binding, ...] = ()
    """Those that differ or are missing."""


class ReportSummary(Value):
    """What became of one artifact. Its size has a bound."""

    artifact: Artifact
    counts: dict[Ruling, int]
    remarks: tuple[CaseRuling, ...]
    """The first few of each ruling."""


class ObligationStatus(Value):
    obligation: Obligation
    status: ObligationState
    result: ObligationResult | None = None
    """The one that decides the status."""


class Readiness(Value):
    """Small enough for a workflow's state."""

    met: int
    total: int
    failed: int = 0

    @property
    def ready(self) -> bool:
        return self.met == self.total

    def __str__(self) -> str:
        return f"{self.met:,} of {self.total:,}"
