"""On which days a table with no usage statistics was idle, and not merely unwatched.

Snowflake and BigQuery write no bucket for an idle day. Usage of other tables in the same database
shows that the ingestion ran, and it counts the reads of every table whose schema it ingests.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from heapq import nlargest
from typing import NamedTuple

from tidegate.catalog.usage import DAY, Bucket, queries_in
from tidegate.core.table_name import TableName
from tidegate.core.urns import parse_dataset, short_name
from tidegate.core.wording import day

_NEVER = datetime.min.replace(tzinfo=UTC)
# Where usage comes from a log of all queries: how many parts of a name follow the database.
_BELOW_DATABASE = {
    **dict.fromkeys(("bigquery", "databricks", "dremio", "duckdb", "mssql"), 2),
    **dict.fromkeys(("postgres", "redshift", "snowflake", "trino"), 2),
    **dict.fromkeys(("clickhouse", "hana", "mariadb", "mysql", "oracle", "teradata"), 1),
}
# Such as events_2026_01, events_p20260101, events_y2026m01 and events_default.
_PARTITION = re.compile(r"(?P<parent>.+?)_(default|[py]?\d[\d_a-z]*)")


class Span(NamedTuple):
    """A stretch of time, which does not include `until`."""

    since: datetime
    until: datetime


class Database(NamedTuple):
    """The tables that one usage ingestion is taken to watch."""

    platform: str
    env: str
    name: str
    """With the platform instance, if there is one."""


class Place(NamedTuple):
    """Where a table is."""

    database: Database
    schema: str


class Observed(NamedTuple):
    """The whole days on which a read of one table would have been counted."""

    spans: tuple[Span, ...] = ()
    doubt: str = ""
    """A sentence on why there are none, or why they end before the database's do."""
    has_hidden_reader: bool = False
    """Not even its own buckets may count all its reads."""
    may_pause: bool = False
    """The connector writes nothing for an idle day, so a day without usage need be no outage."""


@dataclass
class DatabaseUsage:
    """When the tables of one database have usage statistics."""

    days: set[datetime] = field(default_factory=set)
    first_days: dict[str, datetime] = field(default_factory=dict)
    """By schema."""
    days_with_zeros: set[datetime] = field(default_factory=set)

    def add(self, schema: str, buckets: Iterable[Bucket]) -> None:
        """Take note of one table's buckets."""
        for bucket in buckets:
            if (queries := queries_in(bucket)) is not None:
                start = start_of_day(bucket.start)
                self.days.add(start)
                self.first_days[schema] = min(start, self.first_days.get(schema, start))
                if not queries:
                    self.days_with_zeros.add(start)


def place_of(urn: str) -> Place | None:
    """Return the table's database and schema, or None where no query log could cover it."""
    dataset = parse_dataset(urn)
    if not (dataset and (below := _BELOW_DATABASE.get(dataset.platform))):
        return None
    parts = TableName.parse(dataset.name)
    if len(parts) <= below:
        return None
    database = Database(dataset.platform, dataset.env, ".".join(parts[:-below]))
    return Place(database, ".".join(parts[:-1]))


def doubt_about(
    place: Place, usage: DatabaseUsage, *, has_buckets: bool, is_covered: bool = False
) -> str:
    """Say why the database's usage proves nothing about a table in this place, if so.

    A table `is_covered` if something other than its schema's usage shows that the ingestion has it.
    """
    if not usage.days:
        return f"No table in the database {place.database.name} has any."
    if place.schema not in usage.first_days and not is_covered:
        return f"No table in the schema {place.schema} has any, so the ingestion may leave it out."
    if not has_buckets and max(usage.days) - DAY <= max(usage.days_with_zeros, default=_NEVER):
        return "The ingestion writes them for other idle tables, so it may leave this one out."
    return ""


def observed_in(
    place: Place,
    usage: DatabaseUsage,
    last_seen: datetime | None,
    covered_since: datetime | None = None,
) -> Observed:
    """Return the database's days that also hold for a table about which there is no doubt.

    `last_seen` is when the ingestion last showed that it covers the table. Its schema may be new to
    the ingestion, so the days begin with the schema's first usage, with the first day that an
    earlier scan found covered, or else with the two days that the latest ingestion read.
    """
    if last_seen is None:
        return Observed(
            doubt=f"DataHub has no schema of it from {place.database.platform}, "
            "so the ingestion may leave it out."
        )
    signs = filter(None, (usage.first_days.get(place.schema), covered_since))
    # DataHub may be part of the way through deleting the oldest day.
    first = max(min(usage.days) + DAY, min(signs, default=min(nlargest(2, usage.days))))
    spans = joined(Span(each, each + DAY) for each in usage.days if first <= each <= last_seen)
    is_behind = last_seen < max(usage.days)
    doubt = f"The ingestion last saw it on {day(last_seen)}." if is_behind else ""
    return Observed(spans, doubt, may_pause=not usage.days_with_zeros)


def names_in(sql: str) -> set[str]:
    """Return the words of a view's definition, among which are the tables that it reads."""
    return set(re.findall(r"[\w$]+", sql.casefold()))


def hidden_reader(urn: str, untraced_views: Mapping[str, set[str]]) -> str:
    """Say which view may read the table unseen, given the words of the views without lineage."""
    name = names_in(TableName.parse(short_name(urn))[-1])
    for view, words in untraced_views.items():
        if view != urn and name <= words:
            return (
                f"The view {short_name(view)} names it and has no lineage, "
                "and a read of a view is counted for the view alone."
            )
    return ""


def likely_partitions(urns: Iterable[str]) -> dict[str, str]:
    """Say of each PostgreSQL table that is named like a partition why its reads may be unseen.

    The connector lists partitions as plain tables. One alone is more likely a copy.
    """
    names = {short_name(urn): urn for urn in urns}
    parents = {
        urn: match["parent"]
        for name, urn in names.items()
        if (match := _PARTITION.fullmatch(name)) and match["parent"] in names
    }
    parts = Counter(parents.values())
    return {
        urn: f"It may be a partition of {parent}, whose reads are counted for that table alone."
        for urn, parent in parents.items()
        if parts[parent] > 1
    }


def with_idle_days(buckets: Sequence[Bucket], observed: Observed) -> list[Bucket]:
    """Add an empty bucket for each stretch of the observed days that has none. Oldest first."""
    counted, idle = spans_of(buckets), []
    for since, until in observed.spans:
        for taken in (*(each for each in counted if each.since < until), Span(until, until)):
            if since < taken.since:
                idle.append(Bucket(start=since, end=taken.since, queries=0))
            since = max(since, taken.until)
    return sorted([*buckets, *idle], key=lambda bucket: bucket.start)


def spans_of(buckets: Iterable[Bucket]) -> tuple[Span, ...]:
    """Return the time covered by the buckets that count anything."""
    return joined(Span(each.start, each.end) for each in buckets if queries_in(each) is not None)


def joined(spans: Iterable[Span]) -> tuple[Span, ...]:
    """Join the spans that touch or overlap, and drop the empty ones. Oldest first."""
    whole: list[Span] = []
    for span in sorted(spans):
        if whole and span.since <= whole[-1].until:
            whole[-1] = Span(whole[-1].since, max(whole[-1].until, span.until))
        elif span.since < span.until:
            whole.append(span)
    return tuple(whole)


def start_of_day(moment: datetime) -> datetime:
    """The last midnight in UTC."""
    return moment.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
