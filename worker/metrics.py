"""Every Prometheus metric. No label holds a run, a table or an address, so each is bounded."""

from collections.abc import Iterable
from itertools import product
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from tidegate.clients.request_counts import Outcome
from tidegate.runs.keys import Kind
from tidegate.runs.state import State

KINDS: tuple[str, ...] = get_args(Kind)
_SERVICES = ("datahub", "gitea", "github", "git", "jira", "slack", "teams", "model")
_SECONDS = (0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 900, 3600)

disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

METRICS: dict[str, tuple[str, tuple[str, ...]]] = {}
"""The type and the labels of each of ours, by the name that Prometheus knows it by."""


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    METRICS[name] = ("counter", labels)
    return Counter(name, meaning, labels, registry=REGISTRY)


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    METRICS[name] = ("gauge", labels)
    return Gauge(name, meaning, labels, registry=REGISTRY)


def _histogram(name: str, meaning: str, *labels: str) -> Histogram:
    METRICS[name] = ("histogram", labels)
    return Histogram(name, meaning, labels, registry=REGISTRY, buckets=_SECONDS)


# What this process did: sum them over the fleet.
READY = _gauge("tidegate_worker_ready", "1 while this worker takes tasks.")
RUNS_STARTED = _counter("tidegate_runs_started_total", "Runs started.", "kind")
RUNS_ENDED = _counter("tidegate_runs_ended_total", "Runs ended.", "kind", "state")
RUN_TASK_FAILURES = _counter(
    "tidegate_run_task_failures_total", "Steps of workflow code that failed, such as on replay."
)
ACTIVITIES = _counter("tidegate_activities_total", "Attempts at activities.", "activity", "outcome")
ACTIVITY_SECONDS = _histogram(
    "tidegate_activity_duration_seconds", "How long an attempt took.", "activity"
)
ACTIVITIES_RUNNING = _gauge("tidegate_activities_running", "Attempts under way.", "queue")
TASK_WAIT_SECONDS = _histogram(
    "tidegate_task_wait_seconds", "How long a task waited for a worker.", "queue", "task"
)
REQUESTS = _counter(
    "tidegate_service_requests_total", "Requests to outside services.", "service", "outcome"
)

# What the whole fleet looks like, as each worker reads it from Temporal: take the maximum.
RUNS_OPEN = _gauge("tidegate_runs_open", "Open runs.", "kind", "state")
RUNS_HELD_UP = _gauge("tidegate_runs_held_up", "Open runs that cannot go on for now.", "kind")
QUEUE_WORKERS = _gauge("tidegate_queue_workers", "Workers that polled lately.", "queue")
QUEUE_BACKLOG_SECONDS = _gauge(
    "tidegate_queue_backlog_age_seconds", "How long the oldest waiting task has waited.", "queue"
)
FLEET_READING_OK = _gauge(
    "tidegate_census_ok", "1 if the last reading of the fleet's gauges succeeded.", "task_queue"
)


def start_at_zero(activities: Iterable[str]) -> None:
    """Create each counter at zero: one that starts at 1 shows no increase, and raises no alert."""
    for kind, end in product(KINDS, (state for state in State if state.is_end)):
        RUNS_STARTED.labels(kind)
        RUNS_ENDED.labels(kind, end.value)
    for counter, names in ((ACTIVITIES, activities), (REQUESTS, _SERVICES)):
        for name, outcome in product(names, get_args(Outcome)):
            counter.labels(name, outcome)
