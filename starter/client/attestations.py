"""Sends an owner's attestation to a change run. It needs no access to the store."""

import uuid

from starter.client.runs import RunClient
from starter.client.senders import Sender
from starter.client.signals import tell, watch
from tidegate.change.model import ChangeRun, evidence_of
from tidegate.core.errors import BadInput
from tidegate.runs.messages import JudgedMessage, Message
from tidegate.runs.state import NOT_A_CHANGE, Run

_JUDGING_SECONDS = 60.0
_MOVED = "The code has changed meanwhile. `tidegate evidence RUN` shows what to attest again."


async def send_attestation(
    client: RunClient, run_id: str, sender: Sender, *, asset: str, reason: str, revision: str | None
) -> tuple[Run, JudgedMessage | None]:
    """Attest an asset at a revision, or else at the current one. No verdict means it is queued."""
    run = await client.get(run_id)
    if not isinstance(run, ChangeRun):
        raise BadInput(NOT_A_CHANGE, f"{run_id} is a {run.key.kind} run.")
    seen, finished = _heads(run), _phases_finished(run)
    message = Message(
        id=uuid.uuid4().hex,
        principal=sender.urn,
        finding=asset.strip(),
        comment=reason,
        revision=revision or " ".join(head[:12] for head in seen.values()),
    )

    def is_judged(run: Run) -> bool:
        return isinstance(run, ChangeRun) and message.id in run.submissions.weighed

    run, verdict = await tell(client, run_id, "attest", message, sender.proof)
    if verdict and verdict.accepted:
        run = await watch(client, run_id, lambda e: is_judged(e) or e.trouble, _JUDGING_SECONDS)
        # The run looks at the forge first, and may find a push that it had not seen.
        if _heads(run) != seen and _phases_finished(run) == finished:
            verdict = verdict.replace(refusal=_MOVED)
    return run, verdict


def _heads(run: Run) -> dict[str, str]:
    coverage = evidence_of(run).coverage
    return coverage.revisions if coverage else {}


def _phases_finished(run: Run) -> int:
    return len(run.migration.finished) if isinstance(run, ChangeRun) and run.migration else 0
