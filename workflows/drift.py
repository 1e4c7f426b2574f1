"""A column has already changed: repair what reads it."""

from temporalio import workflow

from activities.catalog import CatalogActivities
from activities.runs import PlanView, RunActivities
from tidegate.drift import rules
from tidegate.drift.rules import DriftRun
from tidegate.kinds import RunRequest
from tidegate.runs import endings
from tidegate.runs.state import ChangesView, Ending, RunHeader
from workflows.base import BaseRunWorkflow, with_lifecycle
from workflows.steps import planning, repositories, ticket, waiting
from workflows.steps.waiting import Event, wait_for_people


@workflow.defn(name="drift")
class DriftWorkflow(BaseRunWorkflow[DriftRun]):
    """Opens pull requests that repair the readers, and waits until nothing is broken."""

    @workflow.init
    def __init__(self, request: RunRequest) -> None:
        super().__init__(request)
        self._may_be_reverted = False

    @workflow.signal(name="reconsider")
    def reconsider(self, *_sent: object) -> None:
        """Ask DataHub whether the change was reverted. The signal itself proves nothing."""
        self._may_be_reverted = True
        self.context.wake()

    @workflow.run
    @with_lifecycle
    async def run(self, request: RunRequest) -> Ending | None:
        """Observe, plan and publish, then keep the repair current until people have finished."""
        context = self.context
        if not context.run.published:
            await planning.observe(context)
            if blocked := rules.blocked_before_planning(context.run):
                return blocked
            await repositories.analyze_all(context)
            await planning.replan(context)
            if context.run.shadow:
                return endings.shadow_ending(context.run)
            if not rules.needs_people(context.run):
                return None
            await self._stop_if_reverted()
            await self._publish()
        async for event in wait_for_people(context, self.inbox):
            match event:
                case Event.CATALOG_CHANGED:
                    await planning.refresh_lineage(context)
                case Event.POLLED:
                    await self._stop_if_reverted()
                    await self._keep_repair_current()
        return None

    async def conclude(self) -> Ending:
        """Close what is still open, and say whether anything is still broken."""
        context = self.context
        if context.run.published:
            await waiting.withdraw_everything(context)
        if context.run.stop == rules.REVERTED:
            # The columns are back, so the code that names them is no longer broken.
            plan = await context.call(RunActivities.drop_findings, PlanView.of(context.run))
            context.update(plan=plan)
        return rules.conclude(context.run)

    async def _publish(self) -> None:
        context = self.context
        await self.begin_publishing()
        await repositories.offer_all(context)
        await ticket.open_ticket(context)
        await context.call(CatalogActivities.tag_dataset, RunHeader.of(context.run))
        await context.call(CatalogActivities.raise_incident, context.run)
        context.log("flagged", incident=context.run.key.incident_urn)
        if any(each.taken_over for each in context.run.proposals):
            await planning.replan(context)
        await waiting.describe_everywhere(context)

    async def _stop_if_reverted(self) -> None:
        context = self.context
        if self._may_be_reverted:
            self._may_be_reverted = False
            changes = ChangesView.of(context.run)
            if await context.call(CatalogActivities.is_change_reverted, changes):
                context.stop(rules.REVERTED)
                context.check_stop()

    async def _keep_repair_current(self) -> None:
        context = self.context
        await repositories.offer_all(context)
        await planning.replan_if_outdated(context)
        plan = context.run.plan
        # Only lineage can clear a finding of its own, and it gets a last look before the end.
        if (plan and plan.lineage_findings) or not context.run.waiting_for:
            await planning.refresh_lineage(context)
            await planning.replan_if_outdated(context)
