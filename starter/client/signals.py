"""Following a run, and telling it things."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import UTC, datetime

from starter.client.changes import start_again_despite
from starter.client.launch import no_worker, require_worker
from starter.client.runs import RunClient
from tidegate.change.evidence.state import Submission, SubmissionResult
from tidegate.change.run import ChangeRun
from tidegate.core.errors import BadInput, Unavailable
from tidegate.runs.approval import OWN_REQUEST, verdict_on, voucher_digest
from tidegate.runs.messages import Action, JudgedMessage, Message
from tidegate.runs.state import NOT_A_CHANGE, Run, State

VERDICT_SECONDS = 2.0
_PICK_UP_SECONDS = 20.0
_APPRAISAL_SECONDS = 60.0
_BUSY_WORKER_SECONDS = 6.0
_WEIGHING_SECONDS = 120.0


async def follow(directory: RunClient, run_id: str) -> AsyncIterator[Run]:
    """The run's states, until it ends or needs a person."""
    started = time.monotonic()
    while True:
        run = await directory.get(run_id)
        yield run
        if run.state.is_end or run.state == State.WAITING or run.trouble:
            return
        waited = time.monotonic() - started
        # Temporal lists a killed worker for a while yet.
        if run.chain.length == 0 and waited > _PICK_UP_SECONDS:
            raise no_worker(directory, f", and it will take up the queued run {run_id}")
        await asyncio.sleep(min(0.05 + waited / 50, 1))


async def watch(
    directory: RunClient, run_id: str, until: Callable[[Run], object], seconds: float
) -> Run:
    """The run as soon as `until` holds or it has ended, or else as it is after `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        run = await directory.get(run_id)
        if until(run) or run.state.is_end or time.monotonic() >= deadline:
            return run
        await asyncio.sleep(0.05)


async def tell(
    directory: RunClient, run_id: str, action: Action, message: Message
) -> tuple[Run, JudgedMessage | None]:
    """Send a signal and wait briefly. No verdict on an open run means that it is queued."""
    message = message.replace(id=message.id or uuid.uuid4().hex)
    await directory.signal(run_id, action, message)
    return await _await_verdict(directory, run_id, message, VERDICT_SECONDS)


async def tell_as_verified(
    directory: RunClient, run_id: str, action: Action, message: Message, via: str
) -> tuple[Run, JudgedMessage | None]:
    """As `tell`, for a principal whom the caller has authenticated in the way that `via` names."""
    message = message.replace(id=message.id or uuid.uuid4().hex)
    await _vouch(directory, run_id, action, message, via)
    return await tell(directory, run_id, action, message)


async def submit_evidence(
    directory: RunClient, run_id: str, submission: Submission, principal: str, via: str = ""
) -> SubmissionResult | None:
    """None means that it is queued. Without `via`, the principal is a claim."""
    from starter.client.details import existing  # slow to import

    run = await directory.get(run_id)
    if not isinstance(run, ChangeRun):
        raise BadInput(NOT_A_CHANGE, f"{run_id} is a {run.key.kind} run.")
    blobs = existing(directory.store).blobs
    stored = await asyncio.to_thread(blobs.put, submission)
    message = Message(id=uuid.uuid4().hex, principal=principal, submission=stored)
    if via:
        await _vouch(directory, run_id, "evidence", message, via)
    run, verdict = await tell(directory, run_id, "evidence", message)
    if verdict is None:
        with suppress(Unavailable):
            await require_worker(directory)
            run, verdict = await _await_verdict(directory, run_id, message, _BUSY_WORKER_SECONDS)
    if verdict and verdict.refusal:
        return SubmissionResult(refusal=verdict.refusal)

    def weighing_in(run: Run) -> str | None:
        return run.submissions.weighed.get(message.id) if isinstance(run, ChangeRun) else None

    if verdict:
        run = await watch(
            directory, run_id, lambda run: weighing_in(run) or run.trouble, _WEIGHING_SECONDS
        )
    if address := weighing_in(run):
        return await asyncio.to_thread(blobs.get, address, SubmissionResult)
    return (
        SubmissionResult(refusal=f"The run has already ended {run.state}.")
        if run.state.is_end
        else None
    )


async def override_block(
    directory: RunClient, blocked: Run, message: Message, via: str = ""
) -> tuple[Run, JudgedMessage | None]:
    if blocked.is_own_request(message):  # certain already, so it need not cost an attempt
        refused = JudgedMessage(
            action="override", message=message, at=datetime.now(UTC), refusal=OWN_REQUEST
        )
        return blocked, refused
    message = message.replace(id=uuid.uuid4().hex)
    if via:
        await _vouch(directory, blocked.key.run_id(blocked.attempt + 1), "override", message, via)
    launched = await start_again_despite(directory, blocked, message)
    if not launched.is_new:
        raise BadInput(
            f"This change has been started again as {launched.run_id}.", "Answer that run."
        )
    return await _await_verdict(directory, launched.run_id, message, _APPRAISAL_SECONDS)


async def _vouch(
    directory: RunClient, run_id: str, action: Action, message: Message, via: str
) -> None:
    from starter.client.details import existing  # slow to import

    digest = voucher_digest(run_id, action, message)
    await asyncio.to_thread(existing(directory.store).vouchers.issue, digest, via)


async def _await_verdict(
    directory: RunClient, run_id: str, message: Message, seconds: float
) -> tuple[Run, JudgedMessage | None]:
    run = await watch(directory, run_id, lambda run: verdict_on(run, message), seconds)
    return run, verdict_on(run, message)
