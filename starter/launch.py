"""Starts a run, unless the same change already has one."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import compress, count

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from starter.directory import Directory
from tidegate.errors import Unavailable
from tidegate.impact.drift import find_drifts, locate
from tidegate.markdown import to_markdown
from tidegate.model.catalog import Dataset, Drift
from tidegate.model.changes import Change
from tidegate.model.keys import RunKey, drift_key
from tidegate.model.prose import paragraph
from tidegate.model.runs import MEMO_KEY, RunRequest
from tidegate.reports.sections import what_changed
from tidegate.runs.versions import earlier_guesses
from tidegate.wording import clipped

# A worker renews its poll about once a minute.
POLLER_LIFETIME = timedelta(seconds=90)
_WORKER_PATIENCE_SECONDS = 8
_EARLIER_DRIFTS_CHECKED = 5
_OPEN_RUNS_CHECKED = 200


@dataclass(frozen=True)
class Launch:
    run_id: str
    is_new: bool


@dataclass(frozen=True)
class Detection:
    dataset: Dataset
    request: RunRequest | None
    """None if nothing has broken."""
    unhandled: tuple[Drift, ...] = ()
    """Earlier breaking versions that never had a run."""


async def detect_drift(
    directory: Directory, dataset_name: str, stated: Sequence[Change], requested_by: str | None
) -> Detection:
    """The stated changes, or else those of the latest schema version that broke something."""
    dataset = await directory.catalog.resolve(dataset_name)
    versions = await directory.catalog.schema_versions(dataset)
    drifts = (locate(versions, stated),) if stated else find_drifts(versions)
    if not drifts:
        return Detection(dataset, None)
    shadow = directory.settings.mode == "shadow"

    async def has_run(key: RunKey) -> bool:
        # Temporal's list lags behind a start; asking by id does not.
        return bool(await directory.state_of(key.run_id()) or await directory.latest_attempt(key))

    async def known_key(drift: Drift) -> RunKey | None:
        key = drift_key(dataset, drift, shadow=shadow)
        keys = [key, *(key.replace(version=guess) for guess in earlier_guesses(versions, drift))]
        known = await asyncio.gather(*map(has_run, keys))
        return next(compress(keys, known), None)

    *earlier, latest = drifts
    request = RunRequest(
        key=await known_key(latest) or drift_key(dataset, latest, shadow=shadow),
        dataset_urn=dataset.urn,
        table=dataset.table,
        changes=latest.changes,
        ambiguities=latest.ambiguities,
        requested_by=requested_by,
    )
    unhandled = [
        drift
        for drift in earlier[-_EARLIER_DRIFTS_CHECKED:]
        if not drift.ambiguities and not await known_key(drift)
    ]
    return Detection(dataset, request, tuple(unhandled))


async def launch(directory: Directory, request: RunRequest, *, by_person: bool = True) -> Launch:
    """After an end that is no done mark, a person opens the next attempt; a trigger never does."""
    attempts = count(await directory.latest_attempt(request.key) or 1)
    while True:
        attempt = next(attempts)
        run_id = request.key.run_id(attempt)
        state = await directory.state_of(run_id)
        if state is None:
            return Launch(run_id, await _start(directory, request.replace(attempt=attempt)))
        done = state.is_done and not request.key.shadow
        if done or not state.is_end or not by_person:
            return Launch(run_id, is_new=False)


async def overlapping_runs(directory: Directory, request: RunRequest) -> list[str]:
    """Open runs for other sets of changes that touch some of the same columns."""
    columns = {change.column.casefold() for change in request.changes}
    return [
        run.id
        for run in await directory.recent(_OPEN_RUNS_CHECKED, open_only=True)
        if run.dataset.urn == request.dataset_urn
        and run.key != request.key
        and not (run.shadow or request.key.shadow)
        and any(change.column.casefold() in columns for change in run.changes)
    ]


async def _start(directory: Directory, request: RunRequest) -> bool:
    """False if somebody else started it at the same moment."""
    await require_worker(directory, patience=_WORKER_PATIENCE_SECONDS)
    run = request.new_run(datetime.now(UTC))
    try:
        await directory.temporal.start_workflow(
            request.key.kind,
            request,
            id=run.id,
            task_queue=directory.settings.temporal.task_queue,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            memo={MEMO_KEY: run},
            static_summary=to_markdown((paragraph(clipped(run.title, 90)),)),
            static_details=to_markdown(what_changed(run), limit=4000),
        )
    except WorkflowAlreadyStartedError:
        return False
    return True


async def require_worker(directory: Directory, patience: float = 0) -> int:
    """How many workers poll. Waits `patience` seconds for one that is just starting."""
    request = DescribeTaskQueueRequest(
        namespace=directory.temporal.namespace,
        task_queue=TaskQueue(name=directory.settings.temporal.task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    deadline = datetime.now(UTC) + timedelta(seconds=patience)
    while True:
        queue = await directory.temporal.workflow_service.describe_task_queue(request)
        now = datetime.now(UTC)
        seen = [poller.last_access_time.ToDatetime(UTC) for poller in queue.pollers]
        if workers := sum(1 for at in seen if now - at < POLLER_LIFETIME):
            return workers
        if now >= deadline:
            raise no_worker(directory)
        await asyncio.sleep(0.25)


def no_worker(directory: Directory, then: str = "") -> Unavailable:
    return Unavailable(
        f"No worker is polling the task queue {directory.settings.temporal.task_queue!r}.",
        f"Start one with `tidegate worker`{then}.",
    )
