"""On a schedule: start the runs that the change feed missed, and look for unused tables."""

from datetime import timedelta

from temporalio import workflow
from temporalio.workflow import ActivityConfig

from activities.triggers import TriggerActivities
from tidegate.model.runs import Timing
from tidegate.model.triggers import Backlog, ScanSummary
from workflows.profiles import HEARTBEAT, LONG

_MOST_ROUNDS = 100
_LONGEST_SWEEP = timedelta(minutes=30)
_SHORTEST_PAUSE = timedelta(seconds=1)
_LONG = ActivityConfig(
    start_to_close_timeout=LONG.start_to_close,
    heartbeat_timeout=HEARTBEAT,
    retry_policy=LONG.at_first(Timing()),
)


@workflow.defn(name="sweep")
class SweepWorkflow:
    @workflow.run
    async def run(self) -> Backlog:
        """Whatever still waits at the end is in the store, for a watcher or the next sweep."""
        await workflow.execute_activity_method(TriggerActivities.look_for_missed, **_LONG)
        deadline = workflow.now() + _LONGEST_SWEEP
        started: list[str] = []
        for _ in range(_MOST_ROUNDS):
            backlog = await workflow.execute_activity_method(TriggerActivities.act_on_cues, **_LONG)
            started += backlog.started
            if backlog.next_at is None or backlog.next_at > deadline:
                break
            await workflow.sleep(max(backlog.next_at - workflow.now(), _SHORTEST_PAUSE))
        return backlog.replace(started=tuple(started))


@workflow.defn(name="scan")
class ScanWorkflow:
    @workflow.run
    async def run(self) -> ScanSummary:
        """Only reports. Retiring a table takes a person."""
        return await workflow.execute_activity_method(
            TriggerActivities.scan_for_unused, workflow.now(), **_LONG
        )
