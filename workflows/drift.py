"""A column has already changed: repair what reads it."""

from temporalio import workflow

from activities.catalog import CatalogActivities
from activities.triggers import TriggerActivities
from tidegate.drift import rules
from tidegate.reports.awaiting import waiting_for
from tidegate.runs import endings
from tidegate.runs.state import Ending, Run, RunRequest
from workflows.base import BaseRunWorkflow
from workflows.steps import planning, ticket, waiting
from workflows.steps.repositories import ProposalSteps


@workflow.defn(name="drift")
class DriftWorkflow(BaseRunWorkflow):
    @workflow.init
    def __init__(self, request: RunRequest) -> None:
        super().__init__(request)
        self._cause_in_doubt = False

    @workflow.signal
    def reconsider(self, *_sent: object) -> None:
        """Ask DataHub whether the change was reverted. The signal itself proves nothing."""
        self._cause_in_doubt = True
        self.context.wake()

    @workflow.run
    async def run(self, request: RunRequest) -> Run:
        return await self.carry_out()

    async def process(self) -> Ending | None:
        context = self.context
        if not context.run.published:
            await planning.observe(context)
            if blocked := rules.blocked_before_planning(context.run):
                return blocked
            await ProposalSteps.analyse_all(context)
            await planning.replan(context)
            if context.run.shadow:
                return endings.shadow_ending(context.run)
            if not rules.needs_people(context.run):
                return None
            await self._stop_if_reverted()
            await self._publish()
        await waiting.wait_for_people(context, self.inbox, self._keep_current, self._walk_again)
        return None

    async def conclude(self) -> Ending:
        context = self.context
        if context.run.published:
            await waiting.withdraw_everything(context)
        if context.run.stop == rules.REVERTED:
            # The columns are back, so the code that names them is no longer broken.
            context.update(plan=await context.ask(TriggerActivities.drop_findings))
        return rules.conclude(context.run)

    async def _publish(self) -> None:
        context = self.context
        await self.begin_publishing()
        await ProposalSteps.offer_all(context)
        await ticket.open_ticket(context)
        await context.ask(CatalogActivities.tag_dataset)
        await context.ask(CatalogActivities.raise_incident)
        context.log("flagged", incident=context.run.key.incident_urn)
        if any(proposal.taken_over for proposal in context.run.proposals):
            await planning.replan(context)
        await waiting.describe_everywhere(context)

    async def _stop_if_reverted(self) -> None:
        context = self.context
        if self._cause_in_doubt:
            self._cause_in_doubt = False
            if await context.ask(TriggerActivities.is_cause_reverted):
                context.stop(rules.REVERTED)
                context.check_stop()

    async def _walk_again(self) -> None:
        await planning.walk_again(self.context)

    async def _keep_current(self) -> None:
        context = self.context
        await self._stop_if_reverted()
        await ProposalSteps.offer_all(context)
        await planning.replan_if_outdated(context)
        plan = context.run.plan
        if (plan and plan.lineage_findings) or not waiting_for(context.run):
            await self._walk_again()
            await planning.replan_if_outdated(context)
