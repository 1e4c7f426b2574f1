"""Time limits and retries for every activity, decided in one place."""

from dataclasses import dataclass
from datetime import timedelta

from temporalio.common import RetryPolicy

from activities.failures import NEEDS_FIX
from tidegate.model.runs import Timing

HEARTBEAT = timedelta(seconds=20)
_LONGEST_PAUSE = timedelta(minutes=2)


@dataclass(frozen=True)
class Profile:
    start_to_close: timedelta
    attempts: int
    """How often to try before the run says that it is in trouble."""

    def at_first(self, timing: Timing) -> RetryPolicy:
        return RetryPolicy(
            initial_interval=min(timing.poll, timedelta(seconds=1)),
            maximum_attempts=self.attempts,
            non_retryable_error_types=[NEEDS_FIX],
        )

    def until_fixed(self, timing: Timing) -> RetryPolicy:
        """Retries add nothing to the history, however long the fix takes."""
        longest = min(timing.poll_max, _LONGEST_PAUSE)
        return RetryPolicy(initial_interval=min(timing.poll, longest), maximum_interval=longest)


CALL = Profile(start_to_close=timedelta(minutes=15), attempts=4)
LONG = Profile(start_to_close=timedelta(hours=12), attempts=3)
"""Walks and analyses. Their own limits end them, and heartbeats reveal a dead worker."""
CREATE = Profile(start_to_close=timedelta(minutes=1), attempts=1)
"""Creates that the service would happily do twice."""
