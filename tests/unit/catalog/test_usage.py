from datetime import UTC, datetime, timedelta

import pytest

from tests.support.datahub import dataset_urn
from tidegate.catalog.column_reads import QueryRuns, ReadsJudge
from tidegate.catalog.usage import bucket_of, summarise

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
    return bucket_of(point | fields, statements=True)


def judge(*buckets, period=timedelta(days=2), columns=("a",), platform="snowflake", runs=()):
    judge = ReadsJudge(dataset_urn("db.s.t", platform), columns, ["ETL"])
    return judge.assess(buckets, runs, since=NOW - period, until=NOW)


def judge_parsed(yesterday, **more):
    """Where the counts come from parsing SQL."""
    return judge(day(2), yesterday, platform="bigquery", **more)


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
        (day(1, {"ann": 5}), "unknown", "does not count every use"),
        (day(1, totalSqlQueries=None), "unknown", "does not count every use"),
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


@pytest.mark.parametrize(
    ("sql", "verdict"),
    [
        ("select id from db.s.t where a > 0", "read"),
        ("select o.id from s.t o join s.u on o.A = u.x", "read"),
        ("select count(*) from s.t group by a", "read"),
        ("with c as (select * from s.t) select id from c order by a", "read"),
        ("select * from s.t", "read"),
        ("create table s.u as select * from s.t", "read"),
        ("insert into s.u select * from s.t", "unknown"),
        ("select a from (select * from s.u union all select * from s.t)", "unknown"),
        ("select count(*) from (select distinct * from s.t)", "unknown"),
        ("select id from s.t join s.u using (a)", "read"),
        ("select id from s.t natural join s.u", "unknown"),
        ("select y from s.t as o (x, y)", "unknown"),
        ("with c (x, y) as (select * from s.t) select y from c", "unknown"),
        ("with c (x) as (select id from s.t) select x from c", "idle"),
        ("select count(*) from s.t where id = 'a' -- a", "idle"),
        ("select b as a from s.t order by a", "idle"),
        ("select t.id from s.t join s.u on t.id = u.a", "idle"),
        ("with c as (select * from s.t) select id from c", "idle"),
        ("select * except (b) from (select id, b from s.t)", "idle"),
        ("select to_json_string(t) from s.t", "unknown"),
        ("select id from s.t where ...", "unknown"),
        ("select id from s.t -- cut in a comment ...", "unknown"),
        ("select id from s.a_view", "unknown"),
        ("<REDACTED>", "unknown"),
    ],
)
def test_a_statement_shows_what_parsed_counts_omit(sql, verdict):
    assert judge_parsed(day(1, {"ann": 1}, {"id": 1}, topSqlQueries=[sql])).verdict == verdict


SPARES, FILTERS = "select id from s.t", "select id from s.t where a"


def test_parsed_counts_alone_prove_nothing_unless_only_service_accounts_queried():
    reads = judge_parsed(day(1, {"ann": 5}, {"id": 5}))
    assert reads.verdict == "unknown"
    assert "such as one in a filter" in reads.detail
    assert "approving the contract phase vouches" in reads.detail
    assert judge_parsed(day(1, {"etl": 5})).verdict == "idle"


def test_the_top_queries_are_all_only_if_the_list_cannot_have_been_cut():
    often = day(1, {"ann": 5}, {"id": 5}, topSqlQueries=[SPARES])
    longer = day(2, {"etl": 2}, topSqlQueries=[SPARES, FILTERS])
    assert judge_parsed(often).verdict == "unknown"
    assert judge(longer, often, platform="bigquery").verdict == "idle"


@pytest.mark.parametrize(
    ("runs", "verdict"),
    [
        ([(SPARES, 5, "ann")], "idle"),
        ([(SPARES, 4, "ann")], "unknown"),
        ([(SPARES, 4, "ann"), ("insert into s.t select 1", 1, "etl")], "unknown"),
        ([(FILTERS, 1, "ann")], "read"),
        ([(FILTERS, 3, "etl")], "read"),
        ([(SPARES, 3, "ann"), (FILTERS, 2, "etl")], "unknown"),
    ],
)
def test_query_entities_fill_in_the_rest(runs, verdict):
    bucket = day(1, {"ann": 3, "etl": 2}, {"id": 5})
    runs = [QueryRuns(sql, bucket.start, n, (f"urn:li:corpuser:{u}",)) for sql, n, u in runs]
    assert judge_parsed(bucket, runs=runs).verdict == verdict


@pytest.mark.parametrize(
    "path",
    [
        "GR\u00d6SSE",
        "gro\u0308\u00dfe",
        "Gr%C3%96%C3%9Fe",
        '"Gr\u00f6\u00dfe"',
        "`gr\u00f6\u00dfe`.x",
    ],
)
def test_a_column_is_counted_under_any_spelling(path):
    assert judge(day(1, {"ann": 1}, {path: 1}), columns=["Gr\u00f6\u00dfe"]).verdict == "read"


@pytest.mark.parametrize(
    ("column", "condition", "verdict"),
    [
        ("Gr\u00f6\u00dfe", "`gro\u0308\u00dfe` > 0", "read"),
        ("\u91d1\u984d", "\u91d1\u984d > 0", "read"),
        ("a.zip", "a.zip > 0", "read"),
        ("a.zip", "a is null", "unknown"),
        ("a.zip", "zip > 0", "idle"),
    ],
)
def test_a_filter_on_a_nested_or_non_ascii_column(column, condition, verdict):
    bucket = day(1, {"ann": 1}, topSqlQueries=[f"{SPARES} where {condition}"])
    assert judge_parsed(bucket, columns=[column]).verdict == verdict
