"""`tidegate worker` and `tidegate watch`, which run until they are stopped."""


def worker() -> None:
    """Carry out runs until stopped."""
    import asyncio

    from tidegate.config import load_settings

    settings = load_settings()

    from starter.triggers.sweep import Sweep
    from worker.process import serve

    asyncio.run(serve(settings, Sweep))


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
