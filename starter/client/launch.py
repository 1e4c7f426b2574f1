"""Starts runs of every kind, unless the same case already has one."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import count

from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from starter.client.drift_runs import done_runs, is_broken_again, wake_open_run
from starter.client.runs import RunClient
from starter.client.senders import Proof
from tidegate.catalog.model import Dataset, SchemaVersion
from tidegate.catalog.validation.probes import Probes
from tidegate.change.direct.model import STAGED, Intent
from tidegate.change.model import ChangeRun
from tidegate.change.proposal import check_proposal
from tidegate.change.rules import conflict_reason
from tidegate.clients.datahub.decisions import records_of
from tidegate.clients.datahub.writing.moved import find_moved
from tidegate.core.changes import Change, Move
from tidegate.core.errors import BadInput, Unavailable
from tidegate.core.markdown import to_markdown
from tidegate.core.prose import paragraph
from tidegate.core.wording import clipped
from tidegate.drift.rules import DriftRun
from tidegate.incident.model import IncidentReport
from tidegate.incident.rules import incident_key
from tidegate.kinds import RunRequest
from tidegate.reports.kinds import presenter_of
from tidegate.runs.keys import RunKey, normalised, run_key
from tidegate.runs.messages import Message
from tidegate.runs.outline import memo_of
from tidegate.runs.sizes import require_sendable
from tidegate.runs.state import Run, State
from worker.queues import count_workers

_WORKER_WAIT_SECONDS = 8
_NOT_RECHECKED = (
    "Whether its repair still stands was not checked, since no worker is up. "
    "Start one with `tidegate worker`, and ask again."
)


@dataclass(frozen=True)
class Launch:
    """The run that a request led to."""

    run_id: str
    is_new: bool
    is_replay: bool = False
    """It began again under the id of a run that had ended."""
    caveat: str | None = None
    """What the asker must know besides."""


async def launch(
    client: RunClient,
    request: RunRequest,
    *,
    by_person: bool = True,
    override: Message | None = None,
) -> Launch:
    """Start a run, unless the same change already has one.

    After an end that is no done mark, a person opens the next attempt; a trigger never does.
    A table has one open drift run, and a person may have a repair that was undone made again.
    """
    undone: list[str] = []
    if request.key.kind == "drift" and not (request.key.shadow or request.tables):
        if open_run := await wake_open_run(client, request, wait=by_person):
            return Launch(open_run, is_new=False)
        # No run that only read this version of the schema could see a column stop filling.
        is_news = not by_person and any(each.kind == "supersede" for each in request.changes)
        if not is_news and (undone := await done_runs(client, request)):
            if by_person and not await _count_workers(client):
                return Launch(undone[0], is_new=False, caveat=_NOT_RECHECKED)
            if not (by_person and await is_broken_again(client, request, undone)):
                return Launch(undone[0], is_new=False)
    attempts = count(await client.latest_attempt(request.key) or 1)
    while True:
        attempt = next(attempts)
        run_id = request.key.run_id(attempt)
        state = await client.state_of(run_id)
        if state is None:
            request = request.replace(attempt=attempt)
            return Launch(run_id, await _start(client, request, override, by_person=by_person))
        done = state.is_done and not request.key.shadow and run_id not in undone
        if done or not state.is_end or not by_person:
            return Launch(run_id, is_new=False)


async def after_handing_over(client: RunClient, started: Launch) -> Launch:
    """The drift run to follow: of two that start at once, one hands its request to the other."""
    deadline = time.monotonic() + _WORKER_WAIT_SECONDS
    while isinstance(run := await client.get(started.run_id, or_outline=True), DriftRun):
        if run.joined:
            return Launch(run.joined, is_new=False)
        if run.state != State.OBSERVING or run.trouble or time.monotonic() > deadline:
            break
        await asyncio.sleep(0.05)
    return started


async def require_worker(client: RunClient, patience: float = 0) -> int:
    """Count the polling workers, and fail if none shows up within `patience` seconds."""
    if workers := await _count_workers(client, patience):
        return workers
    raise no_worker(client)


def no_worker(client: RunClient, then: str = "") -> Unavailable:
    """The error for a task queue that no worker polls."""
    return Unavailable(
        f"No worker is polling the task queue {client.settings.temporal.task_queue!r}.",
        f"Start one with `tidegate worker`{then}.",
    )


async def propose(
    client: RunClient,
    dataset_name: str,
    stated: Sequence[Change],
    probes: Probes,
    requested_by: str,
    proof: Proof | None = None,
    intent: Intent = STAGED,
) -> Launch:
    """Start a change run, or say at once why there can be none."""
    dataset = await client.catalog.resolve(dataset_name)
    for keyed in (*dataset.under_other_keys(), dataset):
        schema, key = await _change_key(client, keyed, stated, intent.move)
        if existing := await _run_that_altered_the_schema(client, keyed, key):
            return Launch(existing, is_new=False)
    request = RunRequest.about(dataset, key, requested_by).replace(changes=tuple(stated))
    if overlapping := await client.overlapping_runs(dataset, request):
        contested = (each for each in stated if each.column.casefold() in overlapping[0].columns)
        raise BadInput(conflict_reason(overlapping[0].id, contested))
    changes, probes = check_proposal(dataset, schema.columns, stated, probes)
    if intent.move:
        new_table = str(intent.move.destination(dataset.table))
        is_own = new_table.casefold() == dataset.table.casefold()
        if is_own or await find_moved(client.datahub, dataset, new_table):
            raise BadInput(f"DataHub already has a table {new_table}.", "Choose another name.")
    if proof:
        await proof.vouch_for_request(key, requested_by)
    return await launch(client, request.replace(changes=changes, probes=probes, intent=intent))


async def restart_blocked(client: RunClient, blocked: Run, override: Message) -> Launch:
    """Start a blocked change's next attempt, which analyzes it afresh and judges the override."""
    request = RunRequest.about(blocked.dataset, blocked.key, blocked.requested_by)
    request = request.replace(changes=blocked.changes, probes=blocked.probes)
    if isinstance(blocked, ChangeRun):
        request = request.replace(intent=blocked.intent)
    schema = await client.catalog.latest_schema(blocked.dataset)
    check_proposal(blocked.dataset, schema.columns, blocked.changes, blocked.probes)
    return await launch(client, request, override=override)


async def retire(client: RunClient, dataset_name: str, requested_by: str) -> Launch:
    """Start a finops run, unless the table has one or is retired already."""
    dataset = await client.catalog.resolve(dataset_name)
    first_key = partial(run_key, "finops", subject=(), version=1, shadow=client.settings.shadow)
    dataset = await _with_a_run(client, dataset, first_key)
    key = await _retirement_key(client, dataset)
    return await launch(client, RunRequest.about(dataset, key, requested_by))


async def answer_incident(
    client: RunClient,
    dataset_name: str,
    report: IncidentReport,
    raised_by: str | None = None,
    *,
    by_person: bool = True,
    may_replay: bool = True,
) -> Launch:
    """Start a critical incident's run. It has no attempts: after an end, a person reruns its id."""
    dataset = await client.catalog.resolve(dataset_name)
    key_of = partial(incident_key, report=report, shadow=client.settings.shadow)
    dataset = await _with_a_run(client, dataset, key_of)
    key = key_of(dataset)
    existed = await client.state_of(key.run_id()) is not None
    if existed and not (by_person and may_replay):
        return Launch(key.run_id(), is_new=False)
    request = RunRequest.about(dataset, key, raised_by).replace(alarm=report)
    started = await _start(client, request, by_person=by_person, replay=by_person)
    return Launch(key.run_id(), started, is_replay=started and existed)


async def _count_workers(client: RunClient, patience: float = _WORKER_WAIT_SECONDS) -> int:
    return await count_workers(client.temporal, client.settings.temporal.task_queue, patience)


async def _start(
    client: RunClient,
    request: RunRequest,
    override: Message | None = None,
    *,
    by_person: bool,
    replay: bool = False,
) -> bool:
    """Start the workflow. False if it is open already, as when two people start it at once."""
    require_sendable(request, "Name fewer columns at a time, with --rename, --drop or --retype.")
    if by_person:  # a trigger's run is queued until a worker is up
        await require_worker(client, patience=_WORKER_WAIT_SECONDS)
    run = request.new_run(datetime.now(UTC))
    policies = WorkflowIDReusePolicy
    try:
        await client.temporal.start_workflow(
            request.key.kind,
            request,
            id=run.id,
            task_queue=client.settings.temporal.task_queue,
            id_reuse_policy=policies.ALLOW_DUPLICATE if replay else policies.REJECT_DUPLICATE,
            memo=memo_of(run),
            start_signal="override" if override else None,
            start_signal_args=[override] if override else [],
            static_summary=to_markdown((paragraph(clipped(run.title, 90)),)),
            static_details=to_markdown(presenter_of(run).subject(), limit=4000),
        )
    except WorkflowAlreadyStartedError:
        return False
    return True


async def _with_a_run(
    client: RunClient, dataset: Dataset, key_of: Callable[[Dataset], RunKey]
) -> Dataset:
    """The table under the sibling that keys a run of this case, or else as it is."""
    for other in dataset.under_other_keys():
        if await client.has_run(key_of(other)):
            return other
    return dataset


async def _change_key(
    client: RunClient, dataset: Dataset, stated: Sequence[Change], move: Move | None
) -> tuple[SchemaVersion, RunKey]:
    schema, shadow = await client.catalog.latest_schema(dataset), client.settings.shadow
    subject = [*normalised(stated), *([[move.kind, move.argument.casefold()]] if move else [])]
    return schema, run_key("change", dataset, subject, schema.version, shadow=shadow)


async def _run_that_altered_the_schema(
    client: RunClient, dataset: Dataset, key: RunKey
) -> str | None:
    """Find this change's run, although it has moved the schema past the version in its key."""
    for run in await client.open_runs_on(dataset, "change"):
        if run.key.family == key.family:
            return run.id
    for record in await records_of(client.datahub, dataset):
        is_same = record.run_id.startswith(key.family) and record.state.is_done
        if is_same and record.last_schema_version == key.version:
            return record.run_id
    return None


async def _retirement_key(client: RunClient, dataset: Dataset) -> RunKey:
    """The key, whose version counts retirements: a done mark holds only until a restore."""
    from tidegate.finops.datahub import read_deprecations  # slow to import

    key = run_key("finops", dataset, (), 1, shadow=client.settings.shadow)
    if key.shadow:
        return key
    while await client.latest_attempt(following := key.replace(version=key.version + 1)):
        key = following
    attempt = await client.latest_attempt(key)
    state = await client.state_of(key.run_id(attempt)) if attempt else None
    if state is None or not state.is_done:
        return key
    marks = await read_deprecations(client.datahub, dataset, client.settings.datahub.actor)
    return key if state == State.COMPLETED and marks.is_retired else following
