"""The exceptions that take a run out of the step that it is in."""

from datetime import datetime, timedelta


class Stopped(Exception):
    """The run was rejected or cancelled, or has expired: go to its end."""


class Restart(Exception):
    """The run is to be retried, or the store has lost its data: replan, and start from the top."""


class HistoryFull(Exception):
    """Time to continue as new. Everything is saved, and no message is waiting."""

    def __init__(self, poll_interval: timedelta) -> None:
        self.poll_interval = poll_interval


class Abandoned(Exception):
    """One call was given up: its part stays unusable, or the run must end without it."""

    def __init__(
        self, why: str, pause: timedelta = timedelta(0), since: datetime | None = None
    ) -> None:
        super().__init__(why)
        self.pause = pause
        """How long to leave the service alone."""
        self.since = since
        """When the call began to fail."""


class GaveUp(Exception):
    """A service stayed unusable for so long that the run cannot even end properly."""
