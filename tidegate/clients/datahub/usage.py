"""Reads a table's usage statistics, and its size."""

from datetime import datetime, timedelta

from tidegate.catalog.model import Dataset
from tidegate.catalog.sizes import table_size
from tidegate.catalog.usage import Bucket, Usage, bucket_of, summarise
from tidegate.clients.datahub.client import DataHubClient
from tidegate.core.urns import platform_of

_USAGE = "datasetUsageStatistics"
# A bucket is filed under its start, which may lie before the period that it reaches into.
_LONGEST_BUCKET = timedelta(days=31)
_POINTS_PER_READ = 10_000
# Profiles are large, and the newest may not give the table's size.
_PROFILES_TRIED = 10


async def read_buckets(
    client: DataHubClient, urn: str, *, since: datetime, until: datetime, statements: bool = False
) -> list[Bucket]:
    """Read the usage buckets that touch the period, oldest first. Raises Refused if forbidden."""
    buckets: list[Bucket] = []
    while True:
        points = await client.timeseries(
            urn, _USAGE, since=since - _LONGEST_BUCKET, until=until, most=_POINTS_PER_READ
        )
        page = [bucket_of(point, statements=statements) for point in points]
        # A full page has lost its oldest points, perhaps some of those of its first moment.
        if len(page) < _POINTS_PER_READ or page[0].start >= until:
            return [bucket for bucket in page + buckets if bucket.end > since]
        until = page[0].start
        buckets[:0] = (bucket for bucket in page if bucket.start > until)


async def stored_bytes(client: DataHubClient, dataset: Dataset) -> int | None:
    """Return the table's size, from the first sibling with a profile that gives it.

    dbt's node comes last. It has the size from dbt's catalog, which needs no profiling.
    """
    for urn in sorted(dataset.urns, key=lambda urn: platform_of(urn) == "dbt"):
        profiles = await client.timeseries(urn, "datasetProfile", most=_PROFILES_TRIED)
        for profile in reversed(profiles):
            if (size := table_size(profile, platform_of(urn))) is not None:
                return size
    return None


async def written_before(client: DataHubClient, urn: str, moment: datetime) -> bool:
    """Whether DataHub records an operation on the table before this moment."""
    return bool(await client.timeseries(urn, "operation", until=moment, most=1))


async def latest_usage(
    client: DataHubClient, dataset: Dataset, *, window: timedelta, until: datetime
) -> Usage | None:
    """Sum the `window` that ends with the newest statistics, of the first sibling with any."""
    for urn in dataset.urns:
        for newest in await client.timeseries(urn, _USAGE, until=until, most=1):
            since = bucket_of(newest).end - window
            if usage := summarise(urn, await read_buckets(client, urn, since=since, until=until)):
                return usage
    return None
