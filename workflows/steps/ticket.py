"""The run's one ticket. Without Jira, every step does nothing."""

from activities.tickets import DuplicateTicket, TicketActivities, TicketTask, TicketView
from tidegate.runs.state import Run, RunHeader
from workflows.context import Activity, R, RunContext
from workflows.steps.create_once import create_once


async def open_ticket(context: RunContext[Run]) -> None:
    """Create the ticket, or find the one that an earlier try created."""
    if context.run.policy.tickets:
        ticket = await create_once(
            context,
            find=(TicketActivities.find_tickets, RunHeader.of(context.run)),
            create=(TicketActivities.create_ticket, context.run),
            about="Jira",
        )
        context.update(ticket=ticket)
        context.log("ticket_opened", key=ticket.key, url=ticket.url)


async def describe_ticket(context: RunContext[Run]) -> None:
    """Bring the ticket's description up to date."""
    await _on_ticket(context, TicketActivities.describe_ticket)


async def remind_on_ticket(context: RunContext[Run]) -> None:
    """Say on the ticket what the run still waits for."""
    await _on_ticket(context, TicketActivities.remind_on_ticket)


async def conclude_ticket(context: RunContext[Run]) -> None:
    """Say on the ticket how the run ended, and close it unless work remains."""
    if ticket := await _on_ticket(context, TicketActivities.conclude_ticket):
        context.update(ticket=ticket)
        context.log("ticket_closed" if ticket.done else "ticket_left_open", key=ticket.key)


async def close_duplicates(context: RunContext[Run]) -> None:
    """Keep the ticket on record, or else the oldest, and close the others."""
    if not context.run.policy.tickets:
        return
    run = RunHeader.of(context.run)
    for ticket in await context.call(TicketActivities.find_tickets, run, about="Jira"):
        if context.run.ticket is None:
            context.update(ticket=ticket)
        elif ticket.id != context.run.ticket.id and not ticket.done:
            task = DuplicateTicket(run=TicketView.of(context.run), ticket=ticket)
            await context.call(TicketActivities.close_duplicate_ticket, task, about=ticket.key)
            context.log("duplicate_closed", key=ticket.key)


async def _on_ticket(context: RunContext[Run], activity: Activity[TicketTask, R]) -> R | None:
    if ticket := context.run.ticket:
        task = TicketTask(run=context.run, ticket=ticket)
        return await context.call(activity, task, about=ticket.key)
    return None
