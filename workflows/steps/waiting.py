"""Waits for people, for weeks if need be, and keeps pull requests and the plan current."""

from temporalio import workflow

from tidegate.model.runs import Run, State
from tidegate.runs.ends import waiting_for
from workflows.context import RunContext, together
from workflows.steps import planning, ticket
from workflows.steps.approval import Inbox
from workflows.steps.proposals import ProposalSteps


class HistoryFull(Exception):
    """Time to continue as new. Everything is saved, and no message is waiting."""


async def wait_for_people(context: RunContext, inbox: Inbox) -> None:
    """Returns when nothing is left to wait for."""
    timing = context.run.policy.timing
    interval = timing.poll
    # A waiver may have come since the plan was made, so the first poll makes it again.
    planned_for: Run | None = None
    while waiting_for(context.run) or context.is_woken or not inbox.is_empty:
        await _remind_if_due(context)
        await _rest(context)
        if workflow.info().is_continue_as_new_suggested() and inbox.is_empty and context.is_at_rest:
            raise HistoryFull
        until_reminder = context.run.next_reminder_at - workflow.now()
        woken = await context.pause(min(interval, until_reminder), "until the next poll")
        before = context.run
        planned_for = await _catch_up(context, planned_for)
        stirred = woken or context.run.proposals != before.proposals
        interval = timing.poll if stirred else min(interval * 2, max(timing.poll, timing.poll_max))


async def describe_everywhere(context: RunContext) -> None:
    descriptions = [steps.describe() for steps in ProposalSteps.of(context)]
    await together([*descriptions, ticket.describe_ticket(context)])


async def sweep_duplicates(context: RunContext) -> None:
    if context.run.in_doubt:
        sweeps = [steps.sweep() for steps in ProposalSteps.of(context)]
        await together([*sweeps, ticket.sweep_tickets(context)])


async def _rest(context: RunContext) -> None:
    """Save first, so that whoever sees the run waiting can export its whole chain."""
    if context.run.state != State.WAITING:
        context.update(state=State.WAITING)
        context.log(State.WAITING.value, awaited=waiting_for(context.run))
    await context.save()
    context.show()


async def _catch_up(context: RunContext, planned_for: Run | None) -> Run:
    """One poll. Returns the state that the plan now reflects."""
    before = context.run
    await sweep_duplicates(context)
    await together(steps.follow() for steps in ProposalSteps.of(context))
    await together(steps.offer() for steps in ProposalSteps.of(context))
    planned_for = await _replan_if_outdated(context, planned_for)
    unresolved_lineage = context.run.plan is not None and context.run.plan.lineage_findings > 0
    if unresolved_lineage or not waiting_for(context.run):
        await planning.walk_again(context)
        planned_for = await _replan_if_outdated(context, planned_for)
    if _public_facts(context.run) != _public_facts(before):
        await describe_everywhere(context)
    return planned_for


async def _replan_if_outdated(context: RunContext, planned_for: Run | None) -> Run:
    run = context.run
    inputs = ("survey", "proposals", "waivers")
    if planned_for is None or any(
        getattr(run, name) != getattr(planned_for, name) for name in inputs
    ):
        await planning.replan(context)
    return run


def _public_facts(run: Run) -> object:
    """What the pull requests and the ticket say."""
    return run.plan, [(p.pull_request, p.offered, p.taken_over, p.landed) for p in run.proposals]


async def _remind_if_due(context: RunContext) -> None:
    run = context.run
    if workflow.now() < run.next_reminder_at or not waiting_for(run):
        return
    context.check_stop()
    reminders = [steps.remind() for steps in ProposalSteps.of(context)]
    await together([*reminders, ticket.remind_on_ticket(context)])
    # After an outage, one reminder stands for all that were missed.
    context.update(reminders_sent=(workflow.now() - run.started_at) // run.policy.timing.remind)
    context.log("reminded", awaited=waiting_for(run))
