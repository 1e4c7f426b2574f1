"""Where Temporal is, and how we prove ourselves to it."""

from typing import Self

from pydantic import Field, model_validator

from tidegate.config.base import FilePath, Section, Url
from tidegate.config.secrets import Secret


class TemporalSettings(Section):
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
        return self.ui_url and f"{self.ui_url}/namespaces/{self.namespace}"
