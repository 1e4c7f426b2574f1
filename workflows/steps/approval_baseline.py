"""Asks for approval again when the facts under a plan have changed."""

from collections.abc import Awaitable, Callable

from temporalio import workflow

from activities.approval_baseline import FootingActivities
from tidegate.catalog.fingerprints.model import ApprovalBaseline
from tidegate.runs.approval_baseline import is_time_to_look, occasion_of
from workflows.context import RunContext
from workflows.profiles import LONG
from workflows.steps import planning

Step = Callable[[], Awaitable[None]]


async def check(context: RunContext, observe_again: Step | None) -> None:
    """Costs nothing unless a look is due. `observe_again` renews what the plan is made from."""
    run = context.run
    if not (run.plan and is_time_to_look(run, workflow.now())):
        return
    look = await context.ask(FootingActivities.look_at_facts, LONG)
    earlier, approved = run.footing, bool(context.run.approvals)
    footing = ApprovalBaseline(
        facts=look.facts,
        plan=run.plan.digest,
        looked_at=workflow.now(),
        occasion=occasion_of(run),
        approved=approved,
        shifts=earlier.shifts if earlier else 0,
        changed=earlier.changed if earlier and not run.approval else None,
    )
    # A kind's own look at lineage may have voided the approval first, without saying why.
    if look.how and (approved or (earlier and earlier.approved)):
        footing = footing.replace(
            changed=look.how, shifts=footing.shifts + approved, approved=False
        )
    context.update(footing=footing)
    if look.how:
        context.log("facts_changed", facts=look.changed, how=look.how, now=look.facts)
        if observe_again:
            await observe_again()
        await planning.replan(context)
        assert context.run.plan, "made just before"
        context.update(footing=footing.replace(plan=context.run.plan.digest))
