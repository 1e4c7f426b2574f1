"""Waits for people, for weeks if need be, and keeps pull requests and the plan current."""

from datetime import timedelta

from temporalio import workflow

from tidegate.reports.awaiting import waiting_for
from tidegate.runs.approval_baseline import why_asking_again
from tidegate.runs.state import Run, State
from workflows.context import RunContext, together
from workflows.steps import approval_baseline, external_approvals, planning, ticket
from workflows.steps.approval import Inbox
from workflows.steps.approval_baseline import Step
from workflows.steps.repositories import ProposalSteps

# Far below Temporal's own suggestion, since a worker keeps some memory for every event of a run.
LONGEST_HISTORY = 200


class HistoryFull(Exception):
    """Time to continue as new. Everything is saved, and no message is waiting."""

    def __init__(self, poll_interval: timedelta) -> None:
        self.poll_interval = poll_interval


async def wait_for_people(
    context: RunContext, inbox: Inbox, act: Step, observe_again: Step | None = None
) -> None:
    """Returns when nothing is left to wait for. At each poll, `act` does what has become due.

    When a fact in DataHub has changed, `observe_again` renews what the plan is made from.
    """
    # An approval is judged beside this loop, at any moment, so compare with what was last said.
    described = context.run
    if waiting_for(context.run):
        external_approvals.note_question(context)
        await approval_baseline.check(context, observe_again)
        described = await _describe_if_changed(context, described)
    timing = context.run.policy.timing
    interval, context.carried_interval = context.carried_interval or timing.poll, None
    has_polled = False
    while waiting_for(context.run) or context.is_woken or not inbox.is_empty:
        external_approvals.note_question(context)
        await _remind_if_due(context)
        await _rest(context)
        if _is_history_full(has_polled) and inbox.is_empty and context.is_at_rest:
            raise HistoryFull(interval)
        until_reminder = context.run.next_reminder_at - workflow.now()
        woken = await context.pause(min(interval, until_reminder), "until the next poll")
        before = context.run
        await _catch_up(context, inbox, act, observe_again)
        described = await _describe_if_changed(context, described)
        has_polled = True
        stirred = woken or _public_facts(context.run) != _public_facts(before)
        interval = timing.poll if stirred else min(interval * 2, max(timing.poll, timing.poll_max))


async def describe_everywhere(context: RunContext) -> None:
    descriptions = [steps.describe() for steps in ProposalSteps.of(context)]
    await together([*descriptions, ticket.describe_ticket(context)])


async def sweep_duplicates(context: RunContext) -> None:
    if context.run.in_doubt:
        sweeps = [steps.sweep() for steps in ProposalSteps.of(context)]
        await together([*sweeps, ticket.sweep_tickets(context)])


async def withdraw_everything(context: RunContext) -> None:
    """Leave no pull request open, and no branch that nobody needs."""
    context.enter(State.RECONCILING)
    await sweep_duplicates(context)
    proposals = ProposalSteps.of(context)
    if (stop := context.run.stop) and context.run.plan:
        await together(steps.withdraw(stop.reason) for steps in proposals)
        await together(steps.follow() for steps in proposals)
        await planning.replan(context)
    await together(steps.delete_unused_branch() for steps in proposals)


def _is_history_full(has_polled: bool) -> bool:
    """Not before a poll, or a run that fills its history just by resuming would never make one."""
    info = workflow.info()
    is_long = has_polled and info.get_current_history_length() >= LONGEST_HISTORY
    return is_long or info.is_continue_as_new_suggested()


async def _rest(context: RunContext) -> None:
    """Save first, so that whoever sees the run waiting can export its whole chain."""
    if context.run.state != State.WAITING:
        context.update(state=State.WAITING)
        context.log(State.WAITING.value, awaited=waiting_for(context.run))
    await context.save()
    context.show()


async def _catch_up(
    context: RunContext, inbox: Inbox, act: Step, observe_again: Step | None
) -> None:
    await sweep_duplicates(context)
    await together(steps.follow() for steps in ProposalSteps.of(context))
    await external_approvals.collect(context, inbox)
    await approval_baseline.check(context, observe_again)
    await act()
    await approval_baseline.check(context, observe_again)


async def _describe_if_changed(context: RunContext, described: Run) -> Run:
    """Returns the state that the pull requests and the ticket now tell of."""
    run = context.run
    if _public_facts(run) != _public_facts(described):
        await describe_everywhere(context)
    return run


def _public_facts(run: Run) -> object:
    """What the pull requests and the ticket say."""
    offers = [(p.pull_request, p.offered, p.taken_over, p.landed) for p in run.proposals]
    return (
        run.plan,
        run.approval,
        why_asking_again(run),
        offers,
        run.migration and run.migration.released,
    )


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
