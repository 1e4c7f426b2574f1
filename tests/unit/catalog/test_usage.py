from datetime import UTC, datetime, timedelta

import pytest

from tidegate.catalog.usage import assess_reads, bucket_of, summarise

TODAY = datetime(2026, 3, 10, tzinfo=UTC)
NOW = TODAY + timedelta(hours=15)


def day(ago, users=None, columns=None, *, unit="DAY", **fields):
    point = {
        "timestampMillis": (TODAY - timedelta(days=ago)).timestamp() * 1000,
        "eventGranularity": {"unit": unit},
        "totalSqlQueries": sum((users or {}).values()),
        "userCounts": [
            {"user": f"urn:li:corpuser:{u}", "count": n} for u, n in (users or {}).items()
        ],
        "fieldCounts": [{"fieldPath": c, "count": n} for c, n in (columns or {}).items()],
    }
    return bucket_of(point | fields)


def judge(*buckets, period=timedelta(days=2), columns=("a",)):
    return assess_reads(buckets, columns, since=NOW - period, until=NOW, ignoring=["ETL"])


@pytest.mark.parametrize(
    ("yesterday", "verdict", "words"),
    [
        (day(1), "idle", "no read of a from 2026-03-08 to 2026-03-09."),
        (day(1, {"ann": 5}, {"ab": 5, "a": 0}), "idle", "no read"),
        (day(1, {"etl": 5, "ann": 0}, {"a": 5}), "idle", "except by service accounts"),
        (day(1, {"ann": 5}, {"A": 1}), "read", "a on 2026-03-09, when ann queried"),
        (day(1, {"ann": 5}, {"a.zip": 1}), "read", "reads of a"),
        (day(1, {"ann": 5, "etl": 2}, {"a": 3}), "read", "when ann queried"),
        (day(1, {"ann": 5, "etl": 2}, {"a": 2}), "unknown", "who read a"),
        (day(1, {"etl": 2}, {"a": 2}, totalSqlQueries=3), "unknown", "who read a"),
        (day(1, {"etl": 2}, {"a": 2}, uniqueUserCount=2), "unknown", "who read a"),
        (day(1, None, {"a": 2}), "unknown", "who read a"),
        (day(1, {"ann": 5}), "unknown", "by column"),
        (day(1, totalSqlQueries=None), "unknown", "by column"),
        (day(1, unit="HOUR"), "unknown", "gap in the table's usage statistics on 2026-03-09"),
        (day(0), "unknown", "gap"),
    ],
)
def test_what_a_day_proves(yesterday, verdict, words):
    reads = judge(day(2), yesterday)
    assert reads.verdict == verdict
    assert words in reads.detail


def test_the_period_must_be_covered_from_its_start():
    assert judge().verdict == judge(day(1), day(0)).verdict == "unknown"
    assert judge(day(5, unit="WEEK")).verdict == "idle"
    assert judge(day(1), period=timedelta(hours=1)).verdict == "unknown"
    assert judge(day(0), period=timedelta(hours=1)).verdict == "idle"


def test_a_read_counts_despite_gaps_but_not_before_the_period():
    assert judge(day(0, {"ann": 1}, {"a": 1})).verdict == "read"
    assert judge(day(3, {"ann": 1}, {"a": 1}), day(2), day(1)).verdict == "idle"


def test_reading_a_struct_reads_its_fields():
    assert judge(day(1, {"ann": 1}, {"a": 1}), columns=["a.zip"]).verdict == "read"


def test_a_summary_counts_each_day_once_and_unobserved_days_not_at_all():
    twice = [day(1, {"ann": 2}, {"a": 2}, unit="HOUR"), day(1, {"ann": 9}, {"a": 4})]
    usage = summarise("urn", [*twice, day(5), day(3, totalSqlQueries=None)])
    assert (usage.days, usage.queries, usage.columns) == (2, 9, {"a": 4})
    assert summarise("urn", [day(1, {"ann": 1})]).columns is None
    assert summarise("urn", [day(1, totalSqlQueries=None)]) is None
