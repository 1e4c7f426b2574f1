"""`tidegate worker`, `serve` and `watch`, which run until they are stopped."""

from typing import Annotated

import typer


def worker() -> None:
    """Carry out runs until stopped."""
    import asyncio

    from tidegate.config import load_settings

    settings = load_settings()

    from starter.triggers.sweep import Sweep
    from worker.process import serve

    asyncio.run(serve(settings, Sweep))


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8765,
) -> None:
    """Serve the API, the webhooks and the review page until stopped."""
    from tidegate.config import load_settings

    settings = load_settings()

    from starter.service import process

    process.serve(settings, host.strip() or "127.0.0.1", port)  # empty would mean every address


def watch() -> None:
    """Start runs from DataHub's change feed until stopped."""
    import asyncio

    from tidegate.config import load_settings

    settings = load_settings()

    from starter.triggers import watch as watcher
    from worker.logs import configure_logs
    from worker.process import stop_on_signals

    async def main() -> None:
        await watcher.watch(settings, stop_on_signals())

    configure_logs()
    asyncio.run(main())
