"""The limits that the configuration sets a run: where it may write, and how often it retries."""

from collections.abc import Sequence
from datetime import timedelta
from fnmatch import fnmatchcase

from tidegate.catalog.model import Dataset
from tidegate.config.settings import Timing

MOST_RETRIES = 500
_SOONEST = timedelta(seconds=5)


def may_write(dataset: Dataset, allowlist: Sequence[str]) -> bool:
    """Whether the dataset, or any of its siblings, matches the write allow-list."""
    return any(
        urn == pattern or fnmatchcase(urn, pattern) for urn in dataset.urns for pattern in allowlist
    )


def retry_interval(held_for: timedelta, timing: Timing, faults: int = 1) -> timedelta:
    """How long a run that is held up waits before it tries again.

    Each try adds to the history, so they thin out until a run's whole life has few enough. The
    `faults` that hold a run up at the same time share them.
    """
    rarest = max(timing.expire, timing.give_up) * faults / MOST_RETRIES
    return max(min(timing.poll, _SOONEST), min(held_for / 4, rarest))
