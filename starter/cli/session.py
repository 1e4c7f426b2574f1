"""How commands reach the configuration, Temporal and DataHub. Importing this loads none of them."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from tidegate.core.urns import person_urn

if TYPE_CHECKING:
    from starter.client.runs import RunClient
    from tidegate.clients.datahub import DataHubReader
    from tidegate.config import Settings

T = TypeVar("T")


def load_settings() -> "Settings":
    """Read the configuration."""
    from tidegate import config

    return config.load_settings()


def with_client(command: "Callable[[RunClient], Awaitable[T]]") -> T:
    """Connect to Temporal, and run a command to its end."""
    import asyncio

    from starter.client.runs import open_run_client

    async def main() -> T:
        async with open_run_client(load_settings()) as client:
            return await command(client)

    return asyncio.run(main())


def with_catalog(settings: "Settings", command: "Callable[[DataHubReader], Awaitable[T]]") -> T:
    """Run a command that needs only DataHub to its end."""
    import asyncio

    from tidegate.clients.datahub import open_reader

    async def main() -> T:
        async with open_reader(settings.datahub) as catalog:
            return await command(catalog)

    return asyncio.run(main())


def principal(settings: "Settings", claimed: str | None) -> str:
    """The URN of whoever runs the command: from --as, the configuration or the login name."""
    from tidegate.config.integrations import login_name

    name = claimed if claimed is not None else settings.user or login_name()
    return person_urn(name, "Give --as a DataHub user's name or URN.")
