"""The run's one ticket. Without Jira every step does nothing, and a fault holds up only these."""

from collections.abc import Iterable
from functools import partial

from activities.tickets import (
    DuplicateTicket,
    EarlierTicket,
    TicketActivities,
    TicketSearch,
    TicketTask,
    TicketView,
)
from tidegate.runs.endings import closes_ticket
from tidegate.runs.faults import FOLLOW, JIRA, REMIND
from tidegate.runs.plan import UnfinishedRun
from tidegate.runs.state import Run, RunHeader
from workflows.context import Activity, R, RunContext
from workflows.steps.create_once import create_once

_OPEN = "open the ticket"
ASK = "ask what was renamed"


async def open_ticket(context: RunContext[Run]) -> None:
    """Create the ticket if the run lacks one, or find the one that an earlier try created."""
    if context.run.lacks_ticket:
        await context.parts.run(JIRA, _OPEN, partial(_open, context))
    else:
        context.parts.clear_faults(JIRA, _OPEN)


async def follow_ticket(context: RunContext[Run]) -> None:
    """Notice a ticket that was moved or deleted, and open the one that the run lacks."""
    if context.run.policy.follows_ticket:
        await context.parts.run(JIRA, FOLLOW, partial(_follow, context))
    await open_ticket(context)


async def describe_ticket(context: RunContext[Run]) -> None:
    """Bring the ticket's description up to date."""
    if context.run.fault_in(JIRA, FOLLOW) and not context.is_ending:
        return  # it is described once it can be read again
    describe = partial(_on_ticket, context, TicketActivities.describe_ticket)
    await context.parts.run(JIRA, "update the ticket", describe)


async def remind_on_ticket(context: RunContext[Run]) -> None:
    """Say on the ticket what the run still waits for."""
    remind = partial(_on_ticket, context, TicketActivities.remind_on_ticket)
    await context.parts.run(JIRA, REMIND, remind)


async def ask_on_ticket(context: RunContext[Run]) -> None:
    """Ask in a comment what became of the columns in doubt, since nobody hears of an edit."""
    await context.parts.run(JIRA, ASK, partial(_on_ticket, context, TicketActivities.ask_on_ticket))


async def conclude_ticket(context: RunContext[Run]) -> None:
    """Say on the ticket how the run ended, and close it unless work remains."""
    if context.run.leaves_question:  # its ticket says all, and stays open until somebody chooses
        await open_ticket(context)
        if context.run.in_doubt:
            await close_duplicates(context)
        return
    await _conclude(context)
    ending = context.run.ending
    if ending and not closes_ticket(ending) and context.run.lacks_ticket:
        await open_ticket(context)  # or nobody would hear of the work that remains
        await _conclude(context)


async def close_earlier(context: RunContext[Run], settled: Iterable[UnfinishedRun]) -> None:
    """Close the tickets that earlier runs left open for work which is done now."""
    for earlier in settled:
        if context.run.policy.tickets and (known := earlier.ticket):
            run = RunHeader.of(context.run)
            task = EarlierTicket(run=run, earlier_run=earlier.id, ticket=known)
            close = partial(context.call, TicketActivities.close_earlier_ticket, task)
            await context.parts.run(JIRA, f"close {known.key}", close)


async def close_duplicates(context: RunContext[Run]) -> None:
    """Keep the ticket on record, or else the oldest, and close the others."""
    if context.run.policy.tickets:
        await context.parts.run(
            JIRA, "close duplicate tickets", partial(_close_duplicates, context)
        )


async def _open(context: RunContext[Run]) -> None:
    ticket = await create_once(
        context,
        find=(TicketActivities.find_tickets, TicketSearch.of(context.run)),
        create=(TicketActivities.create_ticket, context.run),
        about=JIRA,
    )
    context.update(ticket=ticket)
    context.log("ticket_opened", key=ticket.key, url=ticket.url)


async def _follow(context: RunContext[Run]) -> None:
    if not (context.run.policy.tickets and (known := context.run.ticket)):
        return
    view = TicketView.of(context.run)
    ticket = await context.call(TicketActivities.read_ticket, view, about=known.key)
    if ticket is None:
        _note_gone(context)
    elif ticket.url != known.url:
        context.update(ticket=ticket)
        context.log("ticket_moved", key=ticket.key, url=ticket.url)


async def _conclude(context: RunContext[Run]) -> None:
    async def conclude() -> None:
        if ticket := await _on_ticket(context, TicketActivities.conclude_ticket):
            context.update(ticket=ticket)
            context.log("ticket_closed" if ticket.done else "ticket_left_open", key=ticket.key)
        else:
            _note_gone(context)

    if context.run.policy.tickets and (known := context.run.ticket):
        await context.parts.run(JIRA, f"conclude {known.key}", conclude)


async def _close_duplicates(context: RunContext[Run]) -> None:
    search = TicketSearch.of(context.run)
    for ticket in await context.call(TicketActivities.find_tickets, search, about=JIRA):
        if context.run.ticket is None:
            context.update(ticket=ticket)
        elif ticket.id != context.run.ticket.id and not ticket.done:
            task = DuplicateTicket(run=TicketView.of(context.run), ticket=ticket)
            await context.call(TicketActivities.close_duplicate_ticket, task, about=ticket.key)
            context.log("duplicate_closed", key=ticket.key)


def _note_gone(context: RunContext[Run]) -> None:
    if ticket := context.run.ticket:
        context.update(ticket=None, lost_tickets=(*context.run.lost_tickets, ticket))
        context.log("ticket_gone", key=ticket.key)
        context.parts.clear_faults(JIRA)


async def _on_ticket(context: RunContext[Run], activity: Activity[TicketTask, R]) -> R | None:
    if context.run.policy.tickets and (ticket := context.run.ticket):
        task = TicketTask(run=context.run, ticket=ticket)
        return await context.call(activity, task, about=ticket.key)
    return None
