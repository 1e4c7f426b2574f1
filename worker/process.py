"""The worker process: poll until told to stop, then let running activities finish."""

import asyncio
import signal

import structlog

from activities.triggers import NewSweeper
from tidegate.config import Settings
from worker.connection import connect, explained_failures
from worker.logs import configure_logs
from worker.schedules import ensure_schedules
from worker.wiring import build_worker

log = structlog.get_logger()


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def serve(settings: Settings, new_sweeper: NewSweeper) -> None:
    configure_logs()
    stop = stop_on_signals()
    client = await connect(settings.temporal)
    with explained_failures():
        async with build_worker(client, settings, new_sweeper) as worker, worker:
            log.info("worker_ready", mode=settings.mode, task_queue=worker.task_queue)
            scheduling = asyncio.create_task(ensure_schedules(client, settings))
            await stop.wait()
            scheduling.cancel()
            log.info("worker_draining")
