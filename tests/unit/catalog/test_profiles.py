"""What profiles from before and after say about a guessed rename."""

import pytest

from tidegate.catalog.profiles import compare_profiles, profile_of
from tidegate.core.changes import Rename

RENAME = Rename(column="old", new_name="new")
MONEY = {"min": "4.25", "max": "987.5", "mean": "61.5", "median": "48.75", "stdev": "40"}
UNIQUE = {"nullCount": 0, "uniqueCount": 1000}
MAILS = {"sampleValues": ["ann@shop.test", "bo@shop.test", "cy@shop.test"]}


def profile(name, figures, rows=1000, **more):
    return profile_of({"rowCount": rows, "fieldProfiles": [{"fieldPath": name, **figures}], **more})


def times(factor):
    return {name: str(float(value) * factor) for name, value in MONEY.items()}


@pytest.mark.parametrize(
    ("before", "after", "rows", "outcome"),
    [
        (MONEY, MONEY, 1000, "passed"),
        (MONEY, MONEY | {"max": "90000", "mean": "140", "median": "50"}, 3000, "passed"),
        (MONEY, times(100), 1100, "failed"),
        (MONEY, times(100) | {"max": "200000"}, 5000, "failed"),
        (MONEY, times(1.19), 1000, "failed"),
        (MONEY, times(-1), 1000, "failed"),
        ({"mean": "60", "max": "900"}, {"mean": "600", "max": "550000"}, 1001, "inconclusive"),
        ({"mean": "60", "max": "900"}, {"mean": "6000", "max": "400000"}, 1200, "failed"),
        ({"min": "1", "max": "900"}, {"min": "100", "max": "95000"}, 1000, "failed"),
        (
            {"min": "1", "max": "1000", "mean": "500", **UNIQUE},
            {"min": "1", "max": "9000", "mean": "4500", "uniqueCount": 9000},
            9000,
            "inconclusive",
        ),
        (
            {"min": "-90", "mean": "0.1", "stdev": "30"},
            {"min": "-90", "mean": "-2", "stdev": "30"},
            1000,
            "inconclusive",
        ),
        (UNIQUE, UNIQUE, 1000, "inconclusive"),
        (UNIQUE, {"uniqueCount": 7}, 1100, "failed"),
        (UNIQUE, {"nullCount": 1100}, 1100, "failed"),
        (UNIQUE, {"nullCount": 900}, 2000, "inconclusive"),
        (MAILS, MAILS, 1500, "passed"),
        (MAILS, {"sampleValues": ["di@shop.test"]}, 1500, "inconclusive"),
        (MAILS, {"sampleValues": ["5f4dcc3b5aa765d61d8327deb882cf99"]}, 1000, "failed"),
        (
            {"uniqueCount": 2, "sampleValues": ["paid", "open"]},
            {"uniqueCount": 2, "sampleValues": ["gold", "silver"]},
            1000,
            "failed",
        ),
        ({"min": "2020-01-05 08:12:44"}, {"min": "2020-01-05 08:12:44"}, 4000, "passed"),
        ({"min": "2020-01-05 08:12:44"}, {"min": "2020-01-05 03:12:44"}, 1000, "failed"),
        ({"min": "2020-01-05"}, {"min": "2020-01-06"}, 1000, "inconclusive"),
        ({"mean": "NaN", "max": "inf"}, {"mean": "", "max": None}, 1000, "inconclusive"),
    ],
)
def test_profiles_are_compared_without_quoting_data(before, after, rows, outcome):
    check = compare_profiles(RENAME, [profile("old", before), profile("NEW", after, rows)])

    assert check.outcome == outcome
    assert not check.figures
    assert not set(check.detail) & set("0123456789@")


def test_the_profiles_nearest_to_the_change_are_compared():
    profiles = [profile("old", times(9)), profile("old", MONEY), profile("new", MONEY)]
    assert compare_profiles(RENAME, [*profiles, profile("new", times(9))]).outcome == "passed"


@pytest.mark.parametrize(
    "profiles",
    [
        [profile("old", MONEY)],
        [profile("new", MONEY)],
        [profile("new", MONEY), profile("old", MONEY)],
        [profile("old", MONEY), profile("new", MONEY, rows=0)],
        [profile("old", MONEY), profile("new", MONEY, partitionSpec={"type": "PARTITION"})],
    ],
)
def test_nothing_is_compared_without_the_whole_table_before_and_after(profiles):
    assert compare_profiles(RENAME, profiles) is None
