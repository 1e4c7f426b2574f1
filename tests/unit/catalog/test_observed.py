from datetime import UTC, datetime

import pytest

from tests.support.datahub import dataset_urn
from tidegate.catalog.observed import (
    DatabaseUsage,
    Observed,
    Span,
    doubt_about,
    likely_partitions,
    observed_in,
    place_of,
    with_idle_days,
)
from tidegate.catalog.usage import DAY, Bucket

PLACE = place_of(dataset_urn("db.mart.orders", "snowflake"))


def on(day):
    return datetime(2026, 5, day, tzinfo=UTC)


def buckets(days, queries=1):
    return [Bucket(start=on(day), end=on(day) + DAY, queries=queries) for day in days]


def usage_of(**by_schema):
    usage = DatabaseUsage()
    for schema, found in by_schema.items():
        usage.add(f"db.{schema}", found)
    return usage


def test_a_database_is_one_platform_instance_and_environment():
    others = [
        dataset_urn("db.mart.orders", "bigquery"),
        dataset_urn("db.mart.orders", "snowflake", "DEV"),
        dataset_urn("eu.db.mart.orders", "snowflake"),
        dataset_urn("other.mart.orders", "snowflake"),
    ]
    assert PLACE.database not in [place_of(urn).database for urn in others]
    assert place_of(dataset_urn("db.raw.x", "snowflake")).database == PLACE.database
    assert place_of(dataset_urn("eu.shop.orders", "mysql")).database.name == "eu.shop"
    for platform in ("dbt", "kafka", "s3", "looker"):
        assert place_of(dataset_urn("db.mart.orders", platform)) is None


@pytest.mark.parametrize(
    ("usage", "says"),
    [
        (usage_of(), "No table in the database db"),
        (usage_of(mart=buckets([1], queries=None)), "No table in the database db"),
        (usage_of(raw=buckets([1, 2])), "No table in the schema db.mart"),
        (usage_of(mart=buckets([8], queries=0), raw=buckets([9])), "for other idle tables"),
    ],
)
def test_the_ingestion_may_not_cover_a_table(usage, says):
    assert says in doubt_about(PLACE, usage, has_buckets=False)


def test_the_days_of_a_database_hold_while_the_ingestion_sees_the_table():
    usage = usage_of(mart=buckets([3]), raw=buckets([1, 2, 4, 7, 8, 9]))
    assert doubt_about(PLACE, usage, has_buckets=False) == ""
    assert observed_in(PLACE, usage, on(9)).spans == (Span(on(3), on(5)), Span(on(7), on(10)))
    assert observed_in(PLACE, usage, on(4), covered_since=on(1)) == Observed(
        (Span(on(2), on(5)),), "The ingestion last saw it on 2026-05-04.", may_pause=True
    )
    assert observed_in(PLACE, usage, None).spans == ()


def test_a_second_scan_adds_no_day_from_before_the_ingestion_had_the_schema():
    usage = usage_of(mart=buckets([20]), raw=buckets(range(1, 25)))
    assert observed_in(PLACE, usage, on(24), covered_since=on(20)).spans == (Span(on(20), on(25)),)


def test_only_a_connector_that_omits_idle_days_may_pause():
    assert observed_in(PLACE, usage_of(mart=buckets([1, 2])), on(2)).may_pause
    assert not observed_in(PLACE, usage_of(mart=buckets([1, 2], queries=0)), on(2)).may_pause


def test_partitions_are_known_by_their_names_and_a_single_copy_is_none():
    parts = ["events_2026_01", "events_p20260201", "events_y2026m03", "events_default"]
    others = ["events", "events_old", "events_v2", "orders", "orders_2019", "log_1", "log_2"]
    urns = [dataset_urn(f"db.public.{name}", "postgres") for name in parts + others]
    assert list(likely_partitions(urns)) == urns[: len(parts)]


def test_idle_buckets_fill_only_the_observed_days_that_have_none():
    filled = with_idle_days(buckets([1, 4, 20]), Observed((Span(on(3), on(8)),)))
    assert [(each.start.day, each.end.day, each.queries) for each in filled] == [
        (1, 2, 1),
        (3, 4, 0),
        (4, 5, 1),
        (5, 8, 0),
        (20, 21, 1),
    ]
