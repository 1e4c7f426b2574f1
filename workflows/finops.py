"""A table looks unused: give notice, stop building it, and deprecate it."""

from temporalio import workflow

from activities.catalog import CatalogActivities
from activities.retirements import RetirementActivities
from tidegate.finops import rules
from tidegate.finops.model import Retirement
from tidegate.finops.rules import retirement_of, with_retirement
from tidegate.runs import endings
from tidegate.runs.state import Ending, Run, RunRequest
from workflows.base import BaseRunWorkflow
from workflows.context import Activity
from workflows.profiles import LONG
from workflows.steps import planning, ticket, waiting
from workflows.steps.repositories import ProposalSteps


@workflow.defn(name="finops")
class FinOpsWorkflow(BaseRunWorkflow):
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
            if refused := endings.off_the_allowlist(context.run):
                return refused
            await self._pass_gate()
            await ProposalSteps.analyse_all(context)
            await planning.replan(context)
            if context.run.shadow:
                return endings.shadow_ending(context.run)
            await self._give_notice()
        await waiting.wait_for_people(context, self.inbox, self._advance, self._look_again)
        if not endings.is_declined(context.run):
            await self._deprecate()
        return None

    async def conclude(self) -> Ending:
        context = self.context
        if context.run.published:
            await waiting.withdraw_everything(context)
            await context.ask(RetirementActivities.take_notice_down)
        return rules.conclude(context.run)

    async def write_back(self) -> bool:
        """The ticket outlives the run, so it must say whether the table may be dropped."""
        context = self.context
        await context.ask(CatalogActivities.record_decision)
        await ticket.describe_ticket(context)
        return True

    async def _pass_gate(
        self, ask: Activity[Run, Retirement] = RetirementActivities.ask_gate
    ) -> None:
        """Returns only if the table may be retired. Otherwise the run goes to its end."""
        context = self.context
        context.check_stop()
        answer = await context.ask(ask, LONG)
        context.update(retirement=answer)
        context.log(
            "gate_passed" if answer.judgement.may_retire else "gate_refused",
            **answer.judgement.model_dump(include={"verdict", "reasons", "after"}),
        )
        if blocked := rules.blocked(context.run):
            context.stop(blocked)
        context.check_stop()

    async def _give_notice(self) -> None:
        context = self.context
        await self.begin_publishing()
        await ticket.open_ticket(context)
        until = workflow.now() + context.run.policy.timing.notice
        context.run = with_retirement(context.run, notice_ends=until).replace(renewed_at=until)
        await context.ask(RetirementActivities.give_notice)
        await ticket.describe_ticket(context)
        context.log("notice_given", owners=context.run.dataset.owners, until=until)

    async def _advance(self) -> None:
        context = self.context
        now = retirement_of(context.run)
        if not now.notice_passed and now.notice_ends and workflow.now() >= now.notice_ends:
            context.run = with_retirement(context.run, notice_passed=True)
            context.log("notice_passed")
        await planning.replan_if_outdated(context)
        if rules.is_cleared(context.run) and any(e.needs_push for e in context.run.proposals):
            await self._pass_gate()
            await ProposalSteps.offer_all(context)
            await planning.replan_if_outdated(context)

    async def _look_again(self) -> None:
        await planning.walk_again(self.context)
        await self._pass_gate()

    async def _deprecate(self) -> None:
        context = self.context
        drop_after = workflow.now() + context.run.policy.timing.notice
        context.run = with_retirement(context.run, drop_after=drop_after)
        await self._pass_gate(RetirementActivities.deprecate_if_unused)
        written = retirement_of(context.run).deprecations
        context.log("deprecated", drop_after=drop_after, deprecations=written)
