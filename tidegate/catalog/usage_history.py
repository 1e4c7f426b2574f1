"""What is worth keeping of a table's usage statistics, which DataHub deletes after a month.

Only the last day of each reader is kept, and observed days as spans, so a history stays small.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Self

from tidegate.catalog.observed import Span, joined, spans_of, start_of_day
from tidegate.catalog.usage import DAY, Bucket, active_users, queries_in
from tidegate.core.value import Value


class UsageHistory(Value):
    """When one table was watched, and who read it last. No read is ever taken back."""

    counted: tuple[Span, ...] = ()
    """The time that its own buckets cover."""
    inferred: tuple[Span, ...] = ()
    """The days that the rest of its database shows to have been watched."""
    last_reads: dict[str, datetime] = {}
    """By user URN, service accounts included, since the list of those may change."""
    last_unnamed: datetime | None = None
    """The last bucket with queries and no user."""
    last_partly_named: datetime | None = None
    """The last bucket whose users do not account for all its queries."""
    first_counted: datetime | None = None
    first_active: datetime | None = None
    """The earliest sign that it existed. Idle days can be filled in for a table that did not."""

    @classmethod
    def of(cls, by_sibling: Sequence[Sequence[Bucket]]) -> Self:
        """Sum up buckets. Any sibling's reads count; only the first with any proves idleness."""
        counted = next(filter(None, map(spans_of, by_sibling)), ())
        busy = [bucket for buckets in by_sibling for bucket in buckets if queries_in(bucket)]
        last_reads: dict[str, datetime] = {}
        unnamed = partly_named = None
        for bucket in sorted(busy, key=lambda bucket: bucket.start):
            users = active_users(bucket)
            last_reads |= dict.fromkeys(users, bucket.start)
            if not users:
                unnamed = bucket.start
            elif sum(users.values()) != queries_in(bucket) or len(users) < (bucket.user_count or 0):
                partly_named = bucket.start
        return cls(
            counted=counted,
            last_reads=last_reads,
            last_unnamed=unnamed,
            last_partly_named=partly_named,
            first_counted=counted[0].since if counted else None,
            first_active=min((bucket.start for bucket in busy), default=None),
        )

    @property
    def observed(self) -> tuple[Span, ...]:
        """All the time in which a read would have been counted."""
        return joined((*self.counted, *self.inferred))

    def plus(self, other: "UsageHistory") -> Self:
        """Add another history of the same table. Adding one twice changes nothing."""
        reads = sorted([*self.last_reads.items(), *other.last_reads.items()], key=lambda e: e[1])
        return self.replace(
            counted=joined((*self.counted, *other.counted)),
            inferred=joined((*self.inferred, *other.inferred)),
            last_reads=dict(reads),
            last_unnamed=_latest(self.last_unnamed, other.last_unnamed),
            last_partly_named=_latest(self.last_partly_named, other.last_partly_named),
            first_counted=earliest(self.first_counted, other.first_counted),
            first_active=earliest(self.first_active, other.first_active),
        )

    def reads_only(self) -> Self:
        """What a sibling's history says of the table."""
        return self.replace(counted=(), inferred=(), first_counted=None)

    def since(self, moment: datetime) -> Self:
        """Forget the reads and the observed time before this moment's day."""
        start = start_of_day(moment)

        def kept(at: datetime | None) -> datetime | None:
            return at if at and at >= start else None

        return self.replace(
            counted=_from(start, self.counted),
            inferred=_from(start, self.inferred),
            last_reads={user: at for user, at in self.last_reads.items() if kept(at)},
            last_unnamed=kept(self.last_unnamed),
            last_partly_named=kept(self.last_partly_named),
        )

    def settled(self) -> Self:
        """Leave out the newest observed day: its ingestion may have seen only a part of it."""
        if not (observed := self.observed):
            return self
        end = observed[-1].until - DAY
        counted, inferred = (
            joined(Span(since, min(until, end)) for since, until in spans)
            for spans in (self.counted, self.inferred)
        )
        return self.replace(counted=counted, inferred=inferred)


def earliest(*moments: datetime | None) -> datetime | None:
    """The first of the moments that are known."""
    return min(filter(None, moments), default=None)


def _latest(*moments: datetime | None) -> datetime | None:
    return max(filter(None, moments), default=None)


def _from(start: datetime, spans: Iterable[Span]) -> tuple[Span, ...]:
    return joined(Span(max(since, start), until) for since, until in spans)
