"""Compares DataHub's profiles of a column from before and after a guessed rename.

Profiles hold data, so what is said about them never quotes a value, a minimum or a maximum.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from statistics import fmean
from typing import Any, NamedTuple

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.core.changes import Rename
from tidegate.core.urns import column_name
from tidegate.core.wording import listed

# How far a figure may move, beyond what the added or removed rows explain.
_NULL_SHARE_LEEWAY = 0.25
_DISTINCT_LEEWAY = 2
_SIZE_LEEWAY = 2.5
_EXTREME_LEEWAY = 20
_LENGTH_LEEWAY = 3
_OUTLIERS = 2
_CLOSE = 1.1
_FEW_VALUES = 20
_WIDEST_ZONE_SECONDS = 14 * 3600
_FORMS = {
    "address": re.compile(r"[^@\s]+@[^@\s]+"),
    "time": re.compile(r"\d{4}-\d\d-\d\d.*"),
    "number": re.compile(r"[-+(]?\d[-+\d.,()e ]*"),
    "digest": re.compile(r"[-0-9a-fA-F]{32,}|\$\w+\$\S{20,}"),
}


class ColumnProfile(NamedTuple):
    """One entry of a profile's `fieldProfiles`, with what is known of its table."""

    figures: Mapping[str, Any]
    rows: float | None
    is_sample: bool

    def number(self, name: str) -> float | None:
        """A figure as a finite number, if it is one. DataHub stores most as text."""
        return _number(self.figures.get(name))

    @property
    def null_share(self) -> float | None:
        nulls, share = self.number("nullCount"), self.number("nullProportion")
        can_divide = share is None and not self.is_sample
        return nulls / self.rows if can_divide and nulls is not None and self.rows else share

    @property
    def values(self) -> set[str]:
        """The values that the profile shows."""
        counted = (each.get("value") for each in self.figures.get("distinctValueFrequencies") or ())
        return {str(each) for each in (*counted, *(self.figures.get("sampleValues") or ())) if each}


Profile = dict[str, ColumnProfile]
"""One profile's columns, by name."""


class _Sign(NamedTuple):
    """What one comparison shows."""

    agrees: bool
    about: str


def profile_of(aspect: Mapping[str, Any]) -> Profile:
    """Read a `datasetProfile`. That of an empty table, or of one partition, shows no column."""
    part, rows = aspect.get("partitionSpec") or {}, _number(aspect.get("rowCount"))
    is_sample = str(part.get("partition", "")).startswith("SAMPLE")
    if rows == 0 or not (is_sample or part.get("type", "FULL_TABLE") == "FULL_TABLE"):
        return {}
    return {
        column_name(field["fieldPath"]): ColumnProfile(field, rows, is_sample)
        for field in aspect.get("fieldProfiles") or ()
    }


def in_profile(profile: Profile, name: str, *, exactly: bool) -> ColumnProfile | None:
    """Find a column, which a profiler may spell in another case than the schema does."""
    spellings = (name,) if exactly else (name, name.lower(), name.upper())
    return next((profile[each] for each in spellings if each in profile), None)


def compare_profiles(rename: Rename, profiles: Sequence[Profile]) -> ValidationCheck | None:
    """Compare the old column's last profile with the new one's next. None if either is missing.

    `profiles` are oldest first. Which came before the change is told by their columns, since the
    schema and the profiles are ingested at different times.
    """
    new = None
    for profile in reversed(profiles):
        if old := in_profile(profile, rename.column, exactly=rename.only_changes_case):
            return _judge(rename, old, new) if new else None
        new = in_profile(profile, rename.new_name, exactly=rename.only_changes_case) or new
    return None


def _judge(rename: Rename, old: ColumnProfile, new: ColumnProfile) -> ValidationCheck:
    growth = max(old.rows / new.rows, new.rows / old.rows) if old.rows and new.rows else _CLOSE
    comparisons = (_counts, _sizes, _times, _texts)
    signs = [sign for compare in comparisons for sign in compare(old, new, growth)]
    name, profiles = f"profiles of {rename.column}", "DataHub's profiles from before and after"
    if against := [sign.about for sign in signs if not sign.agrees]:
        detail = f"{profiles} differ in {listed(against)}."
        return ValidationCheck(name=name, outcome="failed", detail=detail)
    if signs:
        detail = f"{profiles} agree in {listed([sign.about for sign in signs])}."
        return ValidationCheck(name=name, outcome="passed", detail=detail)
    detail = f"{profiles} neither confirm nor contradict it."
    return ValidationCheck(name=name, outcome="inconclusive", detail=detail)


def _counts(old: ColumnProfile, new: ColumnProfile, growth: float) -> Iterator[_Sign]:
    """Counts can only contradict: any two keys are unique and never null."""
    before, after = old.null_share, new.null_share
    if before is not None and after is not None:
        is_emptied = after == 1 and before < 1 - _NULL_SHARE_LEEWAY
        if is_emptied or abs(after - before) > _NULL_SHARE_LEEWAY + 1 - 1 / growth:
            yield _Sign(agrees=False, about="the share of nulls")
    counts = [each.number("uniqueCount") for each in (old, new)]
    if counts[0] and counts[1] and old.is_sample == new.is_sample and old.rows and new.rows:
        change = new.rows / old.rows
        least = counts[0] * min(change, 1) / _DISTINCT_LEEWAY - _FEW_VALUES / 4
        most = counts[0] * max(change, 1) * _DISTINCT_LEEWAY + _FEW_VALUES / 4
        if not least <= counts[1] <= most:
            yield _Sign(agrees=False, about="the number of distinct values")


def _sizes(old: ColumnProfile, new: ColumnProfile, growth: float) -> Iterator[_Sign]:
    """Compare numbers. Ids and running totals grow with the table, so `growth` is allowed for."""
    pairs = {
        name: (before, after)
        for name in ("median", "mean", "min", "max", "stdev")
        if (before := old.number(name)) is not None and (after := new.number(name)) is not None
    }
    ratios = {name: after / before for name, (before, after) in pairs.items() if before and after}
    if _all_scaled(ratios):
        yield _Sign(agrees=False, about="the scale of the values")
        return
    middle = next((name for name in ("median", "mean") if name in ratios), None)
    spread = min(pairs.get("stdev", (0.0,)))
    # Values on both sides of zero can have a middle so near to it that its ratio means nothing.
    is_signed = min(pairs.get("min", (0.0,))) < 0
    if middle and not (is_signed and min(map(abs, pairs[middle])) < spread / 4):
        if ratios[middle] < 0 or _factor(ratios[middle]) > _SIZE_LEEWAY * growth:
            if middle == "median" or not _is_outlier(old, new):
                yield _Sign(agrees=False, about="the typical size of the values")
        elif _factor(ratios[middle]) <= _CLOSE:
            yield _Sign(agrees=True, about="the typical size of the values")
    elif "max" in ratios and _factor(ratios["max"]) > _EXTREME_LEEWAY * growth:
        yield _Sign(agrees=False, about="the range of the values")
    elif ratios.get("max") == 1 and "min" in pairs and len(set(pairs["min"])) == 1:
        yield _Sign(agrees=True, about="the range of the values")


def _is_outlier(old: ColumnProfile, new: ColumnProfile) -> bool:
    """Whether a few rows at a new maximum are enough to explain the rise of the mean."""
    rise = ((new.number("mean") or 0) - (old.number("mean") or 0)) * (new.rows or math.inf)
    return 0 < rise <= _OUTLIERS * ((new.number("max") or 0) - (old.number("max") or 0)) and (
        new.number("min") == old.number("min")
    )


def _all_scaled(ratios: Mapping[str, float]) -> bool:
    """Whether both ends and the middle moved by one factor, as a tax or an exchange rate does."""
    if not {"min", "max"} < ratios.keys() or min(ratios.values()) < 0:
        return False
    low, high = sorted((ratios["min"], ratios["max"]))
    is_steady = max(ratios.values()) / min(ratios.values()) < 1.04
    return is_steady and high / low < 1.005 and _factor(low) > 1.05


def _times(old: ColumnProfile, new: ColumnProfile, _: float) -> Iterator[_Sign]:
    """New rows leave the earliest time as it is. Another time zone moves it by whole half hours."""
    before, after = (_moment(each.figures.get("min")) for each in (old, new))
    if before is None or after is None:
        return
    shift = abs((after - before).total_seconds())
    # Hourly data that expires moves in the same way, but only forwards.
    may_have_expired = after > before and not (before.second or before.microsecond)
    if not shift:
        yield _Sign(agrees=True, about="the earliest time")
    elif shift <= _WIDEST_ZONE_SECONDS and shift % 1800 == 0 and not may_have_expired:
        yield _Sign(agrees=False, about="the time zone")


def _texts(old: ColumnProfile, new: ColumnProfile, _: float) -> Iterator[_Sign]:
    """Compare the values shown. Two samples of a large table may well have none in common."""
    before, after = old.values, new.values
    if not (before and after):
        return
    forms = [set(map(_form, values)) for values in (before, after)]
    lengths = [fmean(map(len, values)) for values in (before, after)]
    is_vocabulary = forms[0] == {"text"} and all(
        0 < (each.number("uniqueCount") or 0) <= min(len(each.values), (each.rows or 0) / 5)
        for each in (old, new)
    )
    if 2 * len(before & after) >= min(len(before), len(after)):
        if forms[0] != {"number"} or len(before & after) > 2:
            yield _Sign(agrees=True, about="the sampled values")
    elif forms[0].isdisjoint(forms[1]) or (
        min(len(before), len(after)) > 2 and _factor(lengths[1] / lengths[0]) > _LENGTH_LEEWAY
    ):
        yield _Sign(agrees=False, about="the form of the sampled values")
    elif is_vocabulary and before.isdisjoint(after):
        yield _Sign(agrees=False, about="the set of values")


def _form(value: str) -> str:
    return next((name for name, form in _FORMS.items() if form.fullmatch(value[:200])), "text")


def _factor(ratio: float) -> float:
    return max(abs(ratio), 1 / abs(ratio))


def _number(value: object) -> float | None:
    try:
        number = float(str(value))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _moment(value: object) -> datetime | None:
    if _form(str(value)) != "time":
        return None
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
