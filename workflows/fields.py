"""The fields of a run that workflows set."""

from datetime import datetime
from typing import TypedDict

from tidegate.catalog.fingerprints.model import ApprovalBaseline
from tidegate.catalog.model import Dataset
from tidegate.runs.faults import PartFault
from tidegate.runs.forge import Ticket
from tidegate.runs.messages import ApprovalRequest, JudgedMessage
from tidegate.runs.plan import PlanSummary
from tidegate.runs.state import ChainHead, Ending, Policy, State


class SharedFields(TypedDict, total=False):
    """The fields of `Run` that a workflow sets, so that mypy checks each `RunContext.update`."""

    dataset: Dataset
    updated_at: datetime
    renewed_at: datetime
    state: State
    policy: Policy
    survey: str
    may_write: bool
    plan: PlanSummary
    footing: ApprovalBaseline
    ticket: Ticket | None
    lost_tickets: tuple[Ticket, ...]
    retries: int
    published: bool
    in_doubt: bool
    approval: JudgedMessage | None
    approvals: tuple[JudgedMessage, ...]
    still_needed: tuple[str, ...]
    question: ApprovalRequest | None
    reminders_sent: int
    trouble: str | None
    chat_faults: dict[str, str]
    faults: tuple[PartFault, ...]
    untidied: tuple[PartFault, ...]
    stop: Ending
    ending: Ending
    recorded: bool
    chain: ChainHead
