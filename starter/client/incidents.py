"""Starts or replays an incident run, and brings it the receipts that come late."""

import uuid
from datetime import datetime

from starter.client.launch import Launch, launch_or_replay
from starter.client.runs import RunClient
from starter.client.signals import watch
from tidegate.config.incidents import query_values
from tidegate.core.errors import BadInput
from tidegate.incident.model import Acknowledgement, ControlStep, Delivery, IncidentRun
from tidegate.incident.playbooks import grant_for
from tidegate.incident.receipts import in_doubt, late_receipt, proof_of
from tidegate.incident.rules import incident_key, incident_report, is_critical
from tidegate.kinds import RunRequest
from tidegate.runs.state import Run

_ACKNOWLEDGEMENT_SECONDS = 8.0


async def answer_incident(
    client: RunClient,
    dataset_name: str,
    incident_id: str,
    *,
    severity: str = "critical",
    since: datetime | None = None,
    until: datetime | None = None,
    raised_by: str | None = None,
    needs_approval: bool = False,
    by_person: bool = True,
    may_replay: bool = True,
) -> Launch | None:
    """Start or replay an incident's run. Only a person replays a run that has ended.

    Returns None, before any call, if the incident is not critical.
    """
    if not is_critical(severity):
        return None
    report = incident_report(incident_id, since, until, needs_approval=needs_approval)
    dataset = await client.catalog.resolve(dataset_name)
    request = RunRequest(
        key=incident_key(dataset, report, shadow=client.settings.shadow),
        dataset_urn=dataset.urn,
        table=dataset.table,
        requested_by=raised_by,
        alarm=report,
    )
    if not may_replay and await client.state_of(run_id := request.key.run_id()):
        return Launch(run_id, is_new=False)
    return await launch_or_replay(client, request, by_person=by_person)


async def deliver_receipt(
    client: RunClient, run_id: str, control: str, body: bytes, token: str
) -> Acknowledgement | None:
    """Send a late receipt to its run, and return the answer, or None if it is queued.

    `control` is an idempotency key or a target's URN. The worker judges the token, and gets only a
    proof that was made with it.
    """
    run = _incident(await client.get(run_id))
    step = _step_of(run, control)
    grant = grant_for(step.control, client.settings.grants)
    secrets = {token, *(query_values(grant.endpoint) if grant else ())}
    said = late_receipt(in_doubt(run.response.alarm.incident_id, step.control), body, secrets)
    delivery = Delivery(
        id=uuid.uuid4().hex, key=step.key, status=said.status, receipt_id=said.receipt_id
    )
    await client.signal(run_id, "receipt", delivery.replace(proof=proof_of(run, delivery, token)))

    def answer_in(run: Run) -> Acknowledgement | None:
        answers = _incident(run).response.acknowledgements
        return next((each for each in answers if each.delivery == delivery.id), None)

    run = _incident(await watch(client, run_id, answer_in, _ACKNOWLEDGEMENT_SECONDS))
    if (answer := answer_in(run)) or not run.state.is_end:
        return answer
    refusal = f"The run has already ended {run.state}. A replay waits for the receipt again."
    return Acknowledgement(delivery=delivery.id, refusal=refusal)


def _incident(run: Run) -> IncidentRun:
    if not isinstance(run, IncidentRun):
        raise BadInput(f"{run.id} is a {run.key.kind} run.", "Only an incident run takes receipts.")
    return run


def _step_of(run: IncidentRun, control: str) -> ControlStep:
    granted = (step for step in run.response.steps if step.control.granted)
    found = [step for step in granted if control in (step.key, step.control.target_urn)]
    if len(found) != 1:
        raise BadInput(
            f"{control[:200]!r} does not name one granted control of {run.id}.",
            f"Give an idempotency_key from `tidegate show {run.id} --json`.",
        )
    return found[0]
