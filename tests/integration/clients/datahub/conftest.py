import asyncio
import time

import pytest

from tidegate.clients.datahub import DataHubClient, DataHubReader
from tidegate.clients.http import new_http_client
from tidegate.config.settings import DataHubSettings
from tidegate.core.errors import BadInput

INDEX_PATIENCE_SECONDS = 180


@pytest.fixture
async def connect(monkeypatch):
    """Gives the client and the catalog for a DataHub, with any settings changed."""
    async with new_http_client() as http:

        def connect(hub, **changed):
            monkeypatch.setenv("DATAHUB_GMS_TOKEN", hub.token or "")
            settings = DataHubSettings(url=hub.url, **changed)
            client = DataHubClient(settings, http)
            return client, DataHubReader(client, settings)

        yield connect


@pytest.fixture
def client(connect, datahub):
    return connect(datahub)[0]


@pytest.fixture
def catalog(connect, datahub):
    return connect(datahub)[1]


@pytest.fixture
def eventually(datahub):
    """Runs a check until it passes, since a real server fills its indexes after a write."""

    async def eventually(check):
        deadline = time.monotonic() + (0 if datahub.is_standin else INDEX_PATIENCE_SECONDS)
        while True:
            try:
                return await check()
            except (AssertionError, BadInput, pytest.fail.Exception):
                if time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(1)

    return eventually
