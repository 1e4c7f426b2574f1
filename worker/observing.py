"""Feeds the metrics: counts runs and activities, and forwards what the SDK's Rust core reports."""

from typing import Any

import structlog
from temporalio import activity, workflow
from temporalio.exceptions import FailureError
from temporalio.worker import (
    ActivityInboundInterceptor,
    ExecuteActivityInput,
    ExecuteWorkflowInput,
    Interceptor,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
)

from tidegate.clients.tally import Outcome, outcome_of
from tidegate.runs.state import Run, State
from worker import metrics

log = structlog.get_logger()


class Observer(Interceptor):
    """Counts runs and activities. It must follow ActivityGuard, to see errors unconverted."""

    def __init__(self, queue: str) -> None:
        self._queue = queue

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:  # noqa: A002
        return _ObservedActivity(next, self._queue)

    def workflow_interceptor_class(
        self,
        input: WorkflowInterceptorClassInput,  # noqa: A002
    ) -> type[WorkflowInboundInterceptor]:
        return _ObservedRun


class _ObservedActivity(ActivityInboundInterceptor):
    def __init__(self, following: ActivityInboundInterceptor, queue: str) -> None:
        super().__init__(following)
        self._running = metrics.ACTIVITIES_RUNNING.labels(queue)

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:  # noqa: A002
        name = activity.info().activity_type
        outcome: Outcome = "ok"
        try:
            with self._running.track_inprogress(), metrics.ACTIVITY_SECONDS.labels(name).time():
                return await self.next.execute_activity(input)
        except BaseException as error:
            outcome = outcome_of(error)
            raise
        finally:
            metrics.ACTIVITIES.labels(name, outcome).inc()


class _ObservedRun(WorkflowInboundInterceptor):
    """Counts starts and ends, but not on replay, so that a run counts once on all workers."""

    async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:  # noqa: A002
        info = workflow.info()
        if info.workflow_type not in metrics.KINDS:
            return await self.next.execute_workflow(input)
        if not (info.continued_run_id or workflow.unsafe.is_replaying()):
            metrics.RUNS_STARTED.labels(info.workflow_type).inc()
            log.info("run_started", run_id=info.workflow_id, kind=info.workflow_type)
        try:
            run: Run = await self.next.execute_workflow(input)
        except FailureError:
            _ended(info, State.FAILED)
            raise
        _ended(info, run.state)
        return run


def _ended(info: workflow.Info, state: State) -> None:
    if not workflow.unsafe.is_replaying():
        metrics.RUNS_ENDED.labels(info.workflow_type, state.value).inc()
        log.info("run_ended", run_id=info.workflow_id, kind=info.workflow_type, state=state.value)


def count_request(service: str, outcome: Outcome) -> None:
    """Count one request to an outside service."""
    metrics.REQUESTS.labels(service, outcome).inc()


def is_idle() -> bool:
    """Whether no activity is under way in this process."""
    return not any(
        each.value for kind in metrics.ACTIVITIES_RUNNING.collect() for each in kind.samples
    )
