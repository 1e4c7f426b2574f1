"""Starts a run, unless the same change already has one."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from starter.directory import Directory
from tidegate.errors import Unavailable
from tidegate.markdown import to_markdown
from tidegate.model.approvals import Message
from tidegate.model.prose import paragraph
from tidegate.model.runs import MEMO_KEY, RunRequest
from tidegate.reports.kinds import voice_of
from tidegate.wording import clipped

# A worker renews its poll about once a minute.
POLLER_LIFETIME = timedelta(seconds=90)
_WORKER_PATIENCE_SECONDS = 8


@dataclass(frozen=True)
class Launch:
    run_id: str
    is_new: bool


async def launch(
    directory: Directory,
    request: RunRequest,
    *,
    by_person: bool = True,
    override: Message | None = None,
) -> Launch:
    """After an end that is no done mark, a person opens the next attempt; a trigger never does."""
    attempts = count(await directory.latest_attempt(request.key) or 1)
    while True:
        attempt = next(attempts)
        run_id = request.key.run_id(attempt)
        state = await directory.state_of(run_id)
        if state is None:
            request = request.replace(attempt=attempt)
            return Launch(run_id, await _start(directory, request, override, by_person=by_person))
        done = state.is_done and not request.key.shadow
        if done or not state.is_end or not by_person:
            return Launch(run_id, is_new=False)


async def launch_or_replay(directory: Directory, request: RunRequest, *, by_person: bool) -> Launch:
    """For a kind that has no attempts: after any end, a person runs it again under the same id."""
    run_id = request.key.run_id()
    if not by_person and await directory.state_of(run_id):
        return Launch(run_id, is_new=False)
    return Launch(run_id, await _start(directory, request, by_person=by_person, replay=by_person))


async def _start(
    directory: Directory,
    request: RunRequest,
    override: Message | None = None,
    *,
    by_person: bool,
    replay: bool = False,
) -> bool:
    """False if it is open already: somebody else may have started it at the same moment."""
    if by_person:  # a trigger's run is queued until a worker is up
        await require_worker(directory, patience=_WORKER_PATIENCE_SECONDS)
    run = request.new_run(datetime.now(UTC))
    policies = WorkflowIDReusePolicy
    try:
        await directory.temporal.start_workflow(
            request.key.kind,
            request,
            id=run.id,
            task_queue=directory.settings.temporal.task_queue,
            id_reuse_policy=policies.ALLOW_DUPLICATE if replay else policies.REJECT_DUPLICATE,
            memo={MEMO_KEY: run},
            start_signal="override" if override else None,
            start_signal_args=[override] if override else [],
            static_summary=to_markdown((paragraph(clipped(run.title, 90)),)),
            static_details=to_markdown(voice_of(run).subject(), limit=4000),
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
