"""Data was bad: undo, once, what the systems downstream did with it."""

from collections.abc import Collection
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError

from activities.incidents import IncidentActivities
from activities.outcomes import OutcomeActivities
from tidegate.incident import rules
from tidegate.incident.model import ControlsView, IncidentReport, IncidentRun
from tidegate.kinds import RunRequest
from tidegate.runs.audit import CONCLUDED
from tidegate.runs.state import Ending
from workflows.base import BaseRunWorkflow, with_lifecycle
from workflows.retries import LONG, explain
from workflows.steps import planning
from workflows.steps.controls import ControlSteps
from workflows.steps.waiting import Event, wait_for_people


@workflow.defn(name="incident")
class IncidentWorkflow(BaseRunWorkflow[IncidentRun]):
    """Sends the compensating controls that grants allow, and collects their receipts."""

    @workflow.init
    def __init__(self, request: RunRequest) -> None:
        # Signals may come before `begin` refuses a request with no incident, and they need a state.
        super().__init__(request.replace(alarm=request.alarm or IncidentReport(incident_id="")))
        self._names_an_incident = request.alarm is not None
        self._controls = ControlSteps(self.context)

    @workflow.signal(name="receipt")
    def receipt(self, *sent: object) -> None:
        """Deliver a control's final receipt."""
        self._controls.receive(sent)

    @workflow.run
    @with_lifecycle
    async def run(self, request: RunRequest) -> Ending | None:
        """Trace the exposure and send the controls, then wait for approvals and late receipts."""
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
            await controls.send_ready()
            await controls.collect_receipts()
        async for event in wait_for_people(context, self.inbox):
            match event:
                case Event.CATALOG_CHANGED:
                    pass  # the approval is asked for again, but the controls stay as traced
                case Event.POLLED:
                    await controls.send_ready()
                    await controls.collect_receipts()
                    await controls.make_room(self.inbox)
        return None

    async def begin(self) -> None:
        """Take up an earlier execution's audit chain, which so keeps every approval.

        If that fails the run goes on, since no control may wait for it.
        """
        context = self.context
        if not self._names_an_incident:
            raise ApplicationError("The request names no incident.", non_retryable=True)
        with suppress(ActivityError):
            head = await context.attempt(IncidentActivities.resume_audit_chain, context.run)
            context.update(chain=head)
        await super().begin()

    async def read_again(self, lost: Collection[str]) -> None:
        """Trace the exposure again for the plan. The controls and their receipts stay."""
        context = self.context
        view = ControlsView.of(context.run)
        traced = await context.call(IncidentActivities.trace_exposure, view, LONG)
        context.update(survey=traced.survey)

    async def conclude(self) -> Ending:
        """Skip the controls that a stopped run has not sent, and count the receipts."""
        if stop := self.context.run.stop:
            await self._controls.skip_the_rest(stop.reason)
        return rules.conclude(self.context.run)

    async def write_back(self) -> bool:
        """Write the receipts to DataHub, for a limited time.

        The controls have had their effect, so a DataHub that stays down fails no run.
        """
        context = self.context
        assert context.run.ending, "concluded just before"
        if not context.run.published:
            return False  # it has nothing to add to the record of an earlier execution
        settle = context.run.policy.timing.settle
        until = workflow.now() + settle
        while True:
            try:
                await context.attempt(OutcomeActivities.record_receipts, context.run)
                return True
            except ActivityError as error:
                ending = rules.unrecorded(context.run.ending, explain(error))
            if workflow.now() >= until:
                context.update(ending=ending)
                context.log(CONCLUDED, **ending.model_dump())
                return False
            await workflow.sleep(settle / 10, summary="before writing to DataHub again")
