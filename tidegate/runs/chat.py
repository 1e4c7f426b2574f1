"""When a run speaks in chat, and which clicks are one and the same."""

from datetime import datetime
from typing import Literal

from tidegate.core.value import Value, digest_of
from tidegate.runs.keys import ticket_label
from tidegate.runs.messages import Action
from tidegate.runs.state import Run, RunHeader, State


class SlackMessage(Value):
    channel: str
    ts: str


class ChatState(Value):
    """Kept beside the run, not in it: nothing that a run decides depends on chat."""

    message: SlackMessage | None = None
    in_doubt: bool = False
    """A post had an unknown outcome, so a second message may yet turn up."""
    reminders_in_thread: int = 0
    cards: int = 0
    plan_on_card: str | None = None
    trouble_on_card: str | None = None
    reminders_on_card: int = 0


class ButtonValue(Value):
    """A button's value. It binds a click to the plan that the message showed."""

    format_version: Literal[1] = 1
    run_id: str
    plan_digest: str


def message_key(run: RunHeader) -> str:
    """An id can be used again once Temporal has forgotten it, so the start counts too."""
    return ticket_label(f"{run.id}@{run.started_at.timestamp()}")


def needs_people(run: Run) -> bool:
    """Trouble is told before the allow-list is known, since DataHub may be the trouble."""
    if run.shadow or run.state.is_end:
        return False
    waits = run.may_write and run.state == State.WAITING and bool(run.waiting_for)
    return waits or run.trouble is not None


def plan_to_approve(run: Run) -> str | None:
    return run.plan.digest if run.plan and not run.stop and run.awaits_approval else None


def message_facts(run: Run) -> object:
    """A message is rewritten when these change."""
    pulls = [(each.pull_request, each.landed, each.taken_over) for each in run.proposals]
    answers = (run.approvals, run.stop)
    return (run.state, run.trouble, run.plan, run.waiting_for, answers, pulls, run.ticket)


def is_card_due(run: Run, said: ChatState) -> bool:
    """A card cannot be changed, so only a new question, fault or reminder is worth another."""
    if not needs_people(run):
        return False
    if run.trouble or said.trouble_on_card:
        is_news = not (run.trouble and said.trouble_on_card)
    else:
        is_news = not said.cards or plan_to_approve(run) not in (None, said.plan_on_card)
    return is_news or run.reminders_sent > said.reminders_on_card


def click_id(run: Run, ballot: ButtonValue, action: Action, principal: str, at: datetime) -> str:
    """The same for a double click and a replay, which the run therefore judges once.

    A click made after a refusal, or after an approval has lapsed, is a new one.
    """
    intent = f"slack-{digest_of([ballot, action, principal])[:24]}"
    spent = (
        verdict.at
        for verdict in run.verdicts
        if verdict.message.id.startswith(intent)
        and verdict.at < at
        and (verdict.refusal or (action == "approve" and verdict not in run.approvals))
    )
    last = max(spent, default=None)
    return f"{intent}-{last.timestamp()}" if last else intent
