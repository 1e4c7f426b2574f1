"""Tells from counts of values whether a new column has taken over from an old one."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from tidegate.catalog.profiles import in_profile, profile_of
from tidegate.core.value import Value

_FEWEST_VALUES = 3
_FEWEST_IF_SPARSE = 10
_UNLIKELY = 0.005
_OUT_OF_THE_QUESTION = 1e-6
_DEVIATIONS = 4
_SMALL_SAMPLE = 1000
_OTHER_UNIT = 20


class Counts(Value):
    """How many rows a table had at one time, and how many had a value in each column."""

    at: datetime
    rows: int
    filled: dict[str, int]
    sample: int | None = None
    """The size of the sample from which `filled` is estimated, if it is."""
    medians: dict[str, float] = {}
    """From profiles only. They are data, so they are never stored or shown."""
    source: Literal["DataHub's profile", "the warehouse"]


class Filling(NamedTuple):
    """What the counts say of an old column and a new one."""

    verdict: Literal["superseded", "both fill", "unknown"]
    because: str


def counts_in(aspect: Mapping[str, Any], columns: Collection[str]) -> Counts | None:
    """Read the counts of a `datasetProfile`. None if it has none for these columns."""
    profile, filled, medians, sample = profile_of(aspect), {}, {}, None
    for name in columns:
        column = in_profile(profile, name, exactly=False)
        if column is None or not column.rows or (share := column.null_share) is None:
            continue
        nulls = None if column.is_sample else column.number("nullCount")
        filled[name] = max(
            0, round(column.rows - (share * column.rows if nulls is None else nulls))
        )
        if median := column.number("median"):
            medians[name] = median
        if column.is_sample:
            size = re.search(r"[1-9]\d*", aspect["partitionSpec"]["partition"])
            sample = int(size[0]) if size else _SMALL_SAMPLE
    if not filled:
        return None
    at = datetime.fromtimestamp(aspect["timestampMillis"] / 1000, UTC)
    rows = int(aspect["rowCount"])
    return Counts(
        at=at, rows=rows, filled=filled, medians=medians, sample=sample, source="DataHub's profile"
    )


def judge_filling(old: str, new: str, counts: Sequence[Counts]) -> Filling:
    """Say whether `old` has stopped filling while `new` fills. `counts` may be in any order."""
    known = sorted((e for e in counts if e.rows and old in e.filled), key=lambda each: each.at)
    beside = [each for each in known if new in each.filled]
    if not beside:
        return Filling("unknown", "no profile or warehouse count shows both columns")
    last, before = beside[-1], [each for each in known if each.at < beside[0].at]
    if len(before) > 1 and _had_stopped(old, before[0], before[-1]):
        return Filling("unknown", f"{old} had stopped filling before {new} appeared")
    series = [*before[-1:], *beside]
    # A sparse column that fills beside the new one has gaps, and one of them will be long.
    is_wary = _has_grown(old, beside)
    for start, first in enumerate(series[:-1]):
        if not _has_grown(old, series[start:]) and _took_over(old, new, first, last, is_wary):
            return Filling("superseded", _in_numbers(old, new, first, last))
    # A full reload leaves nothing of the old column to compare with.
    was_counted = before or any(each.filled[old] for each in beside) or last.sample
    if not was_counted and last.filled[new] >= max(last.rows / 2, _FEWEST_VALUES):
        return Filling(
            "superseded",
            f"{old} is empty, and {new} has {last.filled[new]:,} values in {last.rows:,} rows "
            f"({_origin(last)}); there is no count from before",
        )
    if len(series) == 1:
        return Filling("unknown", "there is one count, and none to compare it with")
    numbers = _in_numbers(old, new, series[0], last)
    since = beside if beside[0].rows != last.rows else series
    if _has_grown(old, [since[0], last]):
        return Filling("both fill", numbers)
    return Filling("unknown", f"too little has changed: {numbers}")


def differ_in_size(old: str, new: str, counts: Sequence[Counts]) -> bool:
    """Whether the two columns' latest medians are as far apart as those of two units."""
    latest: dict[str, float] = {}
    for each in sorted(counts, key=lambda each: each.at):
        latest |= each.medians
    if old not in latest or new not in latest:
        return False
    return not 1 / _OTHER_UNIT < abs(latest[new] / latest[old]) < _OTHER_UNIT


def _took_over(old: str, new: str, first: Counts, last: Counts, is_wary: bool) -> bool:
    """Whether the values that the old column lacks since `first` have gone to the new one."""
    had, has = first.filled[old], last.filled[old]
    share, gained = had / first.rows, last.filled[new] - first.filled.get(new, 0)
    expected = share * (last.rows - first.rows)
    lacking = had + expected - has
    if min(lacking, gained) < _FEWEST_VALUES:
        return False
    is_matched = lacking / 2 <= gained <= lacking * 1.5
    if error := _error(old, first, last):
        is_still = has - had + error <= max(expected, 0) / 2
        is_backfilled = is_still and gained >= lacking and expected > 0
        return is_still and lacking > 2 * error and (is_matched or is_backfilled)
    if has in (had, 0):  # rows were appended, or all were loaded again
        chance = _chance_of_none(had, first.rows, last.rows - first.rows if has else last.rows)
        bar = _UNLIKELY if is_matched and not is_wary else _OUT_OF_THE_QUESTION
        return gained >= lacking / 2 and chance < bar
    # A merge moves each updated row's value across. A table whose rows turn over only wavers.
    if abs(gained - lacking) <= 2 * math.sqrt(max(expected, 0) * (1 - share)) + 0.5:
        return share == 1 or lacking >= _FEWEST_IF_SPARSE
    wavering = _DEVIATIONS * math.sqrt(2 * last.rows * share * (1 - share))
    follows_arrivals = _FEWEST_IF_SPARSE <= expected / 2 <= gained <= lacking
    return lacking > max(wavering, _FEWEST_IF_SPARSE) and (is_matched or follows_arrivals)


def _had_stopped(column: str, first: Counts, last: Counts) -> bool:
    had, arrived = first.filled[column], last.rows - first.rows
    is_still = had == last.filled[column] and not (first.sample or last.sample)
    return is_still and _chance_of_none(had, first.rows, arrived) < _OUT_OF_THE_QUESTION


def _has_grown(column: str, series: Sequence[Counts]) -> bool:
    return any(
        later.filled[column] - earlier.filled[column] > _error(column, earlier, later)
        for earlier, later in pairwise(series)
    )


def _error(column: str, *counts: Counts) -> float:
    """How far sampling alone can move the difference between two counts."""
    variance = 0.0
    for each in counts:
        if each.sample:
            # A sample with no null, or no value, does not show that the table has none.
            share = (each.filled[column] / each.rows * each.sample + 1) / (each.sample + 2)
            variance += each.rows**2 * max(share * (1 - share), 0) / each.sample
    return _DEVIATIONS * math.sqrt(variance)


def _chance_of_none(filled: int, rows: int, more: int) -> float:
    """How likely `more` rows are to have no value by chance, after `filled` of `rows` had one."""
    if more <= 0:
        return 1.0
    nulls, log = max(rows - filled, 0), math.lgamma
    return math.exp(log(nulls + more + 1) - log(nulls + 1) + log(rows + 1) - log(rows + more + 1))


def _in_numbers(old: str, new: str, first: Counts, last: Counts) -> str:
    def course(name: str) -> str:
        return f"from {first.filled.get(name, 0):,} to {last.filled[name]:,}"

    return (
        f"the table went from {first.rows:,} to {last.rows:,} rows, {old} {course(old)} values, "
        f"and {new} {course(new)} ({_origin(first)}, then {_origin(last)})"
    )


def _origin(counts: Counts) -> str:
    sampled = ", estimated from a sample" if counts.sample else ""
    return f"{counts.source} at {counts.at.astimezone(UTC):%Y-%m-%d %H:%M} UTC{sampled}"
