"""Retrying a run. As with an answer, a refusal is no fault of the request, so it is a 200."""

import structlog
from fastapi import APIRouter

from starter.client.retry import retry_run
from starter.client.senders import Sender, StoreProof
from starter.client.signals import VERDICT_SECONDS, watch
from starter.service.backend import Rights, TheClient, TheRun
from starter.service.callers import TheCaller
from starter.service.decisions import Outcome
from tidegate.core.errors import BadInput
from tidegate.runs.state import Run

router = APIRouter(prefix="/api/runs/{run_id}", tags=["answering"])


@router.post("/retry")
async def retry(run: TheRun, client: TheClient, caller: TheCaller) -> Outcome:
    """Plan afresh, for those who may cancel. If the run has ended, the answer names the next."""
    if not await Rights(client, caller.urn).may_steer(run):
        return _refused(run, "Only its requester, an owner or an approver may retry it.")
    sender = Sender(caller.urn, StoreProof(client.store, caller.via))
    try:
        launch = await retry_run(client, run, sender)
    except BadInput as refusal:
        return _refused(run, str(refusal))
    structlog.get_logger().info("retry_requested", run_id=launch.run_id, principal=caller.urn)

    def is_heard(now: Run) -> bool:
        return now.id != run.id or now.retries > run.retries

    now = await watch(client, launch.run_id, is_heard, VERDICT_SECONDS)
    return Outcome(
        run_id=now.id,
        result="accepted" if is_heard(now) else "queued",
        refusal=None,
        still_needed=now.still_needed,
        state=now.state,
    )


def _refused(run: Run, why: str) -> Outcome:
    return Outcome(
        run_id=run.id, result="refused", refusal=why, still_needed=run.still_needed, state=run.state
    )
