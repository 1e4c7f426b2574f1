"""Makes the plan, and keeps it true as code, lineage and the rest of the catalog move."""

from datetime import timedelta

from temporalio import workflow

from activities.approvals import ApprovalActivities
from activities.catalog import CatalogActivities, LineageView
from activities.runs import RunActivities
from tidegate.catalog.fingerprints.model import ApprovalBaseline
from tidegate.drift.rules import DriftRun, SchemaView, with_observation
from tidegate.runs.approval_baseline import is_recheck_due, progress_digest
from tidegate.runs.state import ChangesView, Policy, Run
from workflows.context import RunContext
from workflows.retries import LONG
from workflows.steps import burst


async def read_policy() -> Policy:
    """Read the policy from the configuration of the worker that runs this."""
    return await workflow.execute_local_activity_method(
        RunActivities.read_policy, start_to_close_timeout=timedelta(seconds=10)
    )


async def observe(context: RunContext[Run]) -> None:
    """Read the dataset and all that is downstream. A drift run's changes become today's."""
    if tables := burst.of(context):
        await burst.observe(tables)
        return
    run = context.run
    view = (
        SchemaView.of(run) if isinstance(run, DriftRun) else SchemaView(**dict(ChangesView.of(run)))
    )
    seen = await context.call(CatalogActivities.observe_dataset, view, LONG)
    context.update(dataset=seen.dataset, survey=seen.survey, may_write=seen.may_write)
    context.log("observed", dataset=seen.dataset.urn, survey=seen.survey)
    if isinstance(context.run, DriftRun):
        context.run = with_observation(context.run, seen, heard=len(view.told))
    if seen.confirmations:
        context.log("renames_measured", checks=seen.confirmations)


async def refresh_lineage(context: RunContext[Run]) -> None:
    """Walk the lineage again: an edge can be indexed late, and a consumer can appear."""
    if tables := burst.of(context):
        await burst.refresh_lineage(tables)
        return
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


async def has_catalog_changed(context: RunContext[Run]) -> bool:
    """Compare DataHub with the baseline, if that is due, and renew the baseline.

    After True, read again whatever the plan is made from, and then call `replan`.
    """
    run = context.run
    if not (run.plan and is_recheck_due(run, workflow.now())):
        return False
    check = await context.call(ApprovalActivities.compare_with_baseline, run, LONG)
    earlier, approved = run.footing, bool(context.run.approvals)
    baseline = ApprovalBaseline(
        facts=check.facts,
        plan=run.plan.digest,
        looked_at=workflow.now(),
        occasion=progress_digest(run),
        approved=approved,
        shifts=earlier.shifts if earlier else 0,
        changed=earlier.changed if earlier and not run.approval else None,
    )
    # A kind's own look at lineage may have voided the approval first, without saying why.
    if check.how and (approved or (earlier and earlier.approved)):
        baseline = baseline.replace(
            changed=check.how, shifts=baseline.shifts + approved, approved=False
        )
    context.update(footing=baseline)
    if check.how:
        context.log("facts_changed", facts=check.changed, how=check.how, now=check.facts)
    return bool(check.how)


async def replan_on_new_baseline(context: RunContext[Run]) -> None:
    """Plan again after the catalog has changed, and let the baseline stand for the new plan."""
    await replan(context)
    plan, baseline = context.run.plan, context.run.footing
    assert plan, "made just before"
    assert baseline, "`has_catalog_changed` comes first"
    context.update(footing=baseline.replace(plan=plan.digest))
