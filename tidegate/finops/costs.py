"""What a table costs each month: to store, and for dbt to build."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from tidegate.config.policies import FinOpsSettings
from tidegate.core.wording import count, day
from tidegate.finops.table_graph import Table

MONTH = timedelta(days=30)
_TERABYTE = 10**12
_HOUR = timedelta(hours=1)
# Builds on fewer days than these show no schedule.
_DAYS_OF_A_SCHEDULE = 3
# A model is no longer built once it has missed so many builds, for at least so long.
_MISSED_BUILDS, _LEAST_PAUSE = 3, timedelta(days=7)


@dataclass(frozen=True, slots=True)
class Builds:
    """The runs of a dbt model that DataHub shows."""

    first: datetime
    last: datetime
    recent: int
    """How many were in the last month."""
    monthly_hours: float | None
    """None if DataHub has no duration."""


class Cost(NamedTuple):
    """The parts of a monthly cost. None is a part that is not known."""

    storage: float | None
    compute: float | None

    @property
    def total(self) -> float | None:
        return total_of(self)


def total_of(costs: Iterable[float | None]) -> float | None:
    """Add up the costs that are known, if any is."""
    known = [cost for cost in costs if cost is not None]
    return sum(known) if known else None


def summarize_builds(
    starts: Sequence[datetime], durations: Sequence[timedelta], now: datetime
) -> Builds | None:
    """Estimate a month's hours from when each build began, and how long some recent ones took."""
    if not starts:
        return None
    starts = sorted(starts)
    recent = [start for start in starts if start > now - MONTH]
    monthly = _monthly_builds(starts, recent, now)
    hours: float | None = None if monthly else 0
    if durations:
        hours = monthly * fmean(each / _HOUR for each in durations)
    return Builds(starts[0], starts[-1], len(recent), hours)


def cost_of(table: Table, size: int | None, builds: Builds | None, policy: FinOpsSettings) -> Cost:
    """Price a table's size and its builds."""
    platform = table.dataset.platform.lower()
    price, hourly = policy.prices.get(platform), policy.compute_prices.get(platform)
    hours = builds.monthly_hours if builds else None
    return Cost(
        storage=None if size is None or price is None else size * price / _TERABYTE,
        compute=None if hours is None or hourly is None else hours * hourly,
    )


def explain(table: Table, size: int | None, builds: Builds | None, cost: Cost) -> Iterator[str]:
    """Say why a part of the cost is unknown, and what the cost of building rests on."""
    platform = table.dataset.platform
    if size is None and table.traits.is_view:
        yield "It is a view, with no size of its own."
    elif size is None:
        yield "Its size is unknown: DataHub shows no profile that gives the whole table's."
    elif cost.storage is None:
        yield f"The cost of storing it is unknown: finops.prices has no price for {platform}."
    if not table.producer:
        return
    if builds is None or builds.monthly_hours is None:
        yield "The cost of building it is unknown: DataHub has no dbt run results for it."
    elif not builds.monthly_hours:
        yield f"DataHub shows no build of it since {day(builds.last)}."
    else:
        yield (
            f"dbt builds it for about {builds.monthly_hours:,.1f} hours a month, going by the "
            f"{count(builds.recent, 'run')} that DataHub has of the last {MONTH.days} days."
        )
        if cost.compute is None:
            yield f"That cost is unknown: finops.compute_prices has no price for {platform}."


def _shows_a_schedule(starts: Sequence[datetime]) -> bool:
    return len({start.date() for start in starts}) >= _DAYS_OF_A_SCHEDULE


def _monthly_builds(starts: Sequence[datetime], recent: Sequence[datetime], now: datetime) -> float:
    if not (schedule := next(filter(_shows_a_schedule, (recent, starts)), None)):
        return len(recent)
    longest_pause = max(later - earlier for earlier, later in pairwise(schedule))
    if now - schedule[-1] > max(_MISSED_BUILDS * longest_pause, _LEAST_PAUSE):
        return 0
    if len(starts) > len(recent):
        return len(recent)
    # DataHub has less than a month of them: the ingestion is new, or older runs were deleted.
    return (len(recent) - 1) * (MONTH / (recent[-1] - recent[0]))
