"""Feeds the metrics: counts runs and activities, and forwards what the SDK's Rust core reports."""

import logging
from collections.abc import Mapping
from typing import Any

import structlog
from temporalio import activity, workflow
from temporalio.exceptions import FailureError
from temporalio.runtime import (
    LogForwardingConfig,
    LoggingConfig,
    MetricBuffer,
    MetricBufferDurationFormat,
    Runtime,
    TelemetryConfig,
)
from temporalio.worker import (
    ActivityInboundInterceptor,
    ExecuteActivityInput,
    ExecuteWorkflowInput,
    Interceptor,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
)

from tidegate.clients.request_counts import Outcome, outcome_of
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


_BUFFERED = 200_000
_WAITS = {
    "temporal_workflow_task_schedule_to_start_latency": "workflow",
    "temporal_activity_schedule_to_start_latency": "activity",
}
_FAILURE = "temporal_workflow_task_execution_failed"


def install_runtime(measurements: MetricBuffer | None = None) -> None:
    """Forward the core's logs to Python's, for every client that connects from now on."""
    forwarding = LogForwardingConfig(
        logging.getLogger("temporalio"),
        prepend_target_on_message=False,
        append_log_fields_to_message=False,
    )
    logs = LoggingConfig(LoggingConfig.default.filter, forwarding)
    runtime = Runtime(telemetry=TelemetryConfig(logging=logs, metrics=measurements))
    Runtime.set_default(runtime, error_if_already_set=False)


class CoreMeasurements:
    """Reports what only the core sees: how long tasks waited, and workflow code that failed."""

    def __init__(self, queues: Mapping[str, str]) -> None:
        self._labels = {name: label for label, name in queues.items()}
        self._buffer = MetricBuffer(_BUFFERED, MetricBufferDurationFormat.SECONDS)
        install_runtime(self._buffer)

    def collect(self) -> None:
        """Update the metrics. Call it every second or so: a full buffer drops what comes next."""
        for update in self._buffer.retrieve_updates():
            name = update.metric.name
            if name == _FAILURE:
                metrics.RUN_TASK_FAILURES.inc(update.value)
            elif name in _WAITS:
                queue = self._labels.get(str(update.attributes.get("task_queue")), "runs")
                metrics.TASK_WAIT_SECONDS.labels(queue, _WAITS[name]).observe(update.value)
