"""Follows a run, and sends it messages, evidence and late receipts."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import UTC, datetime

from starter.client.launch import no_worker, require_worker, restart_blocked
from starter.client.runs import RunClient
from starter.client.senders import Proof, Sender
from tidegate.change.evidence.model import Submission, SubmissionResult
from tidegate.change.model import ChangeRun
from tidegate.change.overrides import blocks_digest
from tidegate.config.incidents import query_values
from tidegate.core.errors import BadInput, Unavailable
from tidegate.incident.model import Acknowledgement, ControlStep, Delivery, IncidentRun
from tidegate.incident.playbooks import grant_for
from tidegate.incident.receipts import in_doubt, late_receipt, proof_of
from tidegate.runs.approval import OWN_REQUEST, find_judged, why_other_plan
from tidegate.runs.messages import Action, JudgedMessage, Message
from tidegate.runs.state import NOT_A_CHANGE, Run, State

VERDICT_SECONDS = 2.0
_PICK_UP_SECONDS = 20.0
_ANALYSIS_SECONDS = 60.0
_BUSY_WORKER_SECONDS = 6.0
_JUDGING_SECONDS = 120.0
_ACKNOWLEDGEMENT_SECONDS = 8.0


async def follow(client: RunClient, run_id: str) -> AsyncIterator[Run]:
    """Yield the run's states until it ends or needs a person."""
    started = time.monotonic()
    while True:
        run = await client.get(run_id, or_outline=True)
        yield run
        if run.state.is_end or run.state == State.WAITING or run.trouble:
            return
        waited = time.monotonic() - started
        # Temporal lists a killed worker for a while yet.
        if run.chain.length == 0 and waited > _PICK_UP_SECONDS:
            raise no_worker(client, f", and it will take up the queued run {run_id}")
        await asyncio.sleep(min(0.05 + waited / 50, 1))


async def watch(
    client: RunClient, run_id: str, until: Callable[[Run], object], seconds: float
) -> Run:
    """The run as soon as `until` holds or it has ended, or else as it is after `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        run = await client.get(run_id, or_outline=True)
        if until(run) or run.state.is_end or time.monotonic() >= deadline:
            return run
        await asyncio.sleep(0.05)


async def tell(
    client: RunClient, run_id: str, action: Action, message: Message, proof: Proof | None = None
) -> tuple[Run, JudgedMessage | None]:
    """Send a message and wait briefly. No verdict on an open run means that it is queued.

    Without `proof`, the principal is a claim.
    """
    message = message.replace(id=message.id or uuid.uuid4().hex)
    if proof:
        await proof.vouch_for_message(run_id, action, message)
    await client.signal(run_id, action, message)
    return await _await_verdict(client, run_id, message, VERDICT_SECONDS)


async def submit_evidence(
    client: RunClient, run_id: str, submission: Submission, sender: Sender
) -> SubmissionResult | None:
    """Send test reports to a change run, and return its ruling, or None if they are queued."""
    run = await client.get(run_id)
    if not isinstance(run, ChangeRun):
        raise BadInput(NOT_A_CHANGE, f"{run_id} is a {run.key.kind} run.")
    blobs = client.store.existing().blobs
    stored = await asyncio.to_thread(blobs.put, submission)
    message = Message(id=uuid.uuid4().hex, principal=sender.urn, submission=stored)
    run, verdict = await tell(client, run_id, "evidence", message, sender.proof)
    if verdict is None:
        with suppress(Unavailable):
            await require_worker(client)
            run, verdict = await _await_verdict(client, run_id, message, _BUSY_WORKER_SECONDS)
    if verdict and verdict.refusal:
        return SubmissionResult(refusal=verdict.refusal)

    def result_in(run: Run) -> str | None:
        return run.submissions.weighed.get(message.id) if isinstance(run, ChangeRun) else None

    if verdict:
        run = await watch(
            client, run_id, lambda run: result_in(run) or run.trouble, _JUDGING_SECONDS
        )
    if address := result_in(run):
        return await asyncio.to_thread(blobs.get, address, SubmissionResult)
    refusal = refusal_of(run, None)
    return SubmissionResult(refusal=refusal) if refusal else None


async def override_block(
    client: RunClient, blocked: Run, message: Message, proof: Proof | None = None
) -> tuple[Run, JudgedMessage | None]:
    """Override a run that has ended blocked, by starting its next attempt.

    That attempt plans afresh, and takes the override only for the same plan and the same blocks.
    """
    # What is certain already need not cost an attempt.
    refusal = OWN_REQUEST if blocked.is_own_request(message) else why_other_plan(blocked, message)
    if refusal:
        now = datetime.now(UTC)
        return blocked, JudgedMessage(action="override", message=message, at=now, refusal=refusal)
    message = message.replace(id=uuid.uuid4().hex, finding=blocks_digest(blocked))
    if proof:
        await proof.vouch_for_message(await _next_attempt_id(client, blocked), "override", message)
    launched = await restart_blocked(client, blocked, message)
    if not launched.is_new:
        raise BadInput(
            f"This change has been started again as {launched.run_id}.", "Answer that run."
        )
    run, verdict = await _await_verdict(client, launched.run_id, message, _ANALYSIS_SECONDS)
    if verdict and run.ending and run.plan is None:  # it ended before it could judge anything
        verdict = verdict.replace(refusal=run.ending.reason)
    return run, verdict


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


def refusal_of(run: Run, verdict: JudgedMessage | None) -> str | None:
    """Why a message does not count: the verdict says so, or the run ended without giving one."""
    if verdict:
        return verdict.refusal
    return f"The run has already ended {run.state}." if run.state.is_end else None


async def _next_attempt_id(client: RunClient, ended: Run) -> str:
    """The id that starting the change again will take. Temporal's list may lag behind."""
    attempt = max(ended.attempt, await client.latest_attempt(ended.key)) + 1
    while await client.state_of(ended.key.run_id(attempt)):
        attempt += 1
    return ended.key.run_id(attempt)


async def _await_verdict(
    client: RunClient, run_id: str, message: Message, seconds: float
) -> tuple[Run, JudgedMessage | None]:
    run = await watch(client, run_id, lambda run: find_judged(run, message), seconds)
    return run, find_judged(run, message)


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
