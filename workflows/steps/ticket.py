"""The run's one ticket. Without Jira, every step does nothing."""

from activities.tickets import TicketActivities, TicketTask
from workflows.context import Activity, R, RunContext
from workflows.steps.once import ensure_one


async def open_ticket(context: RunContext) -> None:
    if context.run.policy.tickets:
        find, create = TicketActivities.find_tickets, TicketActivities.create_ticket
        ticket = await ensure_one(context, find, create, context.run, "Jira")
        context.update(ticket=ticket)
        context.log("ticket_opened", key=ticket.key, url=ticket.url)


async def describe_ticket(context: RunContext) -> None:
    await _on_ticket(context, TicketActivities.describe_ticket)


async def remind_on_ticket(context: RunContext) -> None:
    await _on_ticket(context, TicketActivities.remind_on_ticket)


async def conclude_ticket(context: RunContext) -> None:
    if ticket := await _on_ticket(context, TicketActivities.conclude_ticket):
        context.update(ticket=ticket)
        context.log("ticket_closed" if ticket.done else "ticket_left_open", key=ticket.key)


async def sweep_tickets(context: RunContext) -> None:
    """Keep the ticket on record, or else the oldest, and close the others."""
    if not context.run.policy.tickets:
        return
    for ticket in await context.call(TicketActivities.find_tickets, context.run, "Jira"):
        if context.run.ticket is None:
            context.update(ticket=ticket)
        elif ticket.id != context.run.ticket.id and not ticket.done:
            task = TicketTask(run=context.run, ticket=ticket)
            await context.call(TicketActivities.close_duplicate_ticket, task, ticket.key)
            context.log("duplicate_closed", key=ticket.key)


async def _on_ticket(context: RunContext, activity: Activity[TicketTask, R]) -> R | None:
    if ticket := context.run.ticket:
        return await context.call(activity, TicketTask(run=context.run, ticket=ticket), ticket.key)
    return None
