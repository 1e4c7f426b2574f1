"""Brings the logs and measurements of the Temporal SDK's Rust core into Python."""

import logging
from collections.abc import Mapping

from temporalio.runtime import (
    LogForwardingConfig,
    LoggingConfig,
    MetricBuffer,
    MetricBufferDurationFormat,
    Runtime,
    TelemetryConfig,
)

from worker import metrics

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
