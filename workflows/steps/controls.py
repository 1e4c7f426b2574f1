"""Sends an incident's controls as they become due, and collects their receipts."""

from collections.abc import Sequence

from temporalio import workflow

from activities.incidents import IncidentActivities, ReceiptTask
from tidegate.core.wording import count
from tidegate.incident import rules
from tidegate.incident.model import (
    Acknowledgement,
    ControlStep,
    ControlsView,
    Delivery,
    IncidentRun,
)
from tidegate.incident.receipts import read_delivery
from tidegate.runs.state import VERDICTS_KEPT, State
from workflows.context import RunContext
from workflows.errors import HistoryFull
from workflows.retries import LONG
from workflows.steps.inbox import Inbox


class ControlSteps:
    """The steps of an incident run."""

    def __init__(self, context: RunContext[IncidentRun]) -> None:
        self._context = context
        self._deliveries = list(context.run.response.unread)
        if self._deliveries:
            self._carry(())
            context.wake()

    def receive(self, sent: Sequence[object]) -> None:
        """Queue a `receipt` signal's arguments, and wake the run."""
        self._deliveries.append(read_delivery(sent))
        self._context.wake()

    async def trace(self) -> None:
        """Find the exposed systems, and which controls are due."""
        context = self._context
        traced = await context.call(IncidentActivities.trace_exposure, self._view, LONG)
        context.update(dataset=traced.dataset, may_write=traced.may_write, survey=traced.survey)
        context.run = context.run.replace(response=traced.response)
        context.log(
            "observed",
            dataset=traced.dataset.urn,
            survey=traced.survey,
            alarm=traced.response.alarm,
            standing=traced.response.receipts,
        )

    def await_earlier_receipts(self) -> None:
        """Wait for the receipts of an earlier execution's controls, which are not sent again."""
        run, now = self._context.run, workflow.now()
        settled = (step for step in run.response.steps if not step.due)
        self._update([rules.with_receipt(run, step, step.receipt, now) for step in settled])

    async def send_ready(self) -> None:
        """Send the controls that are due and need no further approval."""
        context = self._context
        context.check_stop()
        if not (steps := context.run.ready_steps):
            return
        context.enter(State.PUBLISHING)
        about = count(len(steps), "control")
        receipts = await context.call(IncidentActivities.send_controls, self._view, LONG, about)
        answers = zip(steps, receipts, strict=True)
        self._settle([rules.with_receipt(context.run, *each, workflow.now()) for each in answers])

    async def collect_receipts(self) -> None:
        """Take in the receipts that were delivered, and stop waiting for those that are overdue."""
        context = self._context
        while self._deliveries:
            await self._admit(self._deliveries.pop(0))
        for step in rules.overdue(context.run, workflow.now()):
            self._update([step.replace(awaited_until=None)])
            context.log("receipt_overdue", key=step.key)

    async def make_room(self, inbox: Inbox) -> None:
        """Continue as new if the history is full, which a stream of receipts would put off."""
        context = self._context
        if not (workflow.info().is_continue_as_new_suggested() and context.run.waiting_for):
            return
        if context.compatibility.carries_receipts():
            await context.save()
            woken, context.is_woken = context.is_woken, False
            if inbox.is_empty and context.is_at_rest:
                self._carry(self._deliveries)
                raise HistoryFull(context.run.policy.timing.poll)
            context.is_woken = woken

    async def skip_the_rest(self, why: str) -> None:
        """Mark the controls that are still due as skipped, unless one was sent after all."""
        context = self._context
        if due := [step for step in context.run.response.steps if step.due]:
            known = await context.call(IncidentActivities.recall_receipts, self._view)
            self._settle([rules.as_unsent(context.run, s, known.get(s.key), why) for s in due])

    async def _admit(self, delivery: Delivery) -> None:
        context = self._context
        task = ReceiptTask(run=self._view.about(delivery.key), delivery=delivery)
        check = await context.call(IncidentActivities.admit_receipt, task)
        if check.receipt and (step := context.run.response.step(delivery.key)):
            self._settle([rules.with_receipt(context.run, step, check.receipt, workflow.now())])
        else:
            context.log("receipt_refused", key=delivery.key, refusal=check.refusal)
        response = context.run.response
        answer = Acknowledgement(delivery=delivery.id, refusal=check.refusal)
        kept = (*response.acknowledgements, answer)[-VERDICTS_KEPT:]
        context.run = context.run.replace(response=response.replace(acknowledgements=kept))
        context.show()

    def _carry(self, deliveries: Sequence[Delivery]) -> None:
        run = self._context.run
        self._context.run = run.replace(response=run.response.replace(unread=tuple(deliveries)))

    def _settle(self, steps: Sequence[ControlStep]) -> None:
        self._update(steps)
        for step in steps:
            self._context.log("receipt", receipt=step.receipt)

    def _update(self, steps: Sequence[ControlStep]) -> None:
        self._context.run = self._context.run.with_steps(steps)

    @property
    def _view(self) -> ControlsView:
        return ControlsView.of(self._context.run)
