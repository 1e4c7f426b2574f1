"""Decides which drifts make a burst, and how long they wait for the rest of it."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from tidegate.catalog.model import Dataset
from tidegate.config.processes import WatchSettings
from tidegate.runs.triggers import PendingTrigger

_MOST_QUIET_PERIODS = 4
"""A catalog that never goes quiet must not keep its repairs waiting."""


def held_until(
    ready: Sequence[PendingTrigger],
    pending: Iterable[PendingTrigger],
    watch: WatchSettings,
    now: datetime,
) -> datetime | None:
    """Until when the `ready` triggers wait for other schemas to settle. None is not at all."""
    settling = [each.due_at for each in pending if each.due_at > now]
    if not (ready and settling) or watch.max_tables == 1 or len(ready) >= watch.max_tables:
        return None
    limit = min(each.due_at for each in ready) + watch.quiet * _MOST_QUIET_PERIODS
    return min(max(settling), limit) if now < limit else None


def bursts_of(datasets: Iterable[Dataset], most: int) -> list[list[Dataset]]:
    """Group tables by platform and environment, with at most `most`, and no name twice, in each."""
    groups: list[list[Dataset]] = []
    for dataset in sorted(datasets, key=lambda each: each.urn):
        fitting = (each for each in groups if len(each) < most and _fits(dataset, each))
        if group := next(fitting, None):
            group.append(dataset)
        else:
            groups.append([dataset])
    return sorted(groups, key=len, reverse=True)


def _fits(dataset: Dataset, group: Sequence[Dataset]) -> bool:
    is_namesake = any(each.table.casefold() == dataset.table.casefold() for each in group)
    return _warehouse(dataset) == _warehouse(group[0]) and not is_namesake


def _warehouse(dataset: Dataset) -> tuple[str, str]:
    return dataset.platform, dataset.urn.rpartition(",")[2]
