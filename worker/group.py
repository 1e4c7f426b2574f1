"""The Temporal workers of one process, one for each queue, started and stopped together."""

import asyncio
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, Self

from temporalio.worker import Worker

from tidegate.core.errors import Unavailable


class WorkerGroup:
    """Runs its workers for the length of an `async with` block."""

    def __init__(self) -> None:
        self._workers: list[Worker] = []
        self._polling: Sequence[asyncio.Task[None]] = ()
        self.broken = asyncio.Event()
        """Set as soon as one of them has stopped polling for good."""

    def add(self, *arguments: Any, **options: Any) -> None:
        """Add a worker. The arguments are those of Temporal's `Worker`."""
        # Without a name for the build, the SDK hashes every loaded module.
        options.setdefault("build_id", f"tidegate-{version('tidegate')}")
        self._workers.append(Worker(*arguments, **options, on_fatal_error=self._note_failure))

    async def __aenter__(self) -> Self:
        self._polling = [asyncio.create_task(worker.run()) for worker in self._workers]
        for task in self._polling:
            task.add_done_callback(lambda _: self.broken.set())
        return self

    async def __aexit__(self, *_error: object) -> None:
        """Drain all of them at the same time, then raise whatever broke one."""
        await asyncio.gather(*(worker.shutdown() for worker in self._workers))
        for failure in await asyncio.gather(*self._polling, return_exceptions=True):
            if isinstance(failure, BaseException):
                raise Unavailable(
                    f"The worker can no longer take tasks ({failure.__cause__ or failure}).",
                    "Check Temporal's credentials and namespace, and start it again.",
                ) from failure

    async def _note_failure(self, _error: BaseException) -> None:
        self.broken.set()
