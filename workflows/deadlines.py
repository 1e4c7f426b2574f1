"""When a failing call is abandoned, and how long a cancelled run has left."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError

from activities.runtime import NEEDS_FIX
from tidegate.runs.state import Run
from workflows.compatibility import RollingPatch
from workflows.retries import asked_pause, kind_of

_TIMEOUT_WHILE_OPEN = timedelta(seconds=30)
"""Short, since the part is tried again at every poll."""
_TIMEOUT_WHILE_ENDING = timedelta(minutes=2)


class Deadlines:
    """The time limits on a run's end, on its failing calls, and on activities once cancelled."""

    def __init__(self, patch: RollingPatch) -> None:
        self.give_up_at: datetime | None = None
        """When the run stops trying to end properly. None until it begins to end."""
        self.cancelled_at: datetime | None = None
        self.is_interrupted = False
        """A cancellation has come during an activity or the run's end, and cuts waits short."""
        self._patch = patch
        self._running: dict[workflow.ActivityHandle[Any], timedelta] = {}
        self._interruptions: list[asyncio.Task[None]] = []

    def has_call_timed_out(
        self, run: Run, part: str | None, failure: ActivityError, since: datetime
    ) -> bool:
        """Whether to abandon a call that has been failing since then.

        Only a call within a part, or at the end of a cancelled run, has a timeout.
        """
        is_ending = self.give_up_at is not None
        starts = [self.cancelled_at] if is_ending and self.cancelled_at else []
        # A worker that died says nothing about the part.
        if part and isinstance(failure.cause, ApplicationError):
            known = (each.since for each in (*run.faults, *run.untidied) if each.part == part)
            starts += [since, *known]
        if not starts:
            return False
        timeout = _TIMEOUT_WHILE_ENDING if is_ending else _TIMEOUT_WHILE_OPEN
        # The run's record is worth the whole wait, if the fault can pass by itself.
        if part or kind_of(failure) == NEEDS_FIX:
            timeout = min(timeout, run.policy.timing.settle)
        deadline = min(starts) + timeout
        return workflow.now() + asked_pause(failure) >= deadline and self._patch.is_on()

    def has_settling_timed_out(self) -> bool:
        """Whether a cancelled run must stop waiting for an unanswered create to show up."""
        if self.cancelled_at is None:
            return False
        return workflow.now() >= self.cancelled_at + _TIMEOUT_WHILE_OPEN and self._patch.is_on()

    @contextmanager
    def interruptible(
        self, activity: workflow.ActivityHandle[Any], grace: timedelta
    ) -> Iterator[None]:
        """Have the activity interrupted if it outlasts a cancellation by `grace`."""
        self._running[activity] = grace
        try:
            yield
        finally:
            del self._running[activity]

    def cancel(self) -> None:
        """Start the time that a cancelled run has left."""
        self.cancelled_at = workflow.now()
        if (self._running or self.give_up_at) and self._patch.is_on():
            self.is_interrupted = True
            self._interruptions = [
                asyncio.create_task(_interrupt(*each)) for each in self._running.items()
            ]


async def _interrupt(activity: workflow.ActivityHandle[Any], grace: timedelta) -> None:
    with suppress(TimeoutError):
        await workflow.wait_condition(
            activity.done, timeout=grace, timeout_summary="for an activity to finish"
        )
    activity.cancel()
