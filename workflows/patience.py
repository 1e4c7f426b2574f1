"""How long a run bears with a fault or a slow activity before it goes on without it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError

from tidegate.runs.state import Run
from workflows.retries import asked_pause

_WHILE_OPEN = timedelta(seconds=30)
"""Short, since the part is tried again at every poll."""
_WHILE_ENDING = timedelta(minutes=2)

_part: ContextVar[str | None] = ContextVar("part", default=None)


class Abandoned(Exception):
    """A call was given up: its part stays unusable, or the run must end without it."""

    def __init__(
        self, why: str, pause: timedelta = timedelta(0), since: datetime | None = None
    ) -> None:
        super().__init__(why)
        self.since = since
        """When the call began to fail."""
        self.pause = pause
        """How long to leave the service alone."""


@contextmanager
def working_on(part: str) -> Iterator[None]:
    """Count the calls made within the block, and in tasks that it starts, as that part's."""
    token = _part.set(part)
    try:
        yield
    finally:
        # A workflow that a worker has dropped is closed later, in another context.
        with suppress(ValueError):
            _part.reset(token)


def part_in_hand() -> str | None:
    """The part that the calling task is `working_on`, if any."""
    return _part.get()


class Patience:
    """Decides when a failing call is abandoned, and interrupts activities after a cancellation."""

    def __init__(self) -> None:
        self.cancelled_at: datetime | None = None
        self.is_hurried = False
        """The run is cancelled, and no longer sits out long pauses or activities."""
        self._running: dict[workflow.ActivityHandle[Any], timedelta] = {}
        self._interruptions: list[asyncio.Task[None]] = []
        self._is_limited = False
        self._chances_missed = 0

    def is_limited(self) -> bool:
        """False only while replaying what a release with endless patience did.

        Each question has its own patch, so a run that such a release left stuck gets free too.
        """
        if not self._is_limited:
            self._is_limited = workflow.patched(f"limited-patience-{self._chances_missed}")
            self._chances_missed += 1
        return self._is_limited

    def is_spent(self, run: Run, failure: ActivityError, since: datetime, *, ending: bool) -> bool:
        """Whether to abandon a call that has been failing since then."""
        patience = min(run.policy.timing.settle, _WHILE_ENDING if ending else _WHILE_OPEN)
        starts = [self.cancelled_at] if ending and self.cancelled_at else []
        # A worker that died says nothing about the part.
        if (part := _part.get()) and isinstance(failure.cause, ApplicationError):
            known = (each.since for each in (*run.faults, *run.untidied) if each.part == part)
            starts += [since, *known]
        next_try = workflow.now() + asked_pause(failure)
        return bool(starts) and next_try >= min(starts) + patience and self.is_limited()

    def has_no_time_to_settle(self) -> bool:
        """Whether a cancelled run must stop waiting for an unanswered create to show up."""
        since = self.cancelled_at
        return since is not None and workflow.now() >= since + _WHILE_OPEN and self.is_limited()

    @contextmanager
    def watching(self, activity: workflow.ActivityHandle[Any], grace: timedelta) -> Iterator[None]:
        """Have the activity interrupted if it outlasts a cancellation by `grace`."""
        self._running[activity] = grace
        try:
            yield
        finally:
            del self._running[activity]

    def cancel(self, *, ending: bool) -> None:
        """Start the time that a cancelled run has left."""
        self.cancelled_at = workflow.now()
        if (self._running or ending) and self.is_limited():
            self.is_hurried = True
            self._interruptions = [
                asyncio.create_task(_interrupt(*each)) for each in self._running.items()
            ]


async def _interrupt(activity: workflow.ActivityHandle[Any], grace: timedelta) -> None:
    with suppress(TimeoutError):
        await workflow.wait_condition(
            activity.done, timeout=grace, timeout_summary="for an activity to finish"
        )
    activity.cancel()
