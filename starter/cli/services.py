"""`tidegate worker`, `serve` and `watch`, which run until they are stopped."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.output import Exit
from tidegate.core.errors import BadInput, TidegateError
from worker.roles import Role

if TYPE_CHECKING:
    from tidegate.config import Settings


def worker(
    role: Annotated[
        Role, typer.Option(help="Which queues to poll, if temporal.repository_queue is set.")
    ] = Role.ALL,
) -> None:
    """Carry out runs until stopped."""
    import asyncio

    from worker.shutdown import stop_on_signals

    async def main(settings: "Settings") -> None:
        stop = stop_on_signals(settings.worker.drain)  # before the slow imports

        from starter.triggers.sweep import Sweep
        from worker.process import serve

        await serve(settings, Sweep, role, stop)

    with _logging() as settings:
        asyncio.run(main(settings))


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8765,
) -> None:
    """Serve the API, the webhooks and the review page until stopped."""
    with _logging() as settings:
        from starter.service import app

        app.serve(settings, host.strip() or "127.0.0.1", port)  # empty would mean every address


def watch() -> None:
    """Start runs from DataHub's change feed until stopped."""
    import asyncio

    from worker.shutdown import stop_on_signals

    async def main(settings: "Settings") -> None:
        stop = stop_on_signals()

        from starter.triggers import watch as watcher

        await watcher.watch(settings, stop)

    with _logging() as settings:
        asyncio.run(main(settings))


@contextmanager
def _logging() -> Iterator["Settings"]:
    """Load the settings, and turn all output into log lines, a fatal error too."""
    import structlog

    from tidegate.clients.sandbox.kernel import make_non_dumpable
    from tidegate.config import load_settings
    from worker.logs import configure_logs
    from worker.metrics import install_runtime

    make_non_dumpable()  # a worker's commands may run beside any of the three
    configure_logs()
    try:
        settings = load_settings()
        configure_logs(settings)
        install_runtime()
        yield settings
    except TidegateError as error:
        structlog.get_logger().error("cannot_go_on", error=str(error))
        raise typer.Exit(Exit.BAD_INPUT if isinstance(error, BadInput) else Exit.FAILURE) from None
    except Exception:
        structlog.get_logger().exception("crashed")
        raise typer.Exit(Exit.FAILURE) from None
