"""Makes the plan, and keeps it true as code and lineage move."""

from activities.catalog import CatalogActivities
from activities.runs import RunActivities
from tidegate.drift.rules import with_confirmations
from workflows.context import RunContext
from workflows.profiles import LONG


async def observe(context: RunContext) -> None:
    """Read the dataset and all that is downstream."""
    seen = await context.ask(CatalogActivities.observe_dataset, LONG)
    context.update(dataset=seen.dataset, survey=seen.survey, may_write=seen.may_write)
    context.log("observed", dataset=seen.dataset.urn, survey=seen.survey)
    if seen.confirmations:
        context.run = with_confirmations(context.run, seen.confirmations)
        context.log("renames_measured", checks=seen.confirmations)


async def walk_again(context: RunContext) -> None:
    """An edge can be indexed late, and a consumer can appear while the run waits."""
    survey = await context.ask(CatalogActivities.walk_lineage_again, LONG)
    context.update(survey=survey)


async def replan(context: RunContext) -> None:
    context.planned_for = context.run
    plan = await context.ask(RunActivities.compose_plan)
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


async def replan_if_outdated(context: RunContext) -> None:
    run, planned_for = context.run, context.planned_for
    inputs = ("survey", "migration", "proposals", "waivers")
    if planned_for is None or any(getattr(run, e) != getattr(planned_for, e) for e in inputs):
        await replan(context)
