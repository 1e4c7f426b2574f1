"""The worker process: start, poll until told to stop, then let running activities finish."""

import asyncio
import gc
import time
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager
from typing import Any, NoReturn

import structlog
from temporalio.client import Client

from activities.scheduled import NewSweeper
from tidegate.clients import request_counts
from tidegate.config import Settings
from tidegate.core.errors import Unavailable
from worker.connection import connect, explained_failures
from worker.git_cache import trim_git_cache_forever
from worker.metrics import CoreMeasurements, count_request, refresh_fleet_metrics_forever
from worker.probes import Health, serving_probes
from worker.queues import WorkerGroup
from worker.roles import Role, queues_of
from worker.schedules import ensure_schedules
from worker.shutdown import exit_after
from worker.wiring import build_worker

_RETRY_SECONDS = 2

log = structlog.get_logger()


async def serve(
    settings: Settings, new_sweeper: NewSweeper, role: Role, stop: asyncio.Event
) -> None:
    """Run a worker until `stop` is set, with its probes, schedules and cache trimming."""
    queues, health = queues_of(settings.temporal, role), Health()
    # Python's own pool has a few threads. Long commands would take them all, and starve the store.
    threads = settings.worker.max_activities + settings.worker.max_repository_activities
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(threads))
    async with AsyncExitStack() as stack:
        stack.enter_context(_monitored(settings, health))
        opening = _open(stack, settings, new_sweeper, role)
        with _background(opening) as opened, _background(stop.wait()) as stopped:
            await asyncio.wait((opened, stopped), return_when=asyncio.FIRST_COMPLETED)
        if stop.is_set():
            return
        client, workers = opened.result()
        gc.freeze()  # what is loaded by now stays, so no collection need look at it again
        stack.enter_context(_background(trim_git_cache_forever(settings)))
        if Role.RUNS in queues:
            stack.enter_context(_background(ensure_schedules(client, settings)))
            if settings.worker.port is not None:
                stack.enter_context(_background(refresh_fleet_metrics_forever(client, settings)))
        async with workers:
            health.enter("ok")
            polled = list(queues.values())
            log.info("worker_ready", mode=settings.mode, task_queue=polled[0], queues=polled)
            await until_stopped(workers, stop, health)
            if not stop.is_set():
                exit_after(settings.worker.drain, 1)
    log.info("worker_stopped")


async def until_stopped(workers: WorkerGroup, stop: asyncio.Event, health: Health) -> None:
    """Wait until `stop` is set or a worker breaks, and tell the probes which it was."""
    with _background(stop.wait()) as stopped, _background(workers.broken.wait()) as broken:
        await asyncio.wait((stopped, broken), return_when=asyncio.FIRST_COMPLETED)
    health.enter("dead" if workers.broken.is_set() else "draining")
    log.info("worker_draining")


async def _open(
    stack: AsyncExitStack, settings: Settings, new_sweeper: NewSweeper, role: Role
) -> tuple[Client, WorkerGroup]:
    wait = settings.worker.startup_wait
    deadline = time.monotonic() + (wait.total_seconds() if wait else 0)
    last_reason = None
    while True:
        try:
            with explained_failures():
                client = await connect(settings)
                building = build_worker(client, settings, new_sweeper, role)
                return client, await stack.enter_async_context(building)
        except Unavailable as error:
            if time.monotonic() >= deadline:
                raise
            if str(error) != last_reason:
                last_reason = str(error)
                log.warning("worker_waiting", reason=last_reason)
        await asyncio.sleep(_RETRY_SECONDS)


@contextmanager
def _monitored(settings: Settings, health: Health) -> Iterator[None]:
    host, port = settings.worker.host, settings.worker.port
    if port is None:
        yield
        return
    request_counts.listeners.append(count_request)
    core = CoreMeasurements(queues_of(settings.temporal))
    with serving_probes(health, host, port) as port, _background(_tick(health, core)):
        log.info("worker_listening", host=host, port=port)
        yield


async def _tick(health: Health, core: CoreMeasurements) -> NoReturn:
    while True:
        health.pulse()
        core.collect()
        await asyncio.sleep(1)


@contextmanager
def _background(work: Coroutine[Any, Any, Any]) -> Iterator[asyncio.Task[Any]]:
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
