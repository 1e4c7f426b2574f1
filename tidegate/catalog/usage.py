"""How much a table is read, as far as DataHub's usage statistics show."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from tidegate.core.urns import column_name, short_name, user_urn
from tidegate.core.value import Value
from tidegate.core.wording import day, listed, some_of

DAY = timedelta(days=1)
# A calendar unit counts as its shortest instance, so that no bucket claims a day it did not see.
_UNITS = {
    "SECOND": timedelta(seconds=1),
    "MINUTE": timedelta(minutes=1),
    "HOUR": timedelta(hours=1),
    "DAY": DAY,
    "WEEK": 7 * DAY,
    "MONTH": 28 * DAY,
    "QUARTER": 90 * DAY,
    "YEAR": 365 * DAY,
}
_MOST_NAMED = 3


class ColumnReads(Value):
    """What DataHub's usage statistics say of some columns over a period."""

    verdict: Literal["idle", "read", "unknown"]
    detail: str


class Bucket(Value):
    """What one ingestion counted over one stretch of time. None is a count it did not make."""

    start: datetime
    end: datetime
    queries: int | None = None
    user_count: int | None = None
    users: dict[str, int] | None = None
    """Queries by user URN."""
    columns: dict[str, int] | None = None
    """Queries by column name, case-folded."""


class Usage(Value):
    """The sum over the days that have statistics. Nothing is known about the other days."""

    urn: str
    """The sibling that holds the statistics."""
    since: datetime
    until: datetime
    """The start of the first bucket and the end of the last."""
    days: float
    """How much of that time the buckets cover."""
    queries: int
    users: tuple[str, ...] = ()
    columns: dict[str, int] | None = None
    """Queries by column name, case-folded. None where the source does not count by column."""


def bucket_of(point: Mapping[str, Any]) -> Bucket:
    """Convert one `datasetUsageStatistics` value."""
    start = datetime.fromtimestamp(point["timestampMillis"] / 1000, UTC)
    size = point.get("eventGranularity") or {}
    users: Counter[str] = Counter()
    for entry in point.get("userCounts") or ():
        users[entry["user"]] += entry["count"]
    columns: Counter[str] = Counter()
    for entry in point.get("fieldCounts") or ():
        columns[column_name(entry["fieldPath"]).casefold()] += entry["count"]
    return Bucket(
        start=start,
        end=start + _UNITS.get(size.get("unit", ""), DAY) * max(size.get("multiple", 1), 1),
        queries=point.get("totalSqlQueries"),
        user_count=point.get("uniqueUserCount"),
        users=dict(users) or None,
        columns=dict(columns) or None,
    )


def summarise(urn: str, buckets: Iterable[Bucket]) -> Usage | None:
    """Add up the buckets, or return None if none counts anything. Overlaps count once."""
    counted: list[Bucket] = []
    telling = (bucket for bucket in buckets if queries_in(bucket) is not None)
    # Of those that start together, the longest counts, and then the busiest.
    for bucket in sorted(telling, key=lambda b: (b.start, b.start - b.end, -(queries_in(b) or 0))):
        if not counted or bucket.start >= counted[-1].end:
            counted.append(bucket)
    if not counted:
        return None
    columns = sum((Counter(bucket.columns or {}) for bucket in counted), Counter[str]())
    queries = sum(queries_in(bucket) or 0 for bucket in counted)
    return Usage(
        urn=urn,
        since=counted[0].start,
        until=counted[-1].end,
        days=sum((bucket.end - bucket.start for bucket in counted), timedelta()) / DAY,
        queries=queries,
        users=tuple(sorted({user for bucket in counted for user in _active(bucket)})),
        columns=dict(sorted(columns.items())) if columns or not queries else None,
    )


def queries_in(bucket: Bucket) -> int | None:
    """Return the most queries that any of the bucket's counts shows; a source may omit some."""
    counts = [*(bucket.columns or {}).values()] if bucket.queries in (None, 0) else []
    if bucket.users:
        counts.append(sum(bucket.users.values()))
    counts += (count for count in (bucket.queries, bucket.user_count or None) if count is not None)
    return max(counts, default=None)


def assess_reads(
    buckets: Iterable[Bucket],
    columns: Sequence[str],
    *,
    since: datetime,
    until: datetime,
    ignoring: Sequence[str],
) -> ColumnReads:
    """Say whether anybody outside `ignoring` read these columns in the period.

    A bucket that the period only touches counts whole, since it does not say when.
    """
    seen = [bucket for bucket in buckets if bucket.end > since and bucket.start <= until]
    seen.sort(key=lambda bucket: bucket.start)
    ignored = {user_urn(user).casefold() for user in ignoring}
    latest = {_finding(bucket, columns, ignored): bucket for bucket in seen}
    names = " or ".join(columns)
    if bucket := latest.get("read"):
        read = listed([column for column in columns if _reads(bucket, column)])
        others = sorted(short_name(u) for u in _active(bucket) if u.casefold() not in ignored)
        return ColumnReads(
            verdict="read",
            detail=f"DataHub shows reads of {read} on {day(bucket.start)}, "
            f"when {some_of(others, _MOST_NAMED) or 'somebody'} queried the table.",
        )
    if not seen:
        why = f"has no usage statistics for the table since {day(since)}"
    elif bucket := latest.get("uncounted"):
        why = f"does not count the reads of {day(bucket.start)} by column"
    elif bucket := latest.get("unattributed"):
        why = f"does not show who read {names} on {day(bucket.start)}"
    elif gap := _first_gap(seen, since, until):
        why = f"has a gap in the table's usage statistics on {day(gap)}"
    else:
        last = min(until, max(bucket.end for bucket in seen) - timedelta.resolution)
        ours = any(_reads(bucket, column) for bucket in seen for column in columns)
        return ColumnReads(
            verdict="idle",
            detail=f"DataHub shows no read of {names} from {day(since)} to {day(last)}"
            f"{', except by service accounts' if ours else ''}.",
        )
    return ColumnReads(verdict="unknown", detail=f"DataHub {why}.")


def _first_gap(buckets: Iterable[Bucket], since: datetime, until: datetime) -> datetime | None:
    """Return the first moment that no bucket covers, if any. Today's may be still to come."""
    covered = since
    for bucket in sorted(buckets, key=lambda bucket: bucket.start):
        if bucket.start <= covered:
            covered = max(covered, bucket.end)
    today = until.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return None if covered > since and covered >= today else covered


def _finding(
    bucket: Bucket, columns: Sequence[str], ignored: set[str]
) -> Literal["idle", "read", "uncounted", "unattributed"]:
    """Classify one bucket. Users and columns are counted apart, so who read what is deduced."""
    queries = queries_in(bucket)
    if queries == 0:
        return "idle"
    if bucket.columns is None:
        return "uncounted"
    reads = max((_reads(bucket, column) for column in columns), default=0)
    if not reads:
        return "idle"
    users = _active(bucket)
    ours = [count for user, count in users.items() if user.casefold() in ignored]
    if len(ours) == max(len(users), bucket.user_count or 0) and sum(ours) == queries:
        return "idle"
    somebody_else = len(users) > len(ours) or not ignored
    return "read" if somebody_else and reads > sum(ours) else "unattributed"


def _reads(bucket: Bucket, column: str) -> int:
    """Count a column's reads, including those of its fields and of the struct that holds it."""
    wanted = f"{column.casefold()}."
    counts = (
        count
        for name, count in (bucket.columns or {}).items()
        if wanted.startswith(f"{name}.") or name.startswith(wanted)
    )
    return max(counts, default=0)


def _active(bucket: Bucket) -> dict[str, int]:
    return {user: count for user, count in (bucket.users or {}).items() if count}
