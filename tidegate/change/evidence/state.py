"""Evidence inside a change run: what travels through the store, and the little that state holds."""

from typing import Literal

from tidegate.change.evidence.model import (
    Bindings,
    EvidenceRequirements,
    ObligationStatus,
    Readiness,
    ReportSummary,
    TestReport,
)
from tidegate.core.value import Value
from tidegate.runs.messages import JudgedMessage


class Submission(Value):
    """What `tidegate evidence` puts in the store. Its signal carries only the address."""

    version: Literal[1] = 1
    reports: tuple[TestReport, ...]
    claims: Bindings


class SubmissionResult(Value):
    """What became of a submission, or of a command's reports. It stays in the store."""

    version: Literal[1] = 1
    receipts: tuple[ReportSummary, ...] = ()
    refusal: str | None = None
    """Why no report could be judged."""
    readiness: Readiness | None = None
    output: str = ""
    """The end of what a command printed."""

    @property
    def all_counted(self) -> bool:
        rulings = {ruling for each in self.receipts for ruling, n in each.counts.items() if n}
        return rulings == {"accepted"}


class EvidenceReport(Value):
    """Every obligation, and where it stands. It stays in the store."""

    version: Literal[1] = 1
    demand: EvidenceRequirements
    heads: dict[str, str]
    """The revisions, by repository."""
    standings: tuple[ObligationStatus, ...]


class EvidenceSummary(Value):
    """A dossier in brief."""

    dossier: str
    """Its address in the store."""
    basis: str
    """A digest of all that it was worked out from."""
    readiness: Readiness
    schema_hash: str
    revisions: dict[str, str]
    """By repository. There are none while a pull request has yet to open."""
    met_by: str = ""
    """The tests that meet obligations, in words: the first few, and how many more."""


class CommandRun(Value):
    name: str
    summary: str
    weighing: str | None = None


class PhaseEvidence(Value):
    coverage: EvidenceSummary | None = None
    """None if the phase demands no evidence."""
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
    """The addresses of the latest weighings, by their message's id."""
    ledger: str | None = None
    announced: str | None = None
    """The dossier that DataHub and the pull requests were last told of."""


class SubmissionSummary(Value):
    """A `SubmissionResult` in brief."""

    weighing: str
    """Its address in the store."""
    ledger: str
    """The address of the result history, with this submission in it."""
    artifacts: tuple[str, ...]
    """The digests of the first few."""
    summary: str
