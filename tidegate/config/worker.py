"""The worker process: its probes, its limits, and how it starts and stops."""

from datetime import timedelta

from pydantic import Field, PositiveInt

from tidegate.config.base import Duration, Section


class WorkerSettings(Section):
    host: str = Field("127.0.0.1", pattern=r"^\S+$")
    port: int | None = Field(None, ge=0, le=65535)
    """For /healthz, /readyz and /metrics. Without one, nothing listens; 0 picks a free one."""
    startup_wait: Duration | None = None
    """How long to wait for Temporal and the store. Without it, a worker that lacks one exits."""
    drain: Duration = timedelta(seconds=20)
    """How long activities may go on after SIGTERM before they are left to another worker."""
    max_activities: PositiveInt = 100
    max_repository_activities: PositiveInt = 4
    """At once, from `temporal.repository_queue`."""
    max_cached_runs: int = Field(1000, ge=2)
    """Runs kept in memory. Any other is replayed from its history when it wakes."""
    max_git_cache_bytes: PositiveInt = 2**31
    metrics_refresh: Duration = timedelta(minutes=1)
    """How often the gauges that describe the whole fleet are read from Temporal."""
