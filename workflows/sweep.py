"""On a schedule: start the runs that the change feed missed, and look for unused tables."""

from datetime import timedelta

from temporalio import workflow

from activities.triggers import TriggerActivities
from tidegate.finops.model import ScanSummary
from tidegate.runs.triggers import Backlog
from workflows.retries import SCHEDULED

_MOST_ROUNDS = 100
_LONGEST_SWEEP = timedelta(minutes=30)
_SHORTEST_PAUSE = timedelta(seconds=1)


@workflow.defn(name="sweep")
class SweepWorkflow:
    """Starts the runs that the change feed missed."""

    @workflow.run
    async def run(self) -> Backlog:
        """Look for missed changes, then start their runs as they become due.

        Whatever still waits at the end is in the store, for a watcher or the next sweep.
        """
        await workflow.execute_activity_method(TriggerActivities.find_missed_changes, **SCHEDULED)
        deadline = workflow.now() + _LONGEST_SWEEP
        started: list[str] = []
        for _ in range(_MOST_ROUNDS):
            backlog = await workflow.execute_activity_method(
                TriggerActivities.start_due_runs, **SCHEDULED
            )
            started += backlog.started
            if backlog.next_at is None or backlog.next_at > deadline:
                break
            await workflow.sleep(max(backlog.next_at - workflow.now(), _SHORTEST_PAUSE))
        return backlog.replace(started=tuple(started))


@workflow.defn(name="scan")
class ScanWorkflow:
    """Looks for tables that nobody uses."""

    @workflow.run
    async def run(self) -> ScanSummary:
        """Report the unused tables. Retiring one takes a person."""
        return await workflow.execute_activity_method(
            TriggerActivities.scan_for_unused, workflow.now(), **SCHEDULED
        )
