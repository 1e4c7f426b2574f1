"""Reads what DataHub knows of the use of some columns: statistics, and the queries themselves."""

import asyncio
from collections.abc import Sequence
from datetime import datetime, timedelta

from tidegate.catalog.column_reads import QueryRuns, ReadsJudge, first_gap
from tidegate.catalog.model import Dataset
from tidegate.catalog.observed import with_idle_days
from tidegate.catalog.usage import Bucket, ColumnReads, active_users, bucket_of, queries_in
from tidegate.clients.datahub.client import DataHubClient
from tidegate.clients.datahub.observed import observed_days
from tidegate.clients.datahub.usage import read_buckets
from tidegate.code.words import Words
from tidegate.core.batches import gather
from tidegate.core.errors import Refused, SetupError

_WORST_FIRST = ("read", "unknown", "idle")
# The database's earlier usage shows that the ingestion was running when the period began.
_LOOK_BACK = timedelta(days=30)
_MOST_LISTED = 5000
# Each query's statistics take a request.
_MOST_QUERIES = 200


async def column_reads(
    client: DataHubClient,
    dataset: Dataset,
    columns: Sequence[str],
    *,
    since: datetime,
    until: datetime,
    ignoring: Sequence[str],
) -> ColumnReads:
    """Say whether anybody read these columns in the period.

    They are idle only if each sibling that has statistics shows it.
    """

    async def assess(urn: str, buckets: list[Bucket]) -> ColumnReads:
        judge = ReadsJudge(urn, columns, ignoring)
        if first_gap(buckets, since, until):
            buckets = await _with_idle_days(client, urn, since, until)
        # Parsing SQL would hold up the event loop.
        answer = await asyncio.to_thread(judge.assess, buckets, since=since, until=until)
        busy = [each.start for each in buckets if each.end > since and queries_in(each)]
        if answer.verdict != "unknown" or not busy:
            return answer
        runs = await _query_runs(client, urn, columns, min(busy), until)
        return await asyncio.to_thread(judge.assess, buckets, runs, since=since, until=until)

    try:
        found = await gather(
            read_buckets(client, urn, since=since, until=until, statements=True)
            for urn in dataset.urns
        )
        counted = {urn: each for urn, each in zip(dataset.urns, found, strict=True) if each}
        answers = await gather(assess(*each) for each in (counted or {dataset.urn: []}).items())
    except Refused as error:
        return ColumnReads(verdict="unknown", detail=str(error))
    return min(answers, key=lambda answer: _WORST_FIRST.index(answer.verdict))


async def _with_idle_days(
    client: DataHubClient, urn: str, since: datetime, until: datetime
) -> list[Bucket]:
    since -= _LOOK_BACK
    buckets = await read_buckets(client, urn, since=since, until=until, statements=True)
    observed = await observed_days(client, urn, buckets, since=since, until=until)
    return with_idle_days(buckets, observed)


async def _query_runs(
    client: DataHubClient, urn: str, columns: Sequence[str], since: datetime, until: datetime
) -> list[QueryRuns]:
    """Read when the queries on the table ran. A view's definition is a query that never does."""
    try:
        statements = await _statements(client, urn, since)
        named = Words(part for column in columns for part in column.split("."))
        chosen = sorted(statements, key=lambda query: not named.occur_in(statements[query]))
        series = await gather(
            client.timeseries(query, "queryUsageStatistics", since=since, until=until)
            for query in chosen[:_MOST_QUERIES]
        )
    except (Refused, SetupError):  # without the right to see queries, the answer stays unknown
        return []
    runs = {}
    for query, points in zip(chosen, series, strict=False):
        for point in points:
            bucket, times = bucket_of(point), point.get("queryCount") or 0
            if times:
                users = tuple(active_users(bucket))
                runs[query, bucket.start] = QueryRuns(statements[query], bucket.start, times, users)
    return list(runs.values())


async def _statements(client: DataHubClient, urn: str, since: datetime) -> dict[str, str]:
    """The text of each query on the table that may have run since then, by its URN."""
    listed = []
    async for query in client.having("query", "entities", urn):
        listed.append(query)
        if len(listed) >= _MOST_LISTED:
            break
    found = await client.read_values(listed, "queryProperties")
    return {
        query: about["statement"]["value"]
        for query in listed
        # The ingestion sets this to the time of the latest run.
        if (about := found[query]["queryProperties"])
        and about["lastModified"]["time"] >= since.timestamp() * 1000
    }
