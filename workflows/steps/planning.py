"""Makes the plan, and keeps it true as code and lineage move."""

from activities.catalog import CatalogActivities, LineageView
from activities.runs import RunActivities
from tidegate.drift.rules import with_confirmations
from tidegate.runs.state import ChangesView, Run
from workflows.context import RunContext
from workflows.profiles import LONG


async def observe(context: RunContext[Run]) -> None:
    """Read the dataset and all that is downstream."""
    seen = await context.call(CatalogActivities.observe_dataset, ChangesView.of(context.run), LONG)
    context.update(dataset=seen.dataset, survey=seen.survey, may_write=seen.may_write)
    context.log("observed", dataset=seen.dataset.urn, survey=seen.survey)
    if seen.confirmations:
        context.run = with_confirmations(context.run, seen.confirmations)
        context.log("renames_measured", checks=seen.confirmations)


async def refresh_lineage(context: RunContext[Run]) -> None:
    """Walk the lineage again: an edge can be indexed late, and a consumer can appear."""
    address = await context.call(
        CatalogActivities.refresh_lineage, LineageView.of(context.run), LONG
    )
    context.update(survey=address)


async def replan(context: RunContext[Run]) -> None:
    """Make the plan. If its digest has changed, the approvals of the earlier one are void."""
    context.planned_for = context.run.plan_inputs
    plan = await context.call(RunActivities.compose_plan, context.run)
    if plan == context.run.plan:
        return
    earlier, approvals = context.run.plan, context.run.approvals
    context.update(plan=plan)
    context.log(
        "planned",
        digest=plan.digest,
        plan=plan.address,
        consumers=plan.consumers,
        open_findings=plan.open_findings,
    )
    if earlier and earlier.digest != plan.digest:
        context.update(approval=None, approvals=(), still_needed=())
        for void in approvals:
            context.log("approval_voided", principal=void.message.principal, digest=earlier.digest)


async def replan_if_outdated(context: RunContext[Run]) -> None:
    """Make the plan again, if anything that it was made from has changed."""
    if context.run.plan_inputs != context.planned_for:
        await replan(context)
