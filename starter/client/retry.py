"""Has an open run plan afresh, or starts the next attempt of one that ended unfinished."""

import shlex
from collections.abc import Sequence

from starter.client.launch import Launch, launch
from starter.client.runs import RunClient
from starter.client.senders import Sender, identify_sender
from tidegate.catalog.model import Drift
from tidegate.change.proposal import check_proposal
from tidegate.core.changes import as_flags
from tidegate.core.errors import BadInput
from tidegate.drift.burst import BurstRun
from tidegate.drift.rules import DriftRun
from tidegate.incident.model import IncidentRun
from tidegate.kinds import RunRequest
from tidegate.runs.state import Run, State


async def retry_run(client: RunClient, run: Run, sender: Sender | None = None) -> Launch:
    """Retry a run, and say which one goes on: this one, or a later attempt.

    `sender` is who retries, if that is not the user of the command line.
    Raises BadInput, with what to do instead, for a run that cannot be taken further.
    """
    if not run.state.is_end and (run.stop or run.ending):
        raise BadInput(
            f"The run {run.id} is already ending, and tries again by itself what holds that up.",
            f"To stop that trying: tidegate cancel {run.id}",
        )
    if not run.state.is_end and await client.signal(run.id, "retry"):
        return Launch(run.id, is_new=False)
    run = await client.get(run.id)
    _require_next_attempt(run)
    if isinstance(run, BurstRun):
        return await launch(client, await _burst_again(client, run))
    requester = run.requested_by
    if run.key.kind == "change":
        schema = await client.catalog.latest_schema(run.dataset)
        check_proposal(run.dataset, schema.columns, run.changes, run.probes)
        if not (run.key.shadow or client.settings.approval.accept_claims):
            requester = await _ask_again(run, sender or await identify_sender(client, None))
    # Under the same key, so that a shadow run stays one.
    request = RunRequest.about(run.dataset, run.key, requester)
    if isinstance(run, DriftRun) and run.progress:
        return await _launch_drift(client, request.replace(place=run.place), run.progress.stated)
    return await launch(client, request.replace(changes=run.changes, probes=run.probes))


def can_retry(run: Run) -> bool:
    """Whether the run's own state leaves room for a retry."""
    if not run.state.is_end:
        return not (run.stop or run.ending)
    try:
        _require_next_attempt(run)
    except BadInput:
        return False
    return True


async def _burst_again(client: RunClient, burst: BurstRun) -> RunRequest:
    """The next attempt takes the tables that are not done, each in its own next attempt."""
    tables = []
    for each in (e for e in burst.tables if not (e.ending and e.ending.repaired)):
        attempt = await client.latest_attempt(each.key)
        state = await client.state_of(each.key.run_id(attempt or 1))
        if state is None or (state.is_end and not state.is_done):
            request = RunRequest.about(each.dataset, each.key)
            tables.append(
                request.replace(attempt=attempt + 1, changes=each.changes, place=each.place)
            )
    if not tables:
        raise BadInput(f"No table of {burst.id} is left to repair.", "`tidegate show` lists them.")
    return RunRequest.about(burst.dataset, burst.key).replace(tables=tuple(tables))


async def _ask_again(change: Run, sender: Sender) -> str | None:
    """Return the next attempt's requester. A request that was called off stands no longer.

    Otherwise an approver could revive it in its first requester's name, and approve it alone.
    """
    was_called_off = change.state in (State.REJECTED, State.CANCELLED)
    requester = sender.urn if was_called_off else change.requested_by
    if sender.proof and requester == sender.urn:  # the first voucher may have gone with the store
        await sender.proof.vouch_for_request(change.key, sender.urn)
    return requester


async def _launch_drift(client: RunClient, request: RunRequest, stated: Sequence[Drift]) -> Launch:
    """The next attempt works the changes out again, but keeps what people said with flags."""
    version = request.key.version
    if own := [each for each in stated if each.version == version]:
        request = request.replace(changes=own[-1].changes, stated_in=version)
    started = await launch(client, request)
    for statement in stated:
        if started.is_new and statement not in own[-1:]:
            await client.signal(started.run_id, "reconsider", statement)
    return started


def _require_next_attempt(run: Run) -> None:
    ended, dataset = f"The run {run.id} has ended {run.state}.", shlex.quote(run.dataset.urn)
    if isinstance(run, IncidentRun):
        alarm = run.response.alarm
        window = {"--since": alarm.window.since, "--until": alarm.window.until}
        flags = "".join(f" {flag} {at.isoformat()}" for flag, at in window.items() if at)
        raise BadInput(
            f"{ended} An incident has no further attempt, but a replay sends what is still due.",
            f"For that: tidegate incident {dataset} --id {shlex.quote(alarm.incident_id)}{flags}",
        )
    if run.ambiguities:
        choices = (each.choices[0] for each in run.ambiguities)
        flags = " ".join(filter(None, [as_flags(run.changes), *choices]))
        raise BadInput(
            f"{ended} Only a person can say what was renamed.",
            f"Choose as `tidegate show` says, for example: tidegate drift {dataset} {flags}",
        )
    if run.state.is_done and not run.key.shadow:
        left = "What it left is for people, and " if run.state != State.COMPLETED else ""
        today = f"To check today's code and schema: tidegate drift {dataset}"
        raise BadInput(
            f"{ended} {left}{'it' if left else 'It'} is never run again.",
            today if run.key.kind == "drift" else f"Read how it ended: tidegate show {run.id}",
        )
