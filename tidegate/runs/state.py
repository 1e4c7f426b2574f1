"""A run's whole state in one value: carried over continue-as-new, and shown by `show`."""

from datetime import datetime, timedelta
from enum import StrEnum
from urllib.parse import quote

from tidegate.catalog.fingerprints.model import ApprovalBaseline
from tidegate.catalog.model import Dataset
from tidegate.catalog.validation.probes import Probes
from tidegate.change.model import Migration
from tidegate.config.evidence import EvidencePolicy
from tidegate.config.settings import Timing
from tidegate.core.changes import Ambiguity, Change
from tidegate.core.value import Value
from tidegate.finops.model import Retirement
from tidegate.incident.model import IncidentReport, IncidentState
from tidegate.runs.chat_state import ChatState
from tidegate.runs.forge import Ticket
from tidegate.runs.keys import RunKey
from tidegate.runs.messages import ApprovalRequest, JudgedMessage, Waiver
from tidegate.runs.plan import PlanSummary
from tidegate.runs.repo_change import RepoChange

MEMO_KEY = "tidegate"


class State(StrEnum):
    OBSERVING = "observing"
    PLANNING = "planning"
    PUBLISHING = "publishing"
    WAITING = "waiting"
    RECONCILING = "reconciling"
    RECORDING = "recording"
    COMPLETED = "completed"
    COMPLETED_WITH_ISSUES = "completed_with_issues"
    BLOCKED = "blocked"
    REJECTED = "rejected"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    FAILED = "failed"

    @property
    def is_end(self) -> bool:
        states = list(State)
        return states.index(self) >= states.index(State.COMPLETED)

    @property
    def is_done(self) -> bool:
        """Whether the same change must never be run again."""
        return self in (State.COMPLETED, State.COMPLETED_WITH_ISSUES)


class Policy(Value):
    """The part of the worker's configuration that is fixed in history when a run starts."""

    shadow: bool = False
    timing: Timing = Timing()
    repositories: tuple[str, ...] = ()
    evidence: EvidencePolicy = EvidencePolicy()
    tickets: bool = False
    slack: bool = False
    teams: bool = False
    search_attributes: bool = False
    datahub_ui: str | None = None
    temporal_ui: str | None = None
    """The namespace's page."""


class ChainHead(Value):
    length: int = 0
    digest: str = ""


class Ending(Value):
    state: State
    reason: str
    repaired: bool = False
    """No broken reference is known to remain."""
    merged_without_approval: bool = False


class Run(Value):
    format_version: int = 1
    key: RunKey
    attempt: int = 1
    dataset: Dataset
    changes: tuple[Change, ...] = ()
    ambiguities: tuple[Ambiguity, ...] = ()
    probes: Probes = Probes()
    requested_by: str | None = None
    started_at: datetime
    updated_at: datetime
    renewed_at: datetime | None = None
    """Expiry counts from here, so that each phase, and the time after a notice, gets its own."""
    state: State = State.OBSERVING
    policy: Policy = Policy()
    survey: str | None = None
    may_write: bool = False
    """The dataset is on the write allow-list."""
    plan: PlanSummary | None = None
    footing: ApprovalBaseline | None = None
    proposals: tuple[RepoChange, ...] = ()
    migration: Migration | None = None
    retirement: Retirement | None = None
    response: IncidentState | None = None
    ticket: Ticket | None = None
    published: bool = False
    """Outside writes have begun, so the end must tidy up."""
    in_doubt: bool = False
    """A create had an unknown outcome, so a duplicate may yet turn up."""
    approval: JudgedMessage | None = None
    """The one that left the plan in need of no other."""
    approvals: tuple[JudgedMessage, ...] = ()
    """All that were given to this plan."""
    still_needed: tuple[str, ...] = ()
    question: ApprovalRequest | None = None
    verdicts: tuple[JudgedMessage, ...] = ()
    """The most recent ones. The audit chain has them all."""
    waivers: tuple[Waiver, ...] = ()
    reminders_sent: int = 0
    trouble: str | None = None
    """Why the run cannot go on for now."""
    chat_faults: dict[str, str] = {}  # noqa: RUF012 - pydantic copies defaults
    """Why Slack or Teams cannot be told. The run goes on without them."""
    stop: Ending | None = None
    """A rejection, an expiry or a cancellation that the run has yet to act on."""
    ending: Ending | None = None
    recorded: bool = False
    chain: ChainHead = ChainHead()

    @property
    def id(self) -> str:
        return self.key.run_id(self.attempt)

    @property
    def shadow(self) -> bool:
        return self.key.shadow or self.policy.shadow

    @property
    def columns(self) -> frozenset[str]:
        """The changed ones, in lower case."""
        return frozenset(change.column.casefold() for change in self.changes)

    @property
    def title(self) -> str:
        if self.key.kind == "finops":
            return f"{self.dataset.table}: retirement"
        if self.response:
            return f"{self.dataset.table}: incident {self.response.alarm.incident_id}"
        told = [*map(str, self.changes), *(f"{gone.column} is gone" for gone in self.ambiguities)]
        more = f" and {len(told) - 2} more" if len(told) > 2 else ""
        return f"{self.dataset.table}: {', '.join(told[:2])}{more}"

    @property
    def expires_at(self) -> datetime:
        return (self.renewed_at or self.started_at) + self.policy.timing.expire

    @property
    def next_reminder_at(self) -> datetime:
        return self.started_at + self.policy.timing.remind * (self.reminders_sent + 1)

    @property
    def temporal_url(self) -> str | None:
        page = self.policy.temporal_ui
        return page and f"{page}/workflows/{quote(self.id)}"

    @property
    def all_proposals(self) -> tuple[RepoChange, ...]:
        """Those of finished phases too."""
        phases = self.migration.finished if self.migration else ()
        return (*(proposal for phase in phases for proposal in phase.proposals), *self.proposals)

    @property
    def all_approvals(self) -> tuple[JudgedMessage, ...]:
        phases = self.migration.finished if self.migration else ()
        earlier = (verdict for phase in phases for verdict in phase.approvals)
        return tuple(dict.fromkeys((*earlier, *self.approvals)))

    def proposal(self, repository: str) -> RepoChange:
        return next(each for each in self.proposals if each.repository == repository)

    def with_proposal(self, proposal: RepoChange) -> "Run":
        by_name = {each.repository: each for each in (*self.proposals, proposal)}
        return self.replace(proposals=tuple(by_name[name] for name in sorted(by_name)))


class RunRequest(Value):
    """A workflow's input. It says what happened, never what is allowed."""

    key: RunKey
    attempt: int = 1
    dataset_urn: str
    table: str
    changes: tuple[Change, ...] = ()
    ambiguities: tuple[Ambiguity, ...] = ()
    probes: Probes = Probes()
    requested_by: str | None = None
    alarm: IncidentReport | None = None
    carried: Run | None = None
    """The state so far. Believed only after continue-as-new."""
    said_in_chat: ChatState = ChatState()
    """Likewise."""
    poll_interval: timedelta | None = None
    """Likewise."""

    def new_run(self, now: datetime) -> Run:
        return Run(
            key=self.key,
            attempt=self.attempt,
            dataset=Dataset(urn=self.dataset_urn, table=self.table, platform=""),
            changes=self.changes,
            ambiguities=self.ambiguities,
            probes=self.probes,
            requested_by=self.requested_by,
            response=self.alarm and IncidentState(alarm=self.alarm),
            started_at=now,
            updated_at=now,
        )
