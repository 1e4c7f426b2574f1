"""The tables about Temporal: the connection, the worker process, and encryption."""

from datetime import timedelta
from typing import Self

from pydantic import Field, PositiveInt, model_validator

from tidegate.config.base import Duration, FilePath, Section, Url
from tidegate.config.secrets import KeyList, Secret


class TemporalSettings(Section):
    """[temporal]: where Temporal is, which queues to use, and how to authenticate."""

    address: str = Field("localhost:7233", min_length=1)
    namespace: str = Field("default", min_length=1)
    task_queue: str = Field("tidegate", min_length=1)
    repository_queue: str | None = Field(None, min_length=1)
    """Where patching and repository commands go. Without one, to `task_queue`."""
    ui_url: Url | None = None
    api_key_file: FilePath | None = None
    tls: bool | None = None
    """Without it, an API key or any of the keys below turns TLS on."""
    tls_ca_file: FilePath | None = None
    tls_cert_file: FilePath | None = None
    tls_key_file: FilePath | None = None
    tls_server_name: str | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _tls_is_on_or_off(self) -> Self:
        details = (self.tls_ca_file, self.tls_cert_file, self.tls_key_file, self.tls_server_name)
        if self.tls is False and any(details):
            raise ValueError("`tls = false` contradicts the other `tls_` keys; remove it or them")
        return self

    @property
    def api_key(self) -> Secret:
        return Secret("TEMPORAL_API_KEY", self.api_key_file)

    @property
    def namespace_url(self) -> str | None:
        """The namespace's page in Temporal's web UI, if that is configured."""
        return self.ui_url and f"{self.ui_url}/namespaces/{self.namespace}"


class WorkerSettings(Section):
    """[worker]: the worker's probes and limits, and how it starts and stops."""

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


class EncryptionSettings(Section):
    """[encryption]: where the keys are that encrypt what Temporal keeps."""

    keys_env: str = Field("TIDEGATE_ENCRYPTION_KEYS", min_length=1)
    keys_file: FilePath | None = None
    encrypt: bool = True
    """False only decrypts, as a fleet must while it turns encryption on or off."""

    @property
    def keys(self) -> Secret:
        return KeyList(self.keys_env, self.keys_file)
