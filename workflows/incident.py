"""Data was bad: undo, once, what the systems downstream did with it."""

from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError

from activities.incidents import IncidentActivities
from tidegate.incident import rules
from tidegate.runs.audit import CONCLUDED
from tidegate.runs.state import Ending, Run, RunRequest
from workflows.base import BaseRunWorkflow
from workflows.profiles import CALL
from workflows.steps import planning, waiting
from workflows.steps.controls import ControlSteps
from workflows.trouble import explain


@workflow.defn(name="incident")
class IncidentWorkflow(BaseRunWorkflow):
    @workflow.init
    def __init__(self, request: RunRequest) -> None:
        super().__init__(request)
        self._controls = ControlSteps(self.context)

    @workflow.signal
    def receipt(self, *sent: object) -> None:
        self._controls.receive(sent)

    @workflow.run
    async def run(self, request: RunRequest) -> Run:
        if request.alarm is None:
            raise ApplicationError("The request names no incident.", non_retryable=True)
        return await self.carry_out()

    async def begin(self) -> None:
        """A replay extends the chain, which so keeps every approval. No control waits for that."""
        context = self.context
        with suppress(ActivityError):
            head = await context.attempt(IncidentActivities.take_up_chain, context.run, "", CALL)
            context.update(chain=head)
        await super().begin()

    async def process(self) -> Ending | None:
        context, controls = self.context, self._controls
        if not context.run.published:
            # It opens no ticket, so Jira being down must not hold up a control.
            context.update(policy=context.run.policy.replace(tickets=False))
            await controls.trace()
            await planning.replan(context)
            if held_back := rules.held_back(context.run):
                await controls.skip_the_rest(held_back.reason)
                return held_back
            await self.begin_publishing()
            controls.await_earlier_receipts()
            await controls.advance()
        await waiting.wait_for_people(context, self.inbox, controls.advance)
        return None

    async def conclude(self) -> Ending:
        if stop := self.context.run.stop:
            await self._controls.skip_the_rest(stop.reason)
        return rules.conclude(self.context.run)

    async def write_back(self) -> bool:
        """The controls have had their effect, so a DataHub that stays down fails no run."""
        context = self.context
        assert context.run.ending, "concluded just before"
        if not context.run.published:
            return False  # it has nothing to add to the record of an earlier execution
        settle, table = context.run.policy.timing.settle, context.run.dataset.table
        until = workflow.now() + settle
        while True:
            try:
                await context.attempt(IncidentActivities.record_receipts, context.run, table, CALL)
                return True
            except ActivityError as error:
                ending = rules.unrecorded(context.run.ending, explain(error))
            if workflow.now() >= until:
                context.update(ending=ending)
                context.log(CONCLUDED, **ending.model_dump())
                return False
            await workflow.sleep(settle / 10, summary="before writing to DataHub again")
