"""Carries an earlier phase's approval over to the phase in hand, while that is as predicted."""

from activities.runs import RunActivities
from tidegate.change.carrying import may_carry, with_approval_carried, with_approval_lapsed
from tidegate.change.model import ChangeRun, migration_of
from workflows.context import RunContext


async def carry_approval(context: RunContext[ChangeRun]) -> None:
    """Hold the current plan against the forecast, and let the approval count or lapse."""
    if not may_carry(context.run):
        return
    reason = await context.call(RunActivities.compare_with_forecast, context.run)
    run, migration = context.run, migration_of(context.run)
    if not (may_carry(run) and run.plan and migration.standing):  # somebody approved meanwhile
        return
    facts = {
        "phase": migration.phase,
        "digest": run.plan.digest,
        "from_phase": migration.standing.phase,
        "from_digest": migration.standing.plan_digest,
        "principals": [each.message.principal for each in migration.standing.approvals],
    }
    if reason:
        context.run = with_approval_lapsed(run, reason)
        context.log("approval_not_carried", **facts, reason=reason)
    elif not run.carried_from:
        context.run = with_approval_carried(run)
        context.log("approval_carried", **facts, without_usage=migration.without_usage)
        if context.run.waiting_for:
            context.wake()
