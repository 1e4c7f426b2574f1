"""Reads the gauges that describe the whole fleet: open runs and task queues.

They come from Temporal, not from the store: a run cannot save that the store is what holds it up,
and one that was terminated never saves its end.
"""

import asyncio
from collections import Counter
from itertools import product
from typing import NoReturn

import structlog
from pydantic import BaseModel
from temporalio.client import Client, WorkflowExecution

from tidegate.config import Settings
from tidegate.runs.state import MEMO_KEY, State
from worker import metrics
from worker.encryption import Undecryptable
from worker.queues import read_queue
from worker.roles import Role, queues_of

_DEADLINE_SECONDS = 60
_GAUGES = (
    metrics.RUNS_OPEN,
    metrics.RUNS_HELD_UP,
    metrics.QUEUE_WORKERS,
    metrics.QUEUE_BACKLOG_SECONDS,
)

log = structlog.get_logger()


class _MemoSummary(BaseModel):
    """As much of a run's memo as is counted."""

    state: State = State.OBSERVING
    trouble: str | None = None


async def refresh_fleet_metrics_forever(client: Client, settings: Settings) -> NoReturn:
    """Refresh the gauges at every `worker.metrics_refresh`."""
    while True:
        await refresh_fleet_metrics(client, settings)
        await asyncio.sleep(settings.worker.metrics_refresh.total_seconds())


async def refresh_fleet_metrics(client: Client, settings: Settings) -> None:
    """Read the gauges from Temporal once. If that fails, they are cleared."""
    succeeded = metrics.FLEET_READING_OK.labels(settings.temporal.task_queue)
    try:
        async with asyncio.timeout(_DEADLINE_SECONDS):
            await _count_runs(client, settings.temporal.task_queue)
            await _measure_queues(client, settings)
        succeeded.set(1)
    except Exception as error:  # runs do not need it, so no fault of its own stops a worker
        log.warning("census_failed", reason=str(error) or type(error).__name__)
        succeeded.set(0)
        for gauge in _GAUGES:  # an old figure would pass for today's
            gauge.clear()


async def _count_runs(client: Client, task_queue: str) -> None:
    kinds = ", ".join(f"'{kind}'" for kind in metrics.KINDS)
    query = f"WorkflowType IN ({kinds}) AND ExecutionStatus = 'Running'"
    in_state: Counter[tuple[str, State]] = Counter()
    held_up: Counter[str] = Counter()
    async for execution in client.list_workflows(query, page_size=100):
        if execution.task_queue in ("", task_queue):
            run = await _read_memo(execution)
            in_state[execution.workflow_type, run.state] += 1
            held_up[execution.workflow_type] += run.trouble is not None
    for kind, state in product(metrics.KINDS, (each for each in State if not each.is_end)):
        metrics.RUNS_OPEN.labels(kind, state.value).set(in_state[kind, state])
        metrics.RUNS_HELD_UP.labels(kind).set(held_up[kind])


async def _read_memo(execution: WorkflowExecution) -> _MemoSummary:
    """Read a run's state. One that no key opens counts as held up, and hides no other."""
    try:
        return await execution.memo_value(MEMO_KEY, _MemoSummary(), type_hint=_MemoSummary)
    except Undecryptable as error:
        log.warning("run_unreadable", run_id=execution.id, error=str(error))
        return _MemoSummary(trouble=str(error))


async def _measure_queues(client: Client, settings: Settings) -> None:
    for role, name in queues_of(settings.temporal).items():
        halves = [await read_queue(client, name, activities=True)]
        if role == Role.RUNS:
            halves.append(await read_queue(client, name))
        metrics.QUEUE_WORKERS.labels(role).set(max(half.workers for half in halves))
        oldest = max(half.oldest_task for half in halves)
        metrics.QUEUE_BACKLOG_SECONDS.labels(role).set(oldest.total_seconds())
