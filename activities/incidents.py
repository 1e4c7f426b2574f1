"""Finding what an incident exposed, sending its controls, and keeping their receipts."""

import asyncio

from temporalio import activity

from activities.records import chain_of, facts_of
from activities.resources import Resources
from tidegate.catalog.model import Dataset
from tidegate.catalog.properties import DECISIONS
from tidegate.clients.datahub.decisions import read_document
from tidegate.core.errors import BadInput
from tidegate.core.urns import entity_type
from tidegate.core.value import Value
from tidegate.incident import rules
from tidegate.incident.datahub import read_earlier, read_exposure
from tidegate.incident.deliveries import admit
from tidegate.incident.documents import answers_in, receipt_properties
from tidegate.incident.grants import plan_controls
from tidegate.incident.model import Delivery, IncidentState, Receipt
from tidegate.incident.playbooks import HOLDERS
from tidegate.incident.requests import idempotency_key
from tidegate.incident.rules import response_of
from tidegate.incident.service import ControlSender
from tidegate.reports.decision import decision_of
from tidegate.reports.story import story
from tidegate.runs.allowlist import may_write
from tidegate.runs.audit import first_break
from tidegate.runs.decisions.documents import as_properties, chain_in, keeps
from tidegate.runs.decisions.done_mark import RunRecord
from tidegate.runs.plan import LineageSnapshot
from tidegate.runs.state import ChainHead, Run


class Traced(Value):
    dataset: Dataset
    may_write: bool
    survey: str
    response: IncidentState


class Delivered(Value):
    run: Run
    delivery: Delivery


class Admission(Value):
    receipt: Receipt | None = None
    refusal: str | None = None


class IncidentActivities:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    @activity.defn
    async def take_up_chain(self, run: Run) -> ChainHead:
        """Where earlier executions left it. A store that lost the entries gets DataHub's copy."""
        journal = self._resources.store.journal
        if saved := await asyncio.to_thread(journal.run, run.id):
            return saved.chain
        entries = chain_in(await read_document(self._resources.datahub, run.id) or {})
        if not entries or first_break(run.id, entries):
            return ChainHead()
        await asyncio.to_thread(journal.save, run.replace(chain=entries[-1].head), entries)
        return entries[-1].head

    @activity.defn
    async def trace_exposure(self, run: Run) -> Traced:
        resources, settings = self._resources, self._resources.settings
        dataset = await resources.catalog.resolve(run.dataset.urn)
        exposure = await read_exposure(resources.datahub, settings, dataset)
        controls = plan_controls(exposure.assets, settings.grants)
        alarm, recorded = await read_earlier(resources.datahub, run.key, response_of(run).alarm)
        keys = [*recorded, *(idempotency_key(alarm.incident_id, each) for each in controls)]
        earlier = await self._sender(run).recall(keys, recorded)
        response = rules.respond(alarm, exposure, controls, earlier)
        survey = LineageSnapshot(impact=rules.impact_of(dataset.urn, exposure), schemas={})
        return Traced(
            dataset=dataset,
            may_write=may_write(dataset, settings.datahub.write_allowlist),
            survey=await resources.put(survey),
            response=response.replace(receipt_wait=settings.incidents.receipt_wait),
        )

    @activity.defn
    async def send_controls(self, run: Run) -> list[Receipt]:
        self._resources.require_live(run)
        return list(await self._sender(run).send(rules.ready(run)))

    @activity.defn
    async def recall_receipts(self, run: Run) -> dict[str, Receipt]:
        """What is known of the due controls, which an attempt that never answered may have sent."""
        due = [step for step in response_of(run).steps if step.due]
        known = {step.key: step.receipt for step in due if step.receipt}
        return await self._sender(run).recall((step.key for step in due), known)

    @activity.defn
    async def admit_receipt(self, delivered: Delivered) -> Admission:
        try:
            receipt = admit(delivered.run, delivered.delivery, self._resources.settings.grants)
        except BadInput as refusal:
            return Admission(refusal=str(refusal))
        await self._sender(delivered.run).note_outcome(receipt)
        return Admission(receipt=receipt)

    @activity.defn
    async def record_receipts(self, run: Run) -> None:
        assert run.ending, "workflows conclude before they record"
        resources, response = self._resources, response_of(run)
        writer, plan = resources.writer(run), await resources.plan(run)
        decision = decision_of(run, run.ending, plan, (), await facts_of(resources, run), ())
        chain = await chain_of(resources, run)
        decision = decision.replace(answers=answers_in(chain) or decision.answers)
        exposed = (each.urn for each in response.exposed if entity_type(each.urn) in HOLDERS)
        await writer.rewrite_document(
            decision.title,
            story(run, run.ending, plan, (), decision, chained=keeps(chain)),
            [*await writer.assets(), *exposed, DECISIONS.urn],
            RunRecord.of(run, run.ending).as_properties()
            | as_properties(decision, chain)
            | receipt_properties(response.alarm, response.receipts),
        )

    def _sender(self, run: Run) -> ControlSender:
        return ControlSender(self._resources.settings, self._resources.store, run)
