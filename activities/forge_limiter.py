"""Keeps a burst of runs from swamping a repository's forge.

A forge that is swamped answers late or fails, and a create with an unknown outcome costs its run
minutes. Pushes do the waiting, since they may take their time, and so few creates are due at once.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tidegate.core.errors import Unavailable

_WRITES_AT_ONCE, _PUSHES_AT_ONCE = 4, 3


class ForgeLimiter:
    """Limits how many pushes and creates one worker has under way in one repository."""

    def __init__(self, repository: str) -> None:
        self._repository = repository
        self._writes = asyncio.Semaphore(_WRITES_AT_ONCE)
        self._pushes = asyncio.Semaphore(_PUSHES_AT_ONCE)

    @asynccontextmanager
    async def to_push(self) -> AsyncIterator[None]:
        """Wait for a turn to push, however long that takes."""
        async with self._pushes, self._writes:
            yield

    @asynccontextmanager
    async def to_create(self, patience: float = 20) -> AsyncIterator[None]:
        """Wait for a turn to create a pull request.

        Gives up after `patience` seconds, so that the request still has time for its answer.
        """
        try:
            async with asyncio.timeout(patience):
                await self._writes.acquire()
        except TimeoutError:
            raise Unavailable(
                f"Many runs are writing to {self._repository} at once.", "This one waits its turn."
            ) from None
        try:
            yield
        finally:
            self._writes.release()
