"""A change is proposed: analyze it, then make it in one pull request or in phases."""

from collections.abc import Collection
from typing import assert_never

from temporalio import workflow

from activities.changes import ChangeActivities
from tidegate.change import rules
from tidegate.change.model import ChangeRun, migration_of
from tidegate.change.rules import Step, next_step
from tidegate.kinds import RunRequest
from tidegate.runs import endings
from tidegate.runs.faults import DATAHUB
from tidegate.runs.state import ChangesView, Ending, State
from workflows.base import BaseRunWorkflow, with_lifecycle
from workflows.steps import planning, restart, ticket, waiting
from workflows.steps.carrying import carry_approval
from workflows.steps.evidence import EvidenceSteps
from workflows.steps.phases import PhaseSteps
from workflows.steps.waiting import Event, wait_for_people


@workflow.defn(name="change")
class ChangeWorkflow(BaseRunWorkflow[ChangeRun]):
    """Takes one phase after another. `tidegate.change.rules` decides the steps within each."""

    @workflow.init
    def __init__(self, request: RunRequest) -> None:
        super().__init__(request)
        self._phase = PhaseSteps(self.context)
        self._evidence = EvidenceSteps(self.context)

    @workflow.signal(name="evidence")
    def evidence(self, *sent: object) -> None:
        """Submit test reports, which the sender has put in the store."""
        self.inbox.receive("evidence", sent)

    @workflow.run
    @with_lifecycle
    async def run(self, request: RunRequest) -> Ending | None:
        """Analyze the change, then take each phase from its plan to its deployment."""
        context, phase = self.context, self._phase
        if not context.run.published:
            if unproved := await self.inbox.refuse_unproved_requester():
                return unproved
            await phase.analyze()
            if refused := endings.off_the_allowlist(context.run) or await self._claim_columns():
                return refused
            await phase.plan()
            await self.inbox.until_judged()  # an override may have come with the start
            if blocked := rules.blocked(context.run):
                return context.compatibility.blocked_as_recorded(context.run, blocked)
            if context.run.shadow:
                return endings.shadow_ending(context.run)
            await self._publish()
        while True:
            await self._evidence.announce()
            async for event in wait_for_people(context, self.inbox):
                match event:
                    case Event.CATALOG_CHANGED:
                        await phase.analyze()
                    case Event.POLLED:
                        await self._take_due_steps()
            if endings.is_declined(context.run):
                return None
            await phase.finish()
            if migration_of(context.run).is_finished:
                return None
            await phase.plan()
            await ticket.describe_ticket(context)

    async def _publish(self) -> None:
        """Open the ticket, and a direct change's pull request, whose review is its approval."""
        await self.begin_publishing()
        await ticket.open_ticket(self.context)
        if self.context.run.direct:
            await self._take_due_steps()
            await waiting.describe_everywhere(self.context)

    async def _take_due_steps(self) -> None:
        step = None
        while step := next_step(self.context.run, after=step):
            match step:
                case Step.CHECK_READS:
                    await self._phase.check_reads()
                case Step.REANALYZE:
                    await self._phase.analyze()
                case Step.UPDATE_PLAN:
                    await planning.replan_if_outdated(self.context)
                case Step.CARRY_APPROVAL:
                    await carry_approval(self.context)
                case Step.RELEASE:
                    await self._phase.release()
                case Step.PUBLISH:
                    await self._phase.publish()
                case Step.JUDGE_EVIDENCE:
                    await self._evidence.catch_up()
                    await planning.replan_if_outdated(self.context)
                case Step.CHECK_DEPLOYMENT:
                    await self._phase.check_deployment()
                case Step.GIVE_NOTICE:
                    await self._phase.give_notice()
                case _:
                    assert_never(step)

    async def read_again(self, lost: Collection[str]) -> None:
        """Analyze the change and the phase's edits again. Lost evidence must be given again."""
        await self._phase.analyze()
        await restart.analyze_again(self.context, lost)
        self._evidence.forget(lost)
        await self._evidence.review()

    async def conclude(self) -> Ending:
        """Withdraw an unfinished migration's pull requests and notice, and say how far it got."""
        context = self.context
        if context.run.published and not migration_of(context.run).is_finished:
            await waiting.withdraw_everything(context)
            with context.parts.unless_cancelled(DATAHUB, "withdraw the columns' deprecation"):
                await self._phase.withdraw_notice()
        return rules.conclude(context.run)

    async def _claim_columns(self) -> Ending | None:
        """Returns an ending if another run is already changing one of them."""
        context = self.context
        if context.run.shadow:
            return None
        rival = await context.call(ChangeActivities.claim_columns, ChangesView.of(context.run))
        if rival is None:
            return None
        context.run = context.run.replace(rival=rival)
        return Ending(state=State.BLOCKED, reason=rules.conflict_reason(rival, context.run.changes))
