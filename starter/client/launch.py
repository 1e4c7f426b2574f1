"""Starts a run, unless the same change already has one."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count

from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from starter.client.runs import RunClient
from tidegate.core.errors import Unavailable
from tidegate.core.markdown import to_markdown
from tidegate.core.prose import paragraph
from tidegate.core.wording import clipped
from tidegate.kinds import RunRequest
from tidegate.reports.kinds import presenter_of
from tidegate.runs.messages import Message
from tidegate.runs.state import MEMO_KEY
from worker.queues import count_workers

_WORKER_PATIENCE_SECONDS = 8


@dataclass(frozen=True)
class Launch:
    run_id: str
    is_new: bool
    is_replay: bool = False
    """It began again under the id of a run that had ended."""


async def launch(
    directory: RunClient,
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


async def launch_or_replay(directory: RunClient, request: RunRequest, *, by_person: bool) -> Launch:
    """For a kind that has no attempts: after any end, a person runs it again under the same id."""
    run_id = request.key.run_id()
    existed = await directory.state_of(run_id) is not None
    if existed and not by_person:
        return Launch(run_id, is_new=False)
    started = await _start(directory, request, by_person=by_person, replay=by_person)
    return Launch(run_id, started, is_replay=started and existed)


async def _start(
    directory: RunClient,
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
            static_details=to_markdown(presenter_of(run).subject(), limit=4000),
        )
    except WorkflowAlreadyStartedError:
        return False
    return True


async def require_worker(directory: RunClient, patience: float = 0) -> int:
    """How many workers poll. Waits `patience` seconds for one that is just starting."""
    queue = directory.settings.temporal.task_queue
    if workers := await count_workers(directory.temporal, queue, patience):
        return workers
    raise no_worker(directory)


def no_worker(directory: RunClient, then: str = "") -> Unavailable:
    return Unavailable(
        f"No worker is polling the task queue {directory.settings.temporal.task_queue!r}.",
        f"Start one with `tidegate worker`{then}.",
    )
