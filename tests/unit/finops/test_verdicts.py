from datetime import UTC, datetime, timedelta

import pytest

from tidegate.catalog.observed import Observed, Span, spans_of
from tidegate.catalog.usage import Bucket
from tidegate.catalog.usage_history import UsageHistory
from tidegate.config.policies import FinOpsSettings
from tidegate.finops.reads import summarize_usage
from tidegate.finops.table_graph import is_hold

TODAY = datetime(2026, 6, 1, tzinfo=UTC)
ETL, ADA = "urn:li:corpuser:ETL", "urn:li:corpuser:ada"


def days(ago, length=1, **counts):
    starts = (TODAY - timedelta(days=each) for each in ago)
    counts = {"queries": 0} | counts
    return [Bucket(start=start, end=start + timedelta(days=length), **counts) for start in starts]


def judged(history, latest=None):
    now = TODAY + timedelta(hours=9)
    return summarize_usage(history, FinOpsSettings(), ["etl"], now, latest or Observed())


IDLE = days(range(1, 91))


@pytest.mark.parametrize(
    ("siblings", "verdict", "says"),
    [
        ([IDLE], "candidate", "Nobody read it in the 90 days observed, 2026-03-03 to 2026-05-31"),
        ([IDLE + IDLE], "candidate", "90 days"),
        ([IDLE + days([200])], "candidate", "patchy statistics back to 2025-11-13"),
        ([IDLE + days([5], queries=2, users={ETL: 2})], "candidate", "Only service accounts"),
        ([[], []], "unknown", "no usage statistics"),
        ([days(range(120), queries=None)], "unknown", "no usage statistics"),
        ([days(range(1, 90))], "unknown", "only 89 days observed, of the 90 needed"),
        ([days(set(range(1, 200)) - {30})], "unknown", "gap before 2026-05-03: only 29 days"),
        ([days(range(10, 200))], "unknown", "end on 2026-05-22"),
        ([days([2], length=365)], "unknown", "only 3 days"),
        ([days(range(5)), IDLE], "unknown", "only 5 days"),
        ([IDLE + days([5], queries=3, users={ETL: 2})], "unknown", "explain only some"),
        ([IDLE + days([5], queries=2, users={ETL: 2}, user_count=2)], "unknown", "only some"),
        ([IDLE + days([360], users={ADA: 1})], "in_use", "by ada, last on 2025-06-06"),
        ([IDLE + days([5], queries=1)], "in_use", "whom DataHub does not name"),
        ([IDLE + days([5], columns={"id": 1})], "in_use", "2026-05-27"),
        ([IDLE, days([5], users={ADA: 1, ETL: 4})], "in_use", "by ada,"),
    ],
)
def test_what_statistics_prove(siblings, verdict, says):
    activity = judged(UsageHistory.of(siblings))
    assert activity.verdict == verdict
    assert says in activity.reason


def test_a_late_bucket_changes_a_history_and_a_repeated_one_does_not():
    kept = UsageHistory.of([IDLE])
    assert kept.plus(kept) == kept
    late = UsageHistory.of([days([20], users={ADA: 1})])
    assert judged(kept.plus(late)).verdict == judged(late.plus(kept)).verdict == "in_use"


def test_a_history_forgets_what_is_too_old_and_keeps_no_day_that_may_be_incomplete():
    history = UsageHistory.of([IDLE + days([100], users={ADA: 1})])
    assert judged(history.since(TODAY - timedelta(days=100))).verdict == "in_use"
    assert judged(history.since(TODAY - timedelta(days=99))).verdict == "candidate"
    assert judged(UsageHistory.of([IDLE]).settled()).observed.days == 89


def test_inferred_days_do_not_outlive_the_coverage_that_they_rest_on():
    history = UsageHistory(inferred=(Span(TODAY - timedelta(days=95), TODAY),))
    assert judged(history).verdict == "candidate"
    assert judged(history, Observed(doubt="Its schema is silent.")).verdict == "unknown"


def inferred(ago):
    return UsageHistory(inferred=spans_of(days(ago)))


def working_days(weeks):
    return inferred(ago for ago in range(weeks * 7) if ago % 7 < 5)


def test_a_quiet_weekend_is_not_observed_and_does_not_start_the_window_again():
    quiet = Observed(may_pause=True)
    waiting, enough = judged(working_days(17), quiet), judged(working_days(18), quiet)
    assert (waiting.verdict, waiting.observed.days) == ("unknown", 85)
    assert waiting.enough_on == TODAY + timedelta(days=8)
    assert (enough.verdict, enough.observed.days) == ("candidate", 90)
    assert "leaves out 34 days with no usage in the whole database" in enough.reason
    assert judged(working_days(18)).observed.days == 5


@pytest.mark.parametrize(
    ("ago", "observed"),
    [
        (set(range(200)) - set(range(30, 35)), 30),
        (set(range(200)) - {30, 31}, 30),
        ([each for each in range(300) if each % 7 in (0, 1)], 2),
        ([each for each in range(300) if each % 7 in (0, 1, 3, 4)], 2),
    ],
    ids=["an outage", "a short one", "a weekly ingestion", "two ingestions a week"],
)
def test_long_or_frequent_pauses_are_gaps(ago, observed):
    found = judged(inferred(ago), Observed(may_pause=True))
    assert (found.verdict, found.observed.days) == ("unknown", observed)


def test_a_hold_is_known_however_it_is_spelt():
    names = ["Legal Hold", "dbt:legal_hold", "gov.legal_hold:true", "household", "legal"]
    assert [is_hold([name], ["legal-hold", "hold"]) for name in names] == [1, 1, 1, 0, 0]
