"""Keeps Temporal's Schedules as the configuration says. Each task queue has its own."""

import asyncio
import time
from dataclasses import replace
from datetime import timedelta

import structlog
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleIntervalSpec,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleSpec,
    ScheduleUpdate,
    ScheduleUpdateInput,
)
from temporalio.service import RPCError, RPCStatusCode

from tidegate.config import Settings

_RETRY_SECONDS = 60

log = structlog.get_logger()


def schedule_id(task_queue: str, workflow: str) -> str:
    """Return the id of the queue's schedule for this type of workflow."""
    return f"{task_queue}-{workflow}"


async def ensure_schedules(client: Client, settings: Settings) -> None:
    """Create, retime or remove each schedule, and return once all are right.

    Runs do not need them, so a refusal is only logged and tried again.
    """
    queue = settings.temporal.task_queue

    async def until_ensured(workflow: str, every: timedelta | None) -> None:
        while True:
            try:
                return await _ensure(client, queue, workflow, every)
            except RPCError as error:
                log.warning("schedule_not_ensured", workflow=workflow, reason=error.message)
                await asyncio.sleep(_RETRY_SECONDS)

    await asyncio.gather(*(until_ensured(*each) for each in settings.schedules))


async def _ensure(client: Client, queue: str, workflow: str, every: timedelta | None) -> None:
    name = schedule_id(queue, workflow)
    if every is None:
        try:
            await client.get_schedule_handle(name).delete()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
        return
    # Intervals count from the epoch. With this offset the first run is one interval from now.
    offset = timedelta(seconds=int(time.time()) - 1) % every
    spec = ScheduleSpec(intervals=[ScheduleIntervalSpec(every=every, offset=offset)])

    def retimed(found: ScheduleUpdateInput) -> ScheduleUpdate | None:
        """Whatever else an operator has set, such as a pause, stays."""
        schedule = found.description.schedule
        if [each.every for each in schedule.spec.intervals] == [every]:
            return None
        return ScheduleUpdate(
            replace(schedule, spec=replace(schedule.spec, intervals=spec.intervals))
        )

    action = ScheduleActionStartWorkflow(workflow, id=name, task_queue=queue)
    policy = SchedulePolicy(overlap=ScheduleOverlapPolicy.SKIP)
    try:
        await client.create_schedule(name, Schedule(action=action, spec=spec, policy=policy))
    except ScheduleAlreadyRunningError:
        await client.get_schedule_handle(name).update(retimed)
    log.info("schedule_ensured", schedule=name, every=str(every))
