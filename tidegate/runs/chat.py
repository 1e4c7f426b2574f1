"""What a run has posted in chat, when it posts again, and which clicks count as one."""

from datetime import datetime
from typing import Literal

from tidegate.core.value import Value, digest_of
from tidegate.runs.keys import ticket_label
from tidegate.runs.messages import Action
from tidegate.runs.state import Run, RunHeader, State


class SlackMessage(Value):
    """The address of a posted Slack message."""

    channel: str
    ts: str


class ChatState(Value):
    """What a run has posted. It is kept beside the run, since no decision depends on chat."""

    message: SlackMessage | None = None
    in_doubt: bool = False
    """A post had an unknown outcome, so a second message may yet turn up."""
    reminders_in_thread: int = 0
    cards: int = 0
    plan_on_card: str | None = None
    trouble_on_card: str | None = None
    reminders_on_card: int = 0
    doubts_in_slack: tuple[str, ...] = ()
    doubts_on_card: tuple[str, ...] = ()


class ButtonValue(Value):
    """A button's value. It binds a click to the plan that the message showed."""

    format_version: Literal[1] = 1
    run_id: str
    plan_digest: str


def message_key(run: RunHeader) -> str:
    """Name a run's message. Temporal can reuse a forgotten id, so the start time counts too."""
    return ticket_label(f"{run.id}@{run.started_at.timestamp()}")


def needs_people(run: Run) -> bool:
    """Whether the run should post: it waits for people, leaves them a question, or is held up.

    Being held up is told before the allow-list is known, since DataHub may be the cause.
    """
    if run.shadow or run.state.is_end:
        return run.leaves_question
    waits = run.may_write and run.state == State.WAITING and bool(run.waiting_for)
    return waits or run.trouble is not None


def plan_to_approve(run: Run) -> str | None:
    """The digest of the plan that awaits approval, if one does."""
    return run.plan.digest if run.plan and not run.stop and run.awaits_approval else None


def message_facts(run: Run) -> object:
    """The parts of the run whose change makes its Slack message out of date."""
    pulls = [(each.pull_request, each.landed, each.taken_over) for each in run.proposals]
    answers = (run.approvals, run.stop)
    return (run.state, run.any_trouble, run.plan, run.waiting_for, answers, pulls, run.ticket)


def is_card_due(run: Run, said: ChatState) -> bool:
    """Whether to post a Teams card, which cannot be edited: for a plan, doubt or other news."""
    if not needs_people(run):
        return False
    if run.trouble or said.trouble_on_card:
        is_news = not (run.trouble and said.trouble_on_card)
    else:
        is_news = not said.cards or plan_to_approve(run) not in (None, said.plan_on_card)
    is_news = is_news or run.announced != said.doubts_on_card
    return is_news or run.reminders_sent > said.reminders_on_card


def click_id(run: Run, value: ButtonValue, action: Action, principal: str, at: datetime) -> str:
    """Give a click a message id, which a double click or a replay shares and so counts once.

    A click made after a refusal, or after an approval has lapsed, is a new one.
    """
    intent = f"slack-{digest_of([value, action, principal])[:24]}"
    spent = (
        verdict.at
        for verdict in run.verdicts
        if verdict.message.id.startswith(intent)
        and verdict.at < at
        and (verdict.refusal or (action == "approve" and verdict not in run.approvals))
    )
    last = max(spent, default=None)
    return f"{intent}-{last.timestamp()}" if last else intent
