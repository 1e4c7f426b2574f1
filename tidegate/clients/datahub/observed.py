"""Finds out on which days the usage ingestion watched a table, from the rest of its database."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from tidegate.catalog.observed import (
    Database,
    DatabaseUsage,
    Observed,
    Place,
    doubt_about,
    hidden_reader,
    likely_partitions,
    names_in,
    observed_in,
    place_of,
)
from tidegate.catalog.usage import Bucket, bucket_of, queries_in
from tidegate.clients.datahub.client import DataHubClient
from tidegate.clients.datahub.usage import read_buckets
from tidegate.core.batches import chunks
from tidegate.core.errors import Refused, SetupError

_USAGE = "datasetUsageStatistics"
_REGIONS_WITH_USAGE = ("us", "eu")
_MOST_LISTED = 20_000
_VIEWS_AT_ONCE = 200
# Of so many tables the newest bucket is read, in batches. Of the busiest, all buckets are.
_MOST_SAMPLED = 1000
_READ_PER_DATABASE, _READ_PER_SCHEMA = 12, 2


async def observed_days(
    client: DataHubClient, urn: str, buckets: Sequence[Bucket], *, since: datetime, until: datetime
) -> Observed:
    """Return the days of the period on which a read of this table would have been counted.

    `buckets` are the table's own. The requests are bounded, however large the catalog is.
    """
    survey = UsageSurvey(client, since=since, until=until)
    survey.note(urn, buckets)
    return await survey.observed(urn)


class UsageSurvey:
    """Collects when each database has usage: from tables read anyway, and a sample of the rest."""

    def __init__(
        self,
        client: DataHubClient,
        *,
        since: datetime,
        until: datetime,
        catalog: Iterable[str] | None = None,
    ) -> None:
        """`catalog` is every dataset's URN, if the caller has listed them."""
        self._client, self._since, self._until = client, since, until
        self._usage: dict[Database, DatabaseUsage] = defaultdict(DatabaseUsage)
        self._counted_until: dict[str, datetime | None] = {}
        self._is_listed = catalog is not None
        self._tables = _by_place(catalog or ())
        self._sampled: set[Database | Place] = set()
        self._untraced_views: dict[Database, dict[str, set[str]]] = defaultdict(dict)
        self._partitions: dict[str, str] = {}
        self._refusals: dict[Database, str] = {}
        self._usage_senders: dict[Database, set[str]] = {}
        self._sampling = asyncio.Lock()

    def note(self, urn: str, buckets: Sequence[Bucket]) -> None:
        """Take note of a table's buckets. Note all that were read before asking about any."""
        if place := place_of(urn):
            self._usage[place.database].add(place.schema, buckets)
            counted = (each.start for each in buckets if queries_in(each) is not None)
            self._counted_until[urn] = max(counted, default=None)

    async def observed(self, urn: str, covered_since: datetime | None = None) -> Observed:
        """Return the days on which a read of a noted table would have been counted.

        `covered_since` is the first such day that an earlier scan found.
        """
        if not (place := place_of(urn)):
            return Observed()
        async with self._sampling:
            try:
                if place.database not in self._refusals:
                    await self._sample_around(urn, place)
            except (Refused, SetupError) as error:
                self._refusals[place.database] = str(error)
        if refusal := self._refusals.get(place.database):
            return Observed(doubt=f"The rest of its database could not be read: {refusal}")
        usage, last_seen = self._usage[place.database], self._counted_until[urn]
        views = self._untraced_views[place.database]
        if doubt := self._partitions.get(urn) or hidden_reader(urn, views):
            return Observed(doubt=doubt, has_hidden_reader=True)
        is_covered = covered_since is not None or await self._comes_with_usage(urn, place)
        if doubt := doubt_about(place, usage, has_buckets=bool(last_seen), is_covered=is_covered):
            return Observed(doubt=doubt)
        if last_seen is None or last_seen < max(usage.days):
            # dbt and lineage also write to a warehouse's dataset, but never its schema.
            ingested = await self._client.last_observed(urn, "schemaMetadata", 0)
            last_seen = max(filter(None, (last_seen, ingested)), default=None)
        return observed_in(place, usage, last_seen, covered_since)

    async def _comes_with_usage(self, urn: str, place: Place) -> bool:
        """Whether the schema has no usage, and nothing suggests that the ingestion skips it."""
        database = place.database
        if place.schema in self._usage[database].first_days:
            return False
        if database.platform == "bigquery" and await self._is_in_another_region(urn):
            return False
        if database not in self._usage_senders:
            tables = (each for schema in self._tables[database].values() for each in schema)
            read = [(at, each) for each in tables if (at := self._counted_until.get(each))]
            found = await self._client.senders(max(read)[1], _USAGE) if read else set()
            self._usage_senders[database] = found
        senders = self._usage_senders[database]
        own = await self._client.senders(urn, "schemaMetadata") if senders else set()
        return not own or not own.isdisjoint(senders)

    async def _is_in_another_region(self, urn: str) -> bool:
        """BigQuery's connector lists the tables of every region, but reads the jobs of only two."""
        holder = await self._client.read(urn, "container")
        about = holder and await self._client.read(holder.value["container"], "containerProperties")
        location = (about.value.get("customProperties") or {}).get("location") if about else None
        return location is not None and location.lower() not in _REGIONS_WITH_USAGE

    async def _sample_around(self, urn: str, place: Place) -> None:
        database = place.database
        if database not in self._sampled:
            if not self._is_listed:
                self._tables[database] = await self._list(urn, database)
            tables = [each for schema in self._tables[database].values() for each in schema]
            await self._sample(tables, _READ_PER_DATABASE)
            if self._usage[database].days:
                self._untraced_views[database] = await self._views_without_lineage(tables)
            if database.platform == "postgres":
                self._partitions |= likely_partitions(tables)
            self._sampled.add(database)
        if place not in self._sampled:
            await self._sample(self._tables[database][place.schema], _READ_PER_SCHEMA)
            self._sampled.add(place)

    async def _list(self, urn: str, database: Database) -> dict[str, list[str]]:
        found: list[str] = []
        # The search index drops stop words and very short words, so a miss proves nothing.
        for query in (max(re.findall(r"\w+", database.name), key=len, default="*"), "*"):
            listed = 0
            async for each in self._client.search("dataset", query):
                found.append(each)
                if (listed := listed + 1) >= _MOST_LISTED:
                    break
            if urn in found:
                break
        return _by_place(set(found))[database]

    async def _views_without_lineage(self, tables: Sequence[str]) -> dict[str, set[str]]:
        """The words of each one's definition. With lineage, a view is a consumer like any other."""
        untraced = {}
        for urns in chunks(sorted(tables), _VIEWS_AT_ONCE):
            found = await self._client.read_values(urns, "viewProperties")
            views = {
                urn: sql for urn in urns if (sql := found[urn]["viewProperties"].get("viewLogic"))
            }
            for urn, values in (await self._client.read_values(views, "upstreamLineage")).items():
                if not values["upstreamLineage"].get("upstreams"):
                    untraced[urn] = names_in(views[urn])
        return untraced

    async def _sample(self, tables: Iterable[str], most: int) -> None:
        unread = sorted(urn for urn in tables if urn not in self._counted_until)
        spread = unread[:: len(unread) // _MOST_SAMPLED + 1]
        found = await self._client.read_many(dict.fromkeys(spread, (_USAGE,)))
        newest = {urn: bucket_of(each[_USAGE].value) for urn, each in found.items() if each}
        ranked = sorted(newest, key=lambda urn: (newest[urn].start, queries_in(newest[urn]) or 0))
        for urn in ranked[-most:]:
            buckets = await read_buckets(self._client, urn, since=self._since, until=self._until)
            self.note(urn, buckets)


def _by_place(urns: Iterable[str]) -> dict[Database, dict[str, list[str]]]:
    tables: dict[Database, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for urn in urns:
        if place := place_of(urn):
            tables[place.database][place.schema].append(urn)
    return tables
