"""A change is proposed: appraise it, then carry it through expand, migrate and contract."""

from temporalio import workflow

from activities.changes import ChangeActivities
from tidegate.change import rules
from tidegate.change.rules import migration_of
from tidegate.runs import endings
from tidegate.runs.state import Ending, Run, RunRequest, State
from workflows.base import BaseRunWorkflow
from workflows.steps import ticket, waiting
from workflows.steps.evidence import EvidenceSteps
from workflows.steps.phases import PhaseSteps


@workflow.defn(name="change")
class ChangeWorkflow(BaseRunWorkflow):
    @workflow.init
    def __init__(self, request: RunRequest) -> None:
        super().__init__(request)

    @workflow.signal
    def evidence(self, *sent: object) -> None:
        self.inbox.receive("evidence", sent)

    @workflow.run
    async def run(self, request: RunRequest) -> Run:
        return await self.carry_out()

    async def process(self) -> Ending | None:
        context, phases = self.context, PhaseSteps(self.context)
        if not context.run.published:
            await phases.appraise()
            if refused := endings.off_the_allowlist(context.run) or await self._rival():
                return refused
            await phases.plan()
            await self.inbox.until_judged()  # an override may have come with the start
            if blocked := rules.blocked(context.run):
                return blocked
            if context.run.shadow:
                return endings.shadow_ending(context.run)
            await self.begin_publishing()
            await ticket.open_ticket(context)
        while True:
            await EvidenceSteps(context).announce()
            await waiting.wait_for_people(context, self.inbox, phases.advance, phases.appraise)
            if endings.is_declined(context.run):
                return None
            await phases.finish()
            if migration_of(context.run).is_finished:
                return None
            await phases.plan()
            await ticket.describe_ticket(context)

    async def conclude(self) -> Ending:
        context = self.context
        if context.run.published and not migration_of(context.run).is_finished:
            await waiting.withdraw_everything(context)
            await PhaseSteps(context).withdraw_notice()
        return rules.conclude(context.run)

    async def _rival(self) -> Ending | None:
        context = self.context
        if context.run.shadow:
            return None
        rival = await context.ask(ChangeActivities.claim_columns)
        if rival is None:
            return None
        return Ending(state=State.BLOCKED, reason=rules.taken_by(rival, context.run.changes))
