"""The contract gate, on what DataHub's own aggregator makes of a query log."""

from datetime import UTC, datetime, timedelta

import pytest

from tidegate.clients.datahub.column_reads import column_reads

pytestmark = pytest.mark.slow

COLUMNS = ["id", "filtered", "gr\u00f6\u00dfe", "unused"]


def ingest(datahub, log, now):
    """`log` holds (days ago, user, SQL)."""
    from datahub.ingestion.source.usage.usage_common import BaseUsageConfig
    from datahub.metadata.urns import CorpUserUrn
    from datahub.sql_parsing.sql_parsing_aggregator import ObservedQuery, SqlParsingAggregator

    with SqlParsingAggregator(
        platform="postgres",
        generate_usage_statistics=True,
        generate_query_usage_statistics=True,
        usage_config=BaseUsageConfig(start_time=now - timedelta(days=7), end_time=now),
    ) as aggregator:
        for ago, user, sql in log:
            at = now - timedelta(days=ago)
            aggregator.add(ObservedQuery(sql, timestamp=at, user=CorpUserUrn(user)))
        for proposal in aggregator.gen_metadata():
            datahub.graph.emit(proposal)


async def test_a_table_that_is_read_on_some_days(datahub, client, catalog, eventually):
    now, database = datetime.now(UTC), datahub.unique()
    table, busy = f"{database}.s.t", f"{database}.s.busy"
    urn = datahub.dataset(table, COLUMNS)
    datahub.dataset(busy, ["id"])
    frequent = [f"select id as c{number} from {table}" for number in range(11)] * 2
    rare = f'select id from {table} where filtered > 0 and "{COLUMNS[2]}" > 0'
    daily = [(ago, "bob", f"select id from {busy}") for ago in range(6, -1, -1)]
    ingest(datahub, [*daily, *((2, "ann", sql) for sql in (*frequent, rare))], now)
    dataset = await catalog.resolve(urn)

    async def check():
        period = {"since": now - timedelta(days=3), "until": now, "ignoring": ["etl"]}
        answers = [await column_reads(client, dataset, [each], **period) for each in COLUMNS]
        assert [each.verdict for each in answers] == ["read", "read", "read", "idle"], answers

    await eventually(check)
