"""Asks for approval again when what DataHub says under a plan has changed."""

from temporalio import workflow

from activities.approval_baseline import BaselineActivities
from tidegate.catalog.fingerprints.model import ApprovalBaseline
from tidegate.runs.approval_baseline import is_time_to_look, occasion_of
from tidegate.runs.state import Run
from workflows.context import RunContext
from workflows.profiles import LONG
from workflows.steps import planning


async def has_catalog_changed(context: RunContext[Run]) -> bool:
    """Compare DataHub with the baseline, if that is due, and renew the baseline.

    After True, read again whatever the plan is made from, and then call `replan`.
    """
    run = context.run
    if not (run.plan and is_time_to_look(run, workflow.now())):
        return False
    check = await context.call(BaselineActivities.compare_with_baseline, run, LONG)
    earlier, approved = run.footing, bool(context.run.approvals)
    baseline = ApprovalBaseline(
        facts=check.facts,
        plan=run.plan.digest,
        looked_at=workflow.now(),
        occasion=occasion_of(run),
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


async def replan(context: RunContext[Run]) -> None:
    """Plan again after the catalog has changed, and let the baseline stand for the new plan."""
    await planning.replan(context)
    plan, baseline = context.run.plan, context.run.footing
    assert plan, "made just before"
    assert baseline, "`has_catalog_changed` comes first"
    context.update(footing=baseline.replace(plan=plan.digest))
