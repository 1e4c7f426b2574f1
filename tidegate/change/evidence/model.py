"""What a change must prove, what test reports say, and how far the one meets the other."""

from datetime import datetime
from typing import Literal, get_args

from pydantic import Field

from tidegate.core.urns import entity_type, platform_of
from tidegate.core.value import Value
from tidegate.runs.messages import JudgedMessage

Binding = Literal["asset", "field", "schema_hash", "revision", "environment", "ci_run"]
BINDINGS: tuple[Binding, ...] = get_args(Binding)
Bindings = dict[Binding, tuple[str, ...]]
"""A test may cover several assets and fields. Any other binding counts only with one value."""
CaseOutcome = Literal["passed", "failed", "skipped", "flaky"]
Ruling = Literal["accepted", "failed", "refused", "skipped", "flaky", "duplicate", "unmapped"]
ObligationState = Literal["met", "failed", "voided", "missing"]
_SEEN_BY_PEOPLE = frozenset({"application", "chart", "dashboard", "dataProduct", "notebook"})
_BI_PLATFORMS = frozenset(
    {"hex", "looker", "metabase", "mode", "powerbi", "preset", "qlik-sense", "quicksight"}
    | {"redash", "sigma", "superset", "tableau", "thoughtspot"}
)


class Obligation(Value):
    """The need for a passing test of one consumer against one changing column."""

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

    @property
    def is_attestable(self) -> bool:
        """Whether no test can reach it: people look at it, or it lives only in a BI tool."""
        if entity_type(self.asset) in _SEEN_BY_PEOPLE:
            return True
        in_bi_tool = all(platform_of(e) in _BI_PLATFORMS for e in (self.asset, *self.siblings))
        return in_bi_tool and not self.repositories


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

    def bindings_at(self, revision: str | None) -> Bindings:
        """The values that a test of this revision may be bound to. Where there is none, any may."""
        return {
            "schema_hash": (self.schema_hash,),
            "revision": (revision,) if revision else (),
            "environment": self.environments,
            "ci_run": (self.ci_run,) if self.ci_run else (),
        }


class Case(Value):
    """One test, or one dbt node, in a report."""

    name: str
    outcome: CaseOutcome
    detail: str = ""
    bindings: Bindings = {}
    ran_at: datetime | None = None


class Artifact(Value):
    """A report file or an attestation, identified by its digest."""

    name: str
    sha256: str
    format: Literal["junit", "dbt", "attestation"]


class TestReport(Value):
    """A file as it was read. It can be large, so it stays in the store."""

    version: Literal[1] = 1
    artifact: Artifact
    cases: tuple[Case, ...]
    target: str = Field(default="", exclude=True)
    """The dbt target that it names. Only its sender uses that, so it is not stored."""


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

    @property
    def is_attestation(self) -> bool:
        return self.artifact.format == "attestation"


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
    """The first few cases of each ruling."""


class ObligationStatus(Value):
    """Whether one obligation is met."""

    obligation: Obligation
    status: ObligationState
    result: ObligationResult | None = None
    """The one that decides the status."""

    @property
    def is_attested(self) -> bool:
        """Whether it is met on a person's word."""
        return self.status == "met" and self.result is not None and self.result.is_attestation


class Readiness(Value):
    """How many of a phase's obligations are met."""

    met: int
    total: int
    failed: int = 0
    attested: int = Field(default=0, exclude_if=lambda number: not number)
    """Of those that are met."""

    @property
    def ready(self) -> bool:
        return self.met == self.total

    @property
    def attested_note(self) -> str:
        """Words to follow a count of the obligations that are met."""
        return f", {self.attested:,} on a person's word" if self.attested else ""

    def __str__(self) -> str:
        return f"{self.met:,} of {self.total:,}"


class Submission(Value):
    """What `tidegate evidence` puts in the store. Its signal carries only the address."""

    version: Literal[1] = 1
    reports: tuple[TestReport, ...]
    claims: Bindings


class SubmissionResult(Value):
    """What became of a submission or a command: a summary (`receipts`) per report, as stored."""

    version: Literal[1] = 1
    receipts: tuple[ReportSummary, ...] = ()
    refusal: str | None = None
    """Why no report could be judged."""
    readiness: Readiness | None = None
    output: str = ""
    """The end of what a command printed."""

    @property
    def rulings(self) -> set[Ruling]:
        return {ruling for each in self.receipts for ruling, n in each.counts.items() if n}

    @property
    def all_counted(self) -> bool:
        return self.rulings == {"accepted"}

    @property
    def has_fault(self) -> bool:
        """Whether something was refused, or a consumer's test failed."""
        return bool(self.refusal or self.rulings & {"refused", "failed"})


class EvidenceReport(Value):
    """What a phase requires (`demand`) and each obligation's status (`standings`), as stored."""

    version: Literal[1] = 1
    demand: EvidenceRequirements
    heads: dict[str, str]
    """The revisions, by repository."""
    standings: tuple[ObligationStatus, ...]


class EvidenceSummary(Value):
    """An evidence report in brief."""

    dossier: str
    """The address of the whole report in the store."""
    basis: str
    """A digest of all that it was worked out from."""
    readiness: Readiness
    schema_hash: str
    revisions: dict[str, str]
    """By repository. There are none while a pull request has yet to open."""
    met_by: str = ""
    """The tests that meet obligations, in words: the first few, and how many more."""


class CommandRun(Value):
    """The outcome of a test command. `weighing` is the address of its `SubmissionResult`."""

    name: str
    summary: str
    weighing: str | None = None


class PhaseEvidence(Value):
    """Where the evidence of one phase stands."""

    coverage: EvidenceSummary | None = None
    """The summary of the evidence report. None if the phase demands no evidence."""
    unlocked: tuple[JudgedMessage, ...] = ()
    """The approvals whose command has yet to run."""
    last_command: CommandRun | None = None
    ready_at_merge: dict[str, bool] = {}
    """By repository."""
    on_base: tuple[str, ...] = ()
    """The repositories that were merged and still lack evidence, which their base must now give."""


class Submissions(Value):
    """The submissions of a run, across its phases."""

    verdicts: tuple[JudgedMessage, ...] = ()
    """The most recent. They are kept apart, so that CI cannot crowd out people's decisions."""
    pending: tuple[JudgedMessage, ...] = ()
    weighed: dict[str, str] = {}
    """The addresses of the latest submissions' results, by their message's id."""
    ledger: str | None = None
    """The address of the result history."""
    announced: str | None = None
    """The evidence report that DataHub and the pull requests were last told of."""


class SubmissionSummary(Value):
    """A `SubmissionResult` in brief."""

    weighing: str
    """The address of the whole result in the store."""
    ledger: str
    """The address of the result history, with this submission in it."""
    artifacts: tuple[str, ...]
    """The digests of the first few."""
    summary: str
