"""A run's whole state in one value: carried over continue-as-new, and shown by `show`."""

from datetime import datetime, timedelta
from enum import StrEnum
from urllib.parse import quote

from tidegate.model.answers import Question
from tidegate.model.approvals import Verdict, Waiver
from tidegate.model.base import Value
from tidegate.model.catalog import Dataset
from tidegate.model.changes import Ambiguity, Change
from tidegate.model.chat import ChatState
from tidegate.model.coverage import EvidencePolicy
from tidegate.model.facts import Footing
from tidegate.model.forge import Ticket
from tidegate.model.keys import RunKey
from tidegate.model.migrations import Migration
from tidegate.model.plans import PlanSummary
from tidegate.model.probes import Probes
from tidegate.model.proposals import Proposal
from tidegate.model.responses import Alarm, Response
from tidegate.model.retirements import Retirement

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


class Timing(Value):
    poll: timedelta = timedelta(seconds=30)
    poll_max: timedelta = timedelta(minutes=15)
    remind: timedelta = timedelta(days=3)
    expire: timedelta = timedelta(days=30)
    settle: timedelta = timedelta(minutes=5)
    give_up: timedelta = timedelta(days=7)
    notice: timedelta = timedelta(days=14)
    review: timedelta = timedelta(days=180)
    heartbeat: timedelta = timedelta(seconds=20)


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
    footing: Footing | None = None
    proposals: tuple[Proposal, ...] = ()
    migration: Migration | None = None
    retirement: Retirement | None = None
    response: Response | None = None
    ticket: Ticket | None = None
    published: bool = False
    """Outside writes have begun, so the end must tidy up."""
    in_doubt: bool = False
    """A create had an unknown outcome, so a duplicate may yet turn up."""
    approval: Verdict | None = None
    """The one that left the plan in need of no other."""
    approvals: tuple[Verdict, ...] = ()
    """All that were given to this plan."""
    still_needed: tuple[str, ...] = ()
    question: Question | None = None
    verdicts: tuple[Verdict, ...] = ()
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
    def all_proposals(self) -> tuple[Proposal, ...]:
        """Those of finished phases too."""
        phases = self.migration.finished if self.migration else ()
        return (*(proposal for phase in phases for proposal in phase.proposals), *self.proposals)

    @property
    def all_approvals(self) -> tuple[Verdict, ...]:
        phases = self.migration.finished if self.migration else ()
        earlier = (verdict for phase in phases for verdict in phase.approvals)
        return tuple(dict.fromkeys((*earlier, *self.approvals)))

    def proposal(self, repository: str) -> Proposal:
        return next(each for each in self.proposals if each.repository == repository)

    def with_proposal(self, proposal: Proposal) -> "Run":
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
    alarm: Alarm | None = None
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
            response=self.alarm and Response(alarm=self.alarm),
            started_at=now,
            updated_at=now,
        )
