"""The HTTP service: its address, its limits, and whom it believes."""

from datetime import timedelta
from typing import Self

from pydantic import Field, IPvAnyNetwork, PositiveInt, model_validator

from tidegate.config.base import Duration, FilePath, Section, Url
from tidegate.config.secrets import Secret

_HEADER_NAME = r"^[A-Za-z][A-Za-z0-9-]*$"


class ProxySettings(Section):
    """[service.proxy]: a single-sign-on proxy. Given a secret and addresses, both must match."""

    user_header: str = Field(pattern=_HEADER_NAME)
    secret_header: str = Field("X-Proxy-Secret", pattern=_HEADER_NAME)
    secret_env: str | None = Field(None, min_length=1)
    addresses: tuple[IPvAnyNetwork, ...] = ()

    @model_validator(mode="after")
    def _has_secret_or_addresses(self) -> Self:
        if not (self.secret_env or self.addresses):
            raise ValueError("anybody can send a header, so give `secret_env` or `addresses`")
        return self

    @property
    def secret(self) -> Secret | None:
        return Secret(self.secret_env) if self.secret_env else None


class ServiceSettings(Section):
    """[service]: the address, secrets and limits of `tidegate serve`."""

    url: Url | None = None
    """Where people reach the service. Links in chat use it."""
    webhook_token_env: str = "TIDEGATE_WEBHOOK_TOKEN"
    webhook_token_file: FilePath | None = None
    session: Duration = timedelta(hours=12)
    """How long a browser stays signed in."""
    requests_per_minute: PositiveInt = 600
    """For each user, or each address that is not signed in, in each process."""
    max_body_bytes: PositiveInt = 2**20
    max_evidence_bytes: PositiveInt = 2**26
    proxy: ProxySettings | None = None

    @property
    def webhook_token(self) -> Secret:
        return Secret(self.webhook_token_env, self.webhook_token_file)

    @property
    def secrets(self) -> tuple[Secret, ...]:
        shared = self.proxy and self.proxy.secret
        return (self.webhook_token, shared) if shared else (self.webhook_token,)

    def run_url(self, run_id: str) -> str | None:
        """Return the address of a run's review page, if the service has an address."""
        return self.url and f"{self.url}/runs/{run_id}"
