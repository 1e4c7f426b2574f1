"""Tells people once of a doubtful rename, and closes the question when the repair goes on."""

from functools import partial

from activities.tickets import AnsweredTicket, TicketActivities
from tidegate.drift.doubts import doubts_of, has_news, questions_to_close
from tidegate.drift.rules import DriftRun
from tidegate.runs.faults import JIRA
from tidegate.runs.state import State
from workflows.context import RunContext
from workflows.steps import ticket


async def ask_before_ending(context: RunContext[DriftRun]) -> None:
    """Open the ticket of a run that ends on its doubts. Chat follows by itself."""
    if _is_due(context):
        context.enter(State.RECONCILING)  # so that no other run hands it a choice that comes now
        _note_announced(context)
        await ticket.open_ticket(context)


async def keep_people_told(context: RunContext[DriftRun]) -> None:
    """Announce the doubts that an open run has fallen into, and close earlier runs' questions."""
    if is_due := _is_due(context):
        _note_announced(context)
    if is_due or context.run.fault_in(JIRA, ticket.ASK):
        await ticket.ask_on_ticket(context)
    await close_earlier_questions(context)


async def close_earlier_questions(context: RunContext[DriftRun]) -> None:
    """Close the tickets in which earlier runs asked, each with a pointer to this run."""
    for question in questions_to_close(context.run):
        if context.run.policy.tickets and (known := question.ticket):
            task = AnsweredTicket(run=context.run, earlier_run=question.id, ticket=known)
            close = partial(context.call, TicketActivities.close_answered_ticket, task)
            if not await context.parts.run(JIRA, f"close {known.key}", close):
                continue
        context.run = context.run.replace(answered=(*context.run.answered, question.id))


def _is_due(context: RunContext[DriftRun]) -> bool:
    return has_news(context.run) and context.compatibility.announces_doubts.is_on()


def _note_announced(context: RunContext[DriftRun]) -> None:
    context.run = context.run.replace(announced=doubts_of(context.run))
    context.log("doubts_announced", doubts=len(context.run.announced))
