"""A client of a Teams Workflows webhook. Its URL is the credential, so it is never shown."""

import asyncio
import logging
from contextvars import ContextVar
from typing import Any

import httpx

from tidegate.clients.http import DEADLINE_SECONDS, retry_after
from tidegate.clients.request_counts import counted
from tidegate.config.integrations import TeamsSettings
from tidegate.core.errors import SetupError, Unavailable

_is_sending: ContextVar[bool] = ContextVar("is_sending_to_teams", default=False)
# httpx logs the URL of every request.
logging.getLogger("httpx").addFilter(lambda _record: not _is_sending.get())


class TeamsClient:
    """Posts cards to the configured channel."""

    def __init__(self, settings: TeamsSettings, http: httpx.AsyncClient) -> None:
        self._webhook = settings.webhook
        self._http = http

    async def check(self) -> str:
        """Check the form of the webhook's URL, without calling it."""
        self._url()
        return f"{self._webhook.source} holds a URL. It was not called: any call posts a card."

    async def post(self, card: dict[str, Any]) -> None:
        """Post a card. Teams tells only that it has accepted it."""
        with counted("teams"):
            await self._post(card)

    async def _post(self, card: dict[str, Any]) -> None:
        url, sending = self._url(), _is_sending.set(True)
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                response = await self._http.post(url, json=card)
        except (httpx.HTTPError, TimeoutError) as error:
            raise Unavailable(
                f"The Teams webhook did not answer ({type(error).__name__}).", "Try again."
            ) from None
        finally:
            _is_sending.reset(sending)
        if response.is_success:
            return
        cause = f"The Teams webhook answered {response.status_code}."
        if response.status_code in (408, 429) or response.is_server_error:
            raise Unavailable(cause, "Try again later.", retry_after=retry_after(response))
        raise SetupError(cause, f"Turn the flow on, and put its URL in {self._webhook.source}.")

    def _url(self) -> httpx.URL:
        remedy = f"Put the URL of a Workflows webhook in {self._webhook.source}."
        try:
            url = httpx.URL(self._webhook.read() or "")
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise SetupError("There is no URL for Teams.", remedy)
        if url.host.endswith("webhook.office.com"):
            raise SetupError("Microsoft has retired Office 365 connectors.", remedy)
        return url
