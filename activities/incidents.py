"""Finds what an incident exposed, sends its controls, and takes their receipts."""

import asyncio

from temporalio import activity

from activities.resources import Activities
from tidegate.catalog.model import Dataset, may_write
from tidegate.clients.datahub.decisions import read_document
from tidegate.core.errors import BadInput
from tidegate.core.value import Value
from tidegate.incident import rules
from tidegate.incident.datahub import read_earlier, read_exposure
from tidegate.incident.model import ControlsView, Delivery, IncidentRun, IncidentState, Receipt
from tidegate.incident.playbooks import plan_controls
from tidegate.incident.receipts import admit_delivery, idempotency_key
from tidegate.incident.service import ControlSender
from tidegate.kinds import read_run
from tidegate.runs.audit import first_break
from tidegate.runs.decisions.documents import chain_in
from tidegate.runs.plan import LineageSnapshot
from tidegate.runs.state import ChainHead


class TraceResult(Value):
    """The dataset as DataHub has it, and the controls that its incident calls for."""

    dataset: Dataset
    may_write: bool
    survey: str
    response: IncidentState


class ReceiptTask(Value):
    """A run, and a receipt that was signalled to it."""

    run: ControlsView
    delivery: Delivery


class ReceiptCheck(Value):
    """The control's receipt after a delivery, or why the delivery was refused."""

    receipt: Receipt | None = None
    refusal: str | None = None


class IncidentActivities(Activities):
    """What only an incident run does."""

    @activity.defn(name="take_up_chain")
    async def resume_audit_chain(self, run: IncidentRun) -> ChainHead:
        """Find where earlier executions left the audit chain.

        A store that has lost the entries gets DataHub's copy.
        """
        journal = self._resources.store.journal
        if saved := await asyncio.to_thread(journal.run, run.id, read_run):
            return saved.chain
        entries = chain_in(await read_document(self._resources.datahub, run.id) or {})
        if not entries or first_break(run.id, entries):
            return ChainHead()
        await asyncio.to_thread(journal.save, run.replace(chain=entries[-1].head), entries)
        return entries[-1].head

    @activity.defn(name="trace_exposure")
    async def trace_exposure(self, run: ControlsView) -> TraceResult:
        """Find the systems downstream, their controls, and what earlier executions sent."""
        resources, settings = self._resources, self._resources.settings
        dataset = await resources.catalog.resolve(run.dataset.urn, as_key=True)
        exposure = await read_exposure(resources.datahub, settings, dataset)
        controls = plan_controls(exposure.assets, settings.grants)
        alarm, recorded = await read_earlier(resources.datahub, run.key, run.response.alarm)
        keys = [*recorded, *(idempotency_key(alarm.incident_id, each) for each in controls)]
        earlier = await self._sender(run).recall(keys, recorded)
        response = rules.plan_steps(alarm, exposure, controls, earlier)
        survey = LineageSnapshot(impact=rules.impact_of(dataset.urn, exposure), schemas={})
        return TraceResult(
            dataset=dataset,
            may_write=may_write(dataset, settings.datahub.write_allowlist),
            survey=await resources.put(survey),
            response=response.replace(receipt_wait=settings.incidents.receipt_wait),
        )

    @activity.defn(name="send_controls")
    async def send_controls(self, run: ControlsView) -> list[Receipt]:
        """Send the controls that are ready, each at most once, and return their receipts."""
        self._resources.require_live(run)
        return list(await self._sender(run).send(run.ready_steps))

    @activity.defn(name="recall_receipts")
    async def recall_receipts(self, run: ControlsView) -> dict[str, Receipt]:
        """Look up the due controls, which an attempt that never answered may have sent."""
        due = [step for step in run.response.steps if step.due]
        known = {step.key: step.receipt for step in due if step.receipt}
        return await self._sender(run).recall((step.key for step in due), known)

    @activity.defn(name="admit_receipt")
    async def admit_receipt(self, task: ReceiptTask) -> ReceiptCheck:
        """Check a late receipt's proof, and note the receipt if that holds."""
        try:
            receipt = admit_delivery(task.run, task.delivery, self._resources.settings.grants)
        except BadInput as refusal:
            return ReceiptCheck(refusal=str(refusal))
        await self._sender(task.run).note_outcome(receipt)
        return ReceiptCheck(receipt=receipt)

    def _sender(self, run: ControlsView) -> ControlSender:
        return ControlSender(self._resources.settings, self._resources.store, run)
