"""Reads a table's usage statistics."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from tidegate.clients.datahub.client import DataHubClient
from tidegate.errors import Refused
from tidegate.impact.batches import gather
from tidegate.impact.usage import bucket_of, judge_reads, summarise
from tidegate.model.catalog import Dataset
from tidegate.model.migrations import Reads
from tidegate.model.usage import Bucket, Usage

_USAGE = "datasetUsageStatistics"
# A bucket is filed under its start, which may lie before the period that it reaches into.
_LONGEST_BUCKET = timedelta(days=31)


async def read_buckets(
    client: DataHubClient, urn: str, *, since: datetime, until: datetime
) -> list[Bucket]:
    """Those that touch the period, oldest first. Raises Refused if the token may not view them."""
    points = await client.timeseries(urn, _USAGE, since=since - _LONGEST_BUCKET, until=until)
    return [bucket for bucket in map(bucket_of, points) if bucket.end > since]


async def latest_usage(
    client: DataHubClient, dataset: Dataset, *, window: timedelta, until: datetime
) -> Usage | None:
    """The window that ends with the newest statistics, of the first sibling that has any."""
    for urn in dataset.urns:
        for newest in await client.timeseries(urn, _USAGE, until=until, most=1):
            since = bucket_of(newest).end - window
            if usage := summarise(urn, await read_buckets(client, urn, since=since, until=until)):
                return usage
    return None


async def column_reads(
    client: DataHubClient,
    dataset: Dataset,
    columns: Sequence[str],
    *,
    since: datetime,
    until: datetime,
    ignoring: Sequence[str],
) -> Reads:
    """A read on any sibling counts. Otherwise the first sibling with statistics decides."""
    try:
        found = await gather(
            read_buckets(client, urn, since=since, until=until) for urn in dataset.urns
        )
    except Refused as error:
        return Reads(verdict="unknown", detail=str(error))
    answers = [
        judge_reads(buckets, columns, since=since, until=until, ignoring=ignoring)
        for buckets in [each for each in found if each] or [[]]
    ]
    return next((answer for answer in answers if answer.verdict == "read"), answers[0])
