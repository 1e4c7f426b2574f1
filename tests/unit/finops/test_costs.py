from datetime import UTC, datetime, timedelta

import pytest

from tidegate.catalog.sizes import table_size
from tidegate.finops.costs import summarize_builds

NOW = datetime(2026, 6, 1, tzinfo=UTC)
SAMPLE = {"type": "QUERY", "partition": "SAMPLE (sample rows 10000)"}
PARTITION = {"type": "PARTITION", "partition": "20260531"}


@pytest.mark.parametrize(
    ("platform", "part", "size"),
    [
        ("snowflake", SAMPLE, 7),
        ("bigquery", PARTITION, 7),
        ("postgres", SAMPLE, 7),
        ("hive", None, 7),
        ("hive", PARTITION, None),
        ("hive", {"partition": "20260531"}, None),
        ("s3", SAMPLE, None),
    ],
)
def test_a_size_counts_where_it_is_the_whole_tables(platform, part, size):
    assert table_size({"sizeInBytes": 7, "partitionSpec": part}, platform) == size


@pytest.mark.parametrize(
    ("days_ago", "hours"),
    [
        (range(90), 60),
        (range(5), 60),  # the older runs were deleted
        (range(3, 90, 7), 8),
        ([0.1, 0.2, 0.3], 6),  # one busy afternoon is no schedule
        (range(15, 90), 0),
        (range(28, 90), 0),
        (range(20, 200, 30), 2),
        ([45], 0),
    ],
)
def test_a_month_of_builds_that_take_two_hours(days_ago, hours):
    starts = [NOW - timedelta(days=each) for each in days_ago]
    durations = [timedelta(hours=1), timedelta(hours=3)]
    assert summarize_builds(starts, durations, NOW).monthly_hours == pytest.approx(hours)


def test_the_hours_of_builds_without_a_duration_are_unknown():
    assert summarize_builds([NOW], [], NOW).monthly_hours is None
    assert summarize_builds([], [], NOW) is None
