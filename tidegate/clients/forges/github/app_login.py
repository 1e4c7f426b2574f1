"""Logs in as a GitHub App, exchanging its private key for a token that lasts an hour."""

import asyncio
import threading
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx

from tidegate.clients.forges.github.api import HEADERS, GitHubService
from tidegate.clients.http import new_http_client
from tidegate.config.settings import RepositorySettings
from tidegate.core.errors import SetupError, Unavailable

# Ten minutes short of the hour, so that a token outlasts the slowest git command.
_RENEW_AFTER_SECONDS = 50 * 60
_KEY_REMEDY = "Generate one in the App's settings, and give the whole .pem file."


@dataclass(frozen=True)
class Installation:
    """An App's token for one repository, and what it permits."""

    token: str = field(repr=False)
    account: str
    permissions: Mapping[str, str]
    renew_at: float


class AppLogin:
    """Keeps an App's token fresh, for the event loop and for the threads that run git."""

    def __init__(self, repository: RepositorySettings, api_url: str) -> None:
        self._settings = repository
        self._key = repository.private_key
        self._api_url = api_url
        self._lock = threading.Lock()
        self._installation: Installation | None = None

    async def installation(self) -> Installation:
        """Return the current token, logging in if it is missing or old."""
        if fresh := self._fresh():
            return fresh
        return await asyncio.to_thread(self.installation_blocking)

    def installation_blocking(self) -> Installation:
        """Do as `installation` does, from a thread."""
        with self._lock:
            self._installation = installation = self._fresh() or asyncio.run(self._log_in())
            return installation

    def forget(self, installation: Installation) -> None:
        """Drop a token that GitHub refused, unless it has been replaced already."""
        if self._installation is installation:
            self._installation = None

    def _fresh(self) -> Installation | None:
        held = self._installation
        return held if held and time.time() < held.renew_at else None

    async def _log_in(self) -> Installation:
        name, app = self._settings.name, self._settings.app_id
        headers = {**HEADERS, "Authorization": f"Bearer {self._signed_claim()}"}
        # A client belongs to one event loop, and this is not the worker's.
        async with new_http_client() as http:
            api = GitHubService(http, "GitHub", self._api_url, self._key, lambda: headers)
            response = await api.read("GET", f"/repos/{name}/installation", also=(401, 404))
            if response.status_code == 401:
                raise SetupError(
                    f"GitHub did not accept the key in {self._key.source} for the App {app}.",
                    "Check `app_id`, that the key is this App's, and this machine's clock.",
                )
            if response.status_code == 404:
                raise SetupError(
                    f"The App {app} is not installed on a repository {name}.",
                    "Check `url` and `name`, and install the App there.",
                )
            installed = api.json(response)
            # A spare token does no harm, so this may be retried like a read.
            response = await api.read(
                "POST",
                f"/app/installations/{installed['id']}/access_tokens",
                json={"repositories": [name.partition("/")[2]]},
            )
        granted = api.json(response)
        return Installation(
            token=granted["token"],
            account=f"{installed['app_slug']}[bot]",
            permissions=granted["permissions"],
            renew_at=time.time() + _RENEW_AFTER_SECONDS,
        )

    def _signed_claim(self) -> str:
        import jwt  # slow to load, and only an App needs it

        key = self._key.read()
        if key is None:
            raise SetupError(
                f"There is no private key for the GitHub App in {self._key.source}.", _KEY_REMEDY
            )
        # A minute's allowance at each end for a clock that is off; GitHub's limit is ten.
        now = int(time.time())
        claims = {"iat": now - 60, "exp": now + 9 * 60, "iss": str(self._settings.app_id)}
        try:
            return jwt.encode(claims, key, algorithm="RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise SetupError(
                f"{self._key.source} holds no unencrypted RSA private key.", _KEY_REMEDY
            ) from None


@dataclass(frozen=True)
class AppService(GitHubService):
    """A `GitHubService` that signs each request with the App's token."""

    login: AppLogin

    async def _send(
        self,
        method: str,
        path: str,
        also: Collection[int],
        in_doubt: type[Unavailable],
        request: Mapping[str, Any],
    ) -> httpx.Response:
        # A token can be revoked early. A 401 did nothing, so even a write may be sent again.
        for _ in range(2):
            installation = await self.login.installation()
            signed = {**request, "headers": {"Authorization": f"Bearer {installation.token}"}}
            response = await super()._send(method, path, (*also, 401), in_doubt, signed)
            if response.status_code != 401:
                return response
            self.login.forget(installation)
        raise self.failure(response)
