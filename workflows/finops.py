"""A table looks unused: give notice, stop building it, and deprecate it."""

from temporalio import workflow

from activities.outcomes import OutcomeActivities
from activities.retirements import RetirementActivities
from tidegate.finops import rules
from tidegate.finops.model import FinOpsRun, Retirement, RetirementView, retirement_of
from tidegate.kinds import RunRequest
from tidegate.runs import endings
from tidegate.runs.faults import DATAHUB
from tidegate.runs.state import Ending
from workflows.base import BaseRunWorkflow, with_lifecycle
from workflows.retries import LONG
from workflows.steps import planning, repositories, ticket, waiting
from workflows.steps.waiting import Event, wait_for_people


@workflow.defn(name="finops")
class FinOpsWorkflow(BaseRunWorkflow[FinOpsRun]):
    """Retires a table, and checks before each step that nobody has begun to use it."""

    @workflow.run
    @with_lifecycle
    async def run(self, request: RunRequest) -> Ending | None:
        """Give notice, disable the table's model once that has passed, then deprecate the table."""
        context = self.context
        if not context.run.published:
            await planning.observe(context)
            if refused := endings.off_the_allowlist(context.run):
                return refused
            await self._stop_unless_unused()
            await repositories.analyze_all(context)
            await planning.replan(context)
            if context.run.shadow:
                return endings.shadow_ending(context.run)
            await self._give_notice()
        async for event in wait_for_people(context, self.inbox):
            match event:
                case Event.CATALOG_CHANGED:
                    await planning.refresh_lineage(context)
                    await self._stop_unless_unused()
                case Event.POLLED:
                    self._note_end_of_notice()
                    await planning.replan_if_outdated(context)
                    await self._publish_if_cleared()
        if not endings.is_declined(context.run):
            await self._deprecate()
        return None

    async def conclude(self) -> Ending:
        """Close what is still open, take the notice down, and say whether the table is retired."""
        context = self.context
        if context.run.published:
            await waiting.withdraw_everything(context)
            with context.parts.unless_cancelled(DATAHUB, "take the notice down"):
                await context.call(RetirementActivities.take_notice_down, self._view)
        return rules.conclude(context.run)

    async def write_back(self) -> bool:
        """Record the decision, and say on the ticket, which outlives the run, whether to drop."""
        context = self.context
        await context.call(OutcomeActivities.record_decision, context.run)
        await ticket.describe_ticket(context)
        return True

    async def _stop_unless_unused(self) -> None:
        context = self.context
        context.check_stop()
        self._act_on_usage(await context.call(RetirementActivities.check_usage, self._view, LONG))

    async def _give_notice(self) -> None:
        context = self.context
        await self.begin_publishing()
        await ticket.open_ticket(context)
        until = workflow.now() + context.run.policy.timing.notice
        self._set(self._retirement.replace(notice_ends=until))
        context.update(renewed_at=until)
        await context.call(RetirementActivities.give_notice, self._view)
        await ticket.describe_ticket(context)
        context.log("notice_given", owners=context.run.dataset.owners, until=until)

    def _note_end_of_notice(self) -> None:
        ends = self._retirement.notice_ends
        if not self._retirement.notice_passed and ends and workflow.now() >= ends:
            self._set(self._retirement.replace(notice_passed=True))
            self.context.log("notice_passed")

    async def _publish_if_cleared(self) -> None:
        context = self.context
        if endings.unread_repositories(context.run):
            return  # the usage check reads every repository, and would hold up the polls
        if rules.is_cleared(context.run) and any(e.needs_push for e in context.run.proposals):
            await self._stop_unless_unused()
            await repositories.offer_all(context)
            await planning.replan_if_outdated(context)

    async def _deprecate(self) -> None:
        context = self.context
        drop_after = workflow.now() + context.run.policy.timing.notice
        self._set(self._retirement.replace(drop_after=drop_after))
        context.check_stop()
        retirement = await context.call(RetirementActivities.deprecate_if_unused, self._view, LONG)
        self._act_on_usage(retirement)
        context.log("deprecated", drop_after=drop_after, deprecations=retirement.deprecations)

    def _act_on_usage(self, retirement: Retirement) -> None:
        """Returns only if the table may be retired. Otherwise the run goes to its end."""
        context = self.context
        self._set(retirement)
        context.log(
            "gate_passed" if retirement.judgement.may_retire else "gate_refused",
            **retirement.judgement.model_dump(include={"verdict", "reasons", "after"}),
        )
        if blocked := rules.blocked(context.run):
            context.stop(blocked)
        context.check_stop()

    @property
    def _view(self) -> RetirementView:
        return RetirementView.of(self.context.run)

    @property
    def _retirement(self) -> Retirement:
        return retirement_of(self.context.run)

    def _set(self, retirement: Retirement) -> None:
        self.context.run = self.context.run.replace(retirement=retirement)
