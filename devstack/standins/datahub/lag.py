"""DataHub fills its indexes after the commit, so they can be behind the primary store."""

import time
from collections import deque
from typing import Generic, Protocol, TypeVar

from devstack.standins.datahub.store import Row


class Index(Protocol):
    """Anything that is kept up to date from stored rows."""

    def update(self, row: Row) -> None: ...


IndexT = TypeVar("IndexT", bound=Index)


class LaggingIndex(Generic[IndexT]):
    """An index that sees each row only `seconds` after it was stored."""

    def __init__(self, index: IndexT) -> None:
        self.seconds = 0.0
        self._index = index
        self._queue: deque[tuple[float, Row]] = deque()

    def enqueue(self, row: Row) -> None:
        self._queue.append((time.monotonic(), row))
        self.visible()

    def visible(self) -> IndexT:
        """The index, with every change that is at least `seconds` old."""
        horizon = time.monotonic() - self.seconds
        while self._queue and self._queue[0][0] <= horizon:
            self._index.update(self._queue.popleft()[1])
        return self._index
