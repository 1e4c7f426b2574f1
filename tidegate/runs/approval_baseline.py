"""When a waiting run looks at its facts again, and which differences void an approval."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from tidegate.catalog.fingerprints.comparing import compare
from tidegate.catalog.fingerprints.model import CatalogFingerprint, FactDifference, FactItem
from tidegate.core.value import digest_of
from tidegate.runs.state import Run

Successors = Mapping[str, str | None]
"""Each changed column, and the one that takes its place."""


def occasion_of(run: Run) -> str:
    """A new approval or a merge may be the last thing awaited, so neither waits for the clock."""
    merged = [each.repository for each in run.proposals if each.is_merged]
    return digest_of([[each.at for each in run.approvals], merged])


def is_time_to_look(run: Run, now: datetime) -> bool:
    """Once for each plan, and then only while an approval stands."""
    if run.plan is None:
        return False
    if run.footing is None or run.footing.plan != run.plan.digest:
        return True
    overdue = now - run.footing.looked_at >= run.policy.timing.poll_max
    return bool(run.approvals) and (overdue or run.footing.occasion != occasion_of(run))


def why_asking_again(run: Run) -> str | None:
    return run.footing.changed if run.footing and run.awaits_approval else None


def watched_columns(successors: Successors) -> list[str]:
    return list(dict.fromkeys([*successors, *filter(None, successors.values())]))


def surprises(
    run: Run, successors: Successors, before: CatalogFingerprint, now: CatalogFingerprint
) -> list[FactDifference]:
    """The differences that the plan does not predict."""
    forecast = _Forecast(run, successors, before, now)
    differences = (each for fact in compare(before, now) for each in fact.differences)
    return [each for each in differences if not forecast.predicts(each)]


def next_baseline(
    before: CatalogFingerprint, now: CatalogFingerprint, *, surprised: bool
) -> CatalogFingerprint:
    """What was seen in full is never given up for what was seen in part."""
    kept = {
        name: fact
        for name, fact in before.by_name.items()
        if name in now.by_name and not fact.unknown and (now.by_name[name].unknown or not surprised)
    }
    return now.replace(by_name=now.by_name | kept)


class _Forecast:
    def __init__(
        self, run: Run, successors: Successors, before: CatalogFingerprint, now: CatalogFingerprint
    ) -> None:
        self._run = run
        self._before, self._now = before, now
        self._old = list(successors)
        self._new = [new for new in successors.values() if new]
        self._retyped = [change.column for change in run.changes if change.kind == "retype"]
        self._successors = successors
        # In drift the columns have changed already, though DataHub may be yet to show it.
        self._old_may_go = run.old_columns_may_go

    def predicts(self, difference: FactDifference) -> bool:
        item, how = difference.item, difference.how
        if item is None:
            return False
        match difference.fact:
            case "schema":
                return self._predicts_column(item.key, how)
            case "terms":
                return self._is_carried(item) if how == "added" else self._has_gone(item.column)
            case "lineage":
                return how == "removed"
            case "assertions":
                return self._replaces_tests() if how == "removed" else not item.state
        return False

    def _predicts_column(self, name: str, how: str) -> bool:
        if how == "added":
            return _within(name, self._new)
        if how == "changed":
            return self._old_may_go and _within(name, self._retyped)
        return self._old_may_go and _within(name, self._old)

    def _is_carried(self, label: FactItem) -> bool:
        held = (
            each for facts in (self._before, self._now) for each in facts.by_name["terms"].items
        )
        sources = [
            old for old, new in self._successors.items() if new and _within(label.column, [new])
        ]
        return any(each.key == label.key and _within(each.column, sources) for each in held)

    def _has_gone(self, column: str) -> bool:
        """An old column takes its labels with it."""
        present = any(_within(each.key, [column]) for each in self._now.by_name["schema"].items)
        return _within(column, self._old) and not present

    def _replaces_tests(self) -> bool:
        """A test that names an old column is renamed or removed by the run's own edits."""
        return self._old_may_go and any(each.is_merged for each in self._run.proposals)


def _within(name: str, columns: Iterable[str]) -> bool:
    """Whether it is one of the columns, or a field nested in one."""
    return any(f"{name}.".casefold().startswith(f"{column}.".casefold()) for column in columns)
