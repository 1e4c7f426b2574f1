"""Evidence inside a change run: what travels through the store, and the little that state holds."""

from typing import Literal

from tidegate.model.approvals import Verdict
from tidegate.model.assessments import Level
from tidegate.model.base import Value
from tidegate.model.evidence import Bindings, Demand, Readiness, Receipt, Report, Standing
from tidegate.model.packages import Phase


class EvidencePolicy(Value):
    from_level: Level = "high"
    phases: tuple[Phase, ...] = ("migrate", "contract")
    environment: str | None = None


class Submission(Value):
    """What `tidegate evidence` puts in the store. Its signal carries only the address."""

    version: Literal[1] = 1
    reports: tuple[Report, ...]
    claims: Bindings


class Weighing(Value):
    """What became of a submission, or of a command's reports. It stays in the store."""

    version: Literal[1] = 1
    receipts: tuple[Receipt, ...] = ()
    refusal: str | None = None
    """Why no report could be judged."""
    readiness: Readiness | None = None
    output: str = ""
    """The end of what a command printed."""

    @property
    def all_counted(self) -> bool:
        rulings = {ruling for each in self.receipts for ruling, n in each.counts.items() if n}
        return rulings == {"accepted"}


class Dossier(Value):
    """Every obligation, and where it stands. It stays in the store."""

    version: Literal[1] = 1
    demand: Demand
    heads: dict[str, str]
    """The revisions, by repository."""
    standings: tuple[Standing, ...]


class Coverage(Value):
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
    coverage: Coverage | None = None
    """None if the phase demands no evidence."""
    unlocked: tuple[Verdict, ...] = ()
    """The approvals whose command has yet to run."""
    last_command: CommandRun | None = None
    ready_at_merge: dict[str, bool] = {}  # noqa: RUF012 - pydantic copies defaults
    """By repository."""
    on_base: tuple[str, ...] = ()
    """The repositories that were merged and still lack evidence, which their base must now give."""


class Docket(Value):
    """The submissions of a run, across its phases."""

    verdicts: tuple[Verdict, ...] = ()
    """The most recent. They are kept apart, so that CI cannot crowd out people's decisions."""
    pending: tuple[Verdict, ...] = ()
    weighed: dict[str, str] = {}  # noqa: RUF012 - pydantic copies defaults
    """The addresses of the latest weighings, by their message's id."""
    ledger: str | None = None
    announced: str | None = None
    """The dossier that DataHub and the pull requests were last told of."""
