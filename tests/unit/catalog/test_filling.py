"""Which added columns are watched, and what their counts must show for a run to start."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from tidegate.catalog.filling import Counts, Filling, counts_in, judge_filling
from tidegate.catalog.model import Column, SchemaVersion
from tidegate.config.processes import WatchSettings
from tidegate.drift.lookalikes import lookalikes, takeovers
from tidegate.runs.triggers import FillWatch, Lookalike, PendingTrigger, merge_triggers

START = datetime(2026, 3, 1, tzinfo=UTC)


def judged(*readings, sample=None):
    """Each reading is rows, the old column's values and, once it exists, the new one's."""
    counts = [
        Counts(
            at=START + timedelta(days=day),
            rows=rows,
            filled=dict(zip(("old", "new"), values, strict=False)),
            sample=sample,
            source="the warehouse",
        )
        for day, (rows, *values) in enumerate(readings)
    ]
    return judge_filling("old", "new", counts)


SUPERSEDED = {
    "append": [(100, 100), (110, 100, 10)],
    "renamed between two profiles": [(100, 100), (150, 130, 20), (170, 130, 40)],
    "no count from before": [(110, 100, 10), (130, 100, 30)],
    "backfilled": [(1000, 1000), (1020, 1000, 1020)],
    "both filled for a while": [(100, 100), (200, 200, 100), (260, 200, 160)],
    "sparse": [(10_000, 100), (11_000, 100, 9)],
    "merge that only updates": [(1000, 1000), (1000, 960, 40)],
    "merge that also inserts": [(1000, 800), (1100, 760, 123)],
    "merge after a backfill": [(1000, 1000, 1000), (1050, 900, 1050)],
    "rolling window": [(1000, 900), (990, 800, 88)],
    "full reload": [(1000, 700), (1010, 0, 705)],
    "smaller full reload": [(1000, 1000), (300, 0, 300)],
    "full reload, no count from before": [(500, 0, 500)],
}
ORDINARY = {
    "both fill": [(100, 100), (150, 150, 50)],
    "backfilled, and no rows since": [(100, 100), (100, 100, 100)],
    "one row": [(100, 100), (101, 100, 1)],
    "sparse, with a gap": [(10_000, 100), (10_200, 100, 200)],
    "sparse, and only the old one stopped": [(1000, 500), (2000, 500, 4)],
    "always empty": [(100, 0), (200, 0, 200)],
    "stopped long ago": [(500, 400), (1000, 400), (1100, 400, 100)],
    "a pause that is over": [(100, 100), (110, 100, 10), (130, 120, 30)],
    "half of the values": [(100, 100), (200, 150, 50)],
    "merge that fills both": [(1000, 1000), (1000, 1000, 300)],
    "some values erased": [(1000, 1000), (1000, 980, 400)],
    "full reload that wavers": [(10_000, 9000), (10_020, 8995, 10_020)],
    "full reload with fewer old values": [(1000, 1000), (1100, 600, 1100)],
    "rows deleted": [(1000, 1000), (500, 500, 500)],
    "emptied": [(1000, 1000), (0, 0, 0)],
    "one count": [(110, 100, 10)],
    "no count of the new column": [(100, 100), (200, 100)],
}


@pytest.mark.parametrize("case", [*SUPERSEDED, *ORDINARY])
def test_only_a_takeover_is_one(case):
    verdict = judged(*(SUPERSEDED | ORDINARY)[case]).verdict
    assert (verdict == "superseded") == (case in SUPERSEDED)


def test_the_verdict_gives_the_numbers_or_says_that_it_cannot_tell():
    assert judged((1000, 1000), (1200, 1000, 200)).because.startswith(
        "the table went from 1,000 to 1,200 rows, old from 1,000 to 1,000 values, "
        "and new from 0 to 200 (the warehouse at 2026-03-01 00:00 UTC, then"
    )
    assert judged(*ORDINARY["both fill"]).verdict == "both fill"
    assert judged(*ORDINARY["backfilled, and no rows since"]).verdict == "unknown"
    assert judged().verdict == "unknown"


@pytest.mark.parametrize("share", [0.02, 0.5, 0.98])
def test_sampling_error_is_no_takeover(share):
    chance = random.Random(1)

    def estimate(rows):
        return round(rows * chance.gauss(share, (share * (1 - share) / 10_000) ** 0.5))

    for _ in range(100):
        sizes = [1_000_000 + day * 2000 for day in range(1, 8)]
        later = [(rows, estimate(rows), round((rows - 1e6) * share)) for rows in sizes]
        assert judged((10**6, estimate(10**6)), *later, sample=10_000).verdict != "superseded"


def test_a_takeover_shows_through_samples():
    readings = (1_000_000, 900_000), (1_200_000, 903_000, 178_000)
    assert judged(*readings, sample=10_000).verdict == "superseded"


def test_a_profile_is_read_whole_or_as_a_sample_but_not_as_a_partition():
    field = {"fieldPath": "OLD", "nullCount": 50, "nullProportion": 0.25}
    whole = {"timestampMillis": 0, "rowCount": 200, "fieldProfiles": [field, {"fieldPath": "new"}]}
    assert counts_in(whole, ["old", "new"]).filled == {"old": 150}
    part = {"type": "QUERY", "partition": "SAMPLE (sample rows 200)"}
    sampled = counts_in(whole | {"rowCount": 8000, "partitionSpec": part}, ["old"])
    assert (sampled.filled, sampled.sample) == ({"old": 6000}, 200)
    part = {"type": "PARTITION", "partition": "20260301"}
    assert counts_in(whole | {"partitionSpec": part}, ["old"]) is None


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("total_amount", "double", [("amount", False)]),
        ("amount__v_text", "text", [("amount", False)]),
        ("amount_cents", "bigint", [("amount", True)]),
        ("email_verified", "boolean", [("email", True)]),
        ("channel", "text", []),
        ("_dlt_id", "text", []),
    ],
)
def test_an_added_column_is_watched_beside_a_similar_one(name, kind, expected):
    kinds = {"id": "text", "amount": "bigint", "email": "text"}
    columns = [Column(name=n, type=t) for n, t in (kinds | {name: kind}).items()]
    before, after = (SchemaVersion(version=1, columns=each) for each in (columns[:-1], columns))
    assert [(each.old, bool(each.doubt)) for each in lookalikes(before, after)] == expected


def test_rivals_are_left_to_a_person():
    pairs = [Lookalike(old=old, new=new) for old, new in ("ab", "ac", "xy")]
    found = takeovers(dict.fromkeys(pairs, Filling("superseded", "")), [])
    assert [bool(each.doubt) for each in found] == [True, True, False]


@pytest.mark.parametrize(("median", "is_doubted"), [("31.5", False), ("2500", True)])
def test_values_in_another_unit_are_left_to_a_person(median, is_doubted):
    fields = [
        {"fieldPath": name, "nullCount": 5, "median": each}
        for name, each in (("a", "25"), ("b", median))
    ]
    counts = counts_in({"timestampMillis": 0, "rowCount": 10, "fieldProfiles": fields}, "ab")
    [found] = takeovers({Lookalike(old="a", new="b"): Filling("superseded", "")}, [counts])
    assert bool(found.doubt) == is_doubted


def test_a_week_of_watching_takes_few_counts_and_one_at_its_end():
    watch, end, asked = FillWatch(version=2, pairs=()), START + timedelta(days=7), []
    for now in (START + timedelta(minutes=30 * look) for look in range(7 * 48 + 1)):
        if watch.is_count_due(START, end, now):
            watch = watch.replace(asked_at=now)
            asked.append(now)
    assert (len(asked) <= 24, asked[-1]) == (True, end)


def test_a_watch_is_kept_apart_and_is_not_begun_again():
    plain = PendingTrigger(dataset="urn", noticed_at=START, due_at=START)
    begun = plain.replace(filling=FillWatch(version=2, pairs=()))
    later = plain.replace(filling=begun.filling.replace(looks=3))
    assert "filling" not in plain.model_dump_json()
    assert plain.subject != begun.subject == later.subject
    assert merge_triggers(later, begun, WatchSettings()) == later
    assert merge_triggers(begun, later, WatchSettings()) == later
