"""What counts as a use of a table that has been retired."""

from datetime import UTC, datetime, timedelta

import pytest

from tidegate.catalog.usage import Bucket
from tidegate.finops.later_use import latest, reads_in

START = datetime(2026, 6, 1, tzinfo=UTC)
ETL, ADA, BOB = (f"urn:li:corpuser:{name}" for name in ("ETL", "ada", "bob"))


def bucket(hours=0, **counts):
    start = START + timedelta(hours=hours)
    return Bucket(start=start, end=start + timedelta(hours=1), **counts)


@pytest.mark.parametrize(
    ("buckets", "by"),
    [
        ([bucket(queries=0), bucket()], None),
        ([bucket(queries=2, users={ETL: 2, ADA: 0})], None),
        ([bucket(users={ADA: 1, ETL: 2}), bucket(5, users={BOB: 1})], "ada and bob"),
        ([bucket(queries=3, users={ETL: 2})], "users whom DataHub does not name"),
        ([bucket(columns={"id": 1})], "users whom DataHub does not name"),
    ],
)
def test_a_day_of_reads_is_one_use_unless_service_accounts_explain_it(buckets, by):
    expected = {"read-2026-06-01": f"It was read on 2026-06-01, by {by}."} if by else {}
    assert reads_in(buckets, ["etl"]) == expected


def test_consumers_and_the_last_reads_are_kept():
    reads = reads_in([bucket(24 * days, queries=1) for days in range(40)], [])
    kept = list(latest(reads, {"feeds-1": "A chart."}))
    assert (kept[:2], len(kept)) == (["feeds-1", "read-2026-07-10"], 30)
