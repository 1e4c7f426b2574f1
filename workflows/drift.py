"""A column has already changed: repair what reads it."""

from temporalio import workflow

from activities.catalog import CatalogActivities
from activities.runs import RunActivities
from tidegate.model.runs import Ending, Run, RunRequest, State
from tidegate.runs import ends
from workflows.context import together
from workflows.spine import Spine
from workflows.steps import planning, ticket, waiting
from workflows.steps.proposals import ProposalSteps


@workflow.defn(name="drift")
class DriftWorkflow(Spine):
    @workflow.init
    def __init__(self, request: RunRequest) -> None:
        super().__init__(request)

    @workflow.run
    async def run(self, request: RunRequest) -> Run:
        return await self.carry_out()

    async def process(self) -> Ending | None:
        context = self.context
        if not context.run.published:
            await planning.observe(context)
            if blocked := ends.blocked_before_planning(context.run):
                return blocked
            await self._plan()
            if context.run.shadow:
                return ends.shadow_ending(context.run)
            if not ends.needs_people(context.run):
                return None
            await self._publish()
        await waiting.wait_for_people(context, self.inbox)
        return None

    async def conclude(self) -> Ending:
        context = self.context
        if context.run.published:
            context.enter(State.RECONCILING)
            await waiting.sweep_duplicates(context)
            proposals = ProposalSteps.of(context)
            if stop := context.run.stop:
                await together(steps.withdraw(stop.reason) for steps in proposals)
                await together(steps.follow() for steps in proposals)
                await planning.replan(context)
            await together(steps.delete_unused_branch() for steps in proposals)
        return ends.conclude(context.run)

    async def _plan(self) -> None:
        context = self.context
        context.check_stop()
        context.enter(State.PLANNING)
        names = context.run.policy.repositories
        await together(ProposalSteps(context, name).analyse_base() for name in names)
        await planning.replan(context)

    async def _publish(self) -> None:
        context = self.context
        await context.call(RunActivities.check_services, context.run)
        context.check_stop()
        context.update(published=True)
        context.enter(State.PUBLISHING)
        await together(steps.offer() for steps in ProposalSteps.of(context))
        await ticket.open_ticket(context)
        await context.call(CatalogActivities.flag_dataset, context.run, context.run.dataset.table)
        context.log("flagged", incident=context.run.key.incident_urn)
        if any(proposal.taken_over for proposal in context.run.proposals):
            await planning.replan(context)
        await waiting.describe_everywhere(context)
