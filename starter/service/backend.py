"""What the routes work with. Temporal is reached on first use, so the service starts without it."""

import asyncio
from typing import Annotated

from fastapi import Depends, Request

from starter.client.runs import RunClient
from tidegate.clients.datahub import DataHubClient
from tidegate.clients.http import new_http_client
from tidegate.config import Settings
from tidegate.store import Store
from worker.connection import connect


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings.store_url)
        self.http = new_http_client()
        self.datahub = DataHubClient(settings.datahub, self.http)
        self._connecting: asyncio.Task[RunClient] | None = None

    async def directory(self) -> RunClient:
        """Requests share one attempt to connect, and the next one after a failure tries again."""
        attempt = self._connecting
        if attempt is None or (attempt.done() and attempt.exception()):
            attempt = self._connecting = asyncio.create_task(self._connect())
        return await asyncio.shield(attempt)

    async def close(self) -> None:
        await self.http.aclose()
        self.store.database.close()

    async def _connect(self) -> RunClient:
        return RunClient(self.settings, await connect(self.settings), self.datahub, self.store)


async def backend_of(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _directory(request: Request) -> RunClient:
    return await (await backend_of(request)).directory()


TheBackend = Annotated[Backend, Depends(backend_of)]
TheDirectory = Annotated[RunClient, Depends(_directory)]
