"""Sends an incident's controls as they become due, and collects their receipts."""

from collections.abc import Sequence

from temporalio import workflow

from activities.incidents import Delivered, IncidentActivities
from tidegate.core.wording import count
from tidegate.incident import rules
from tidegate.incident.deliveries import read_delivery
from tidegate.incident.model import Acknowledgement, ControlStep, Delivery
from tidegate.incident.rules import response_of
from tidegate.runs.approval import VERDICTS_KEPT
from tidegate.runs.state import State
from workflows.context import RunContext
from workflows.profiles import LONG


class ControlSteps:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._deliveries: list[Delivery] = []

    def receive(self, sent: Sequence[object]) -> None:
        self._deliveries.append(read_delivery(sent))
        self._context.wake()

    async def trace(self) -> None:
        context = self._context
        traced = await context.ask(IncidentActivities.trace_exposure, LONG)
        context.update(**dict(traced))
        context.log(
            "observed",
            dataset=traced.dataset.urn,
            survey=traced.survey,
            alarm=traced.response.alarm,
            standing=traced.response.receipts,
        )

    def await_earlier_receipts(self) -> None:
        """An earlier execution's control is not sent again, but its receiver may yet report."""
        run, now = self._context.run, workflow.now()
        settled = (step for step in response_of(run).steps if not step.due)
        self._update([rules.answered(run, step, step.receipt, now) for step in settled])

    async def advance(self) -> None:
        context = self._context
        await self._send()
        while self._deliveries:
            await self._admit(self._deliveries.pop(0))
        for step in rules.overdue(context.run, workflow.now()):
            self._update([step.replace(awaited_until=None)])
            context.log("receipt_overdue", key=step.key)

    async def skip_the_rest(self, why: str) -> None:
        context = self._context
        if due := [step for step in response_of(context.run).steps if step.due]:
            known = await context.ask(IncidentActivities.recall_receipts)
            self._settle([rules.unsent(context.run, s, known.get(s.key), why) for s in due])

    async def _send(self) -> None:
        context = self._context
        context.check_stop()
        if not (steps := rules.ready(context.run)):
            return
        context.enter(State.PUBLISHING)
        about = count(len(steps), "control")
        receipts = await context.call(IncidentActivities.send_controls, context.run, about, LONG)
        answers = zip(steps, receipts, strict=True)
        self._settle([rules.answered(context.run, *each, workflow.now()) for each in answers])

    async def _admit(self, delivery: Delivery) -> None:
        context = self._context
        delivered = Delivered(run=context.run, delivery=delivery)
        admission = await context.call(IncidentActivities.admit_receipt, delivered)
        response = response_of(context.run)
        if admission.receipt and (step := response.step(delivery.key)):
            self._settle([rules.answered(context.run, step, admission.receipt, workflow.now())])
        else:
            context.log("receipt_refused", key=delivery.key, refusal=admission.refusal)
        answer = Acknowledgement(delivery=delivery.id, refusal=admission.refusal)
        kept = (*response.acknowledgements, answer)[-VERDICTS_KEPT:]
        context.run = rules.with_response(context.run, acknowledgements=kept)
        context.show()

    def _settle(self, steps: Sequence[ControlStep]) -> None:
        self._update(steps)
        for step in steps:
            self._context.log("receipt", receipt=step.receipt)

    def _update(self, steps: Sequence[ControlStep]) -> None:
        self._context.run = rules.with_steps(self._context.run, steps)
