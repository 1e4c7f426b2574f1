"""What a table's usage statistics prove about the table as a whole."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from tidegate.catalog.usage import DAY, Bucket, queries_in
from tidegate.config.finops import FinOpsSettings
from tidegate.core.urns import short_name, user_urn
from tidegate.core.wording import count, listed
from tidegate.finops.model import ObservedPeriod, UsageVerdict

_MOST_NAMED = 3


@dataclass(frozen=True, slots=True)
class Activity:
    """All that is kept of a table's buckets, which are too many to hold for a whole catalog."""

    verdict: UsageVerdict
    reason: str
    readers: tuple[str, ...] = ()
    """The latest first."""
    observed: ObservedPeriod | None = None
    first_counted: datetime | None = None
    first_active: datetime | None = None
    """The earliest query or write. Idle days can be filled in for a table that did not exist."""


def activity_of(
    by_sibling: Sequence[Sequence[Bucket]],
    policy: FinOpsSettings,
    service_accounts: Iterable[str],
    now: datetime,
) -> Activity:
    """A read on any sibling counts. Only the first sibling with statistics can prove idleness."""
    ignored = {user_urn(account).casefold() for account in service_accounts}
    counted = [[b for b in buckets if queries_in(b) is not None] for buckets in by_sibling]
    own = sorted(next(filter(None, counted), []), key=lambda bucket: bucket.start)
    if not own:
        return Activity("unknown", "DataHub has no usage statistics for it.")
    busy = [bucket for buckets in counted for bucket in buckets if queries_in(bucket)]
    busy.sort(key=lambda bucket: bucket.start, reverse=True)
    observed = _newest_stretch(own, now)
    readers = tuple(dict.fromkeys(user for bucket in busy for user in _people(bucket, ignored)))
    verdict, reason = _reads(busy, readers, ignored) or _coverage(own, busy, observed, policy, now)
    return Activity(
        verdict, reason, readers, observed, own[0].start, busy[-1].start if busy else None
    )


def day(moment: datetime) -> str:
    return moment.astimezone(UTC).date().isoformat()


def end_of_day(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0) + DAY


def _reads(
    busy: Sequence[Bucket], readers: Sequence[str], ignored: Collection[str]
) -> tuple[UsageVerdict, str] | None:
    for bucket in busy:
        if _people(bucket, ignored) or not any((bucket.users or {}).values()):
            names = [short_name(user) for user in readers[:_MOST_NAMED]]
            if len(readers) > _MOST_NAMED:
                names.append(f"{len(readers) - _MOST_NAMED} more")
            who = f"by {listed(names)}" if names else "by users whom DataHub does not name"
            return "in_use", f"It was read {who}, last on {day(bucket.start)}."
    for bucket in busy:
        ours = [queries for queries in (bucket.users or {}).values() if queries]
        if sum(ours) != queries_in(bucket) or len(ours) < (bucket.user_count or 0):
            return "unknown", (
                f"Service accounts explain only some of the queries of {day(bucket.start)}, "
                "and DataHub does not say who ran the others."
            )
    return None


def _coverage(
    buckets: Sequence[Bucket],
    busy: Sequence[Bucket],
    observed: ObservedPeriod,
    policy: FinOpsSettings,
    now: datetime,
) -> tuple[UsageVerdict, str]:
    days, last = count(observed.days, "day"), day(observed.until - DAY / 86_400)
    has_older = buckets[0].start < observed.since
    if now - observed.until > policy.stale_after:
        return "unknown", f"Its usage statistics end on {last}, and say nothing about today."
    if observed.until - observed.since < policy.window:
        cause = "have a gap before" if has_older else "begin on"
        return "unknown", (
            f"Its usage statistics {cause} {day(observed.since)}: only {days} observed, "
            f"of the {policy.window.days} needed."
        )
    who = "Only service accounts queried" if busy else "Nobody read"
    older = f" The patchy statistics back to {day(buckets[0].start)} agree." if has_older else ""
    return "candidate", f"{who} it in the {days} observed, {day(observed.since)} to {last}.{older}"


def _people(bucket: Bucket, ignored: Collection[str]) -> list[str]:
    users = (bucket.users or {}).items()
    return sorted(user for user, queries in users if queries and user.casefold() not in ignored)


def _newest_stretch(oldest_first: Sequence[Bucket], now: datetime) -> ObservedPeriod:
    since = until = oldest_first[0].start
    for bucket in oldest_first:
        if bucket.start > until:
            since = bucket.start
        until = max(until, bucket.end)
    # A weekly or monthly bucket has not seen the days that are still to come.
    return ObservedPeriod(since=since, until=min(until, end_of_day(now)))
