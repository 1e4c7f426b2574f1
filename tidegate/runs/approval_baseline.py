"""Decides when a waiting run re-reads the catalog, and which differences void an approval."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from tidegate.catalog.fingerprints.computing import compare
from tidegate.catalog.fingerprints.model import CatalogFingerprint, FactDifference, FactItem
from tidegate.core.value import digest_of
from tidegate.runs.endings import has_merged
from tidegate.runs.state import Run

Successors = Mapping[str, str | None]
"""Each changed column, and the one that takes its place."""


def progress_digest(run: Run) -> str:
    """Digest the approvals and merges. A new one may end the wait, so it forces a check."""
    merged = [each.repository for each in run.proposals if each.is_merged]
    return digest_of([[each.at for each in run.approvals], merged])


def is_recheck_due(run: Run, now: datetime) -> bool:
    """Whether to re-read the catalog: once per plan, and then only while an approval stands."""
    # Once a direct change is merged, an approval has nothing left to hold back.
    if run.plan is None or (run.is_direct and has_merged(run)):
        return False
    if run.footing is None or run.footing.plan != run.plan.digest:
        return True
    overdue = now - run.footing.looked_at >= run.policy.timing.poll_max
    return bool(run.approvals) and (overdue or run.footing.occasion != progress_digest(run))


def why_asking_again(run: Run) -> str | None:
    """Say which changed facts voided the last approval, while the run awaits a new one."""
    return run.footing.changed if run.footing and run.awaits_approval else None


def watched_columns(successors: Successors) -> list[str]:
    """List the changed columns under their old and their new names."""
    return list(dict.fromkeys([*successors, *filter(None, successors.values())]))


def unexpected_differences(
    run: Run, successors: Successors, before: CatalogFingerprint, now: CatalogFingerprint
) -> list[FactDifference]:
    """List the differences between two fingerprints that the plan does not predict."""
    if run.moved_urns and before.deleted != now.deleted:
        return []  # where the table is now is part of the plan's digest
    expected = _ExpectedChanges(run, successors, before, now)
    differences = (each for fact in compare(before, now) for each in fact.differences)
    return [each for each in differences if not expected.predicts(each)]


def next_baseline(
    before: CatalogFingerprint, now: CatalogFingerprint, *, surprised: bool
) -> CatalogFingerprint:
    """Choose the next baseline. A fact seen in full is never replaced by one seen in part."""
    kept = {
        name: fact
        for name, fact in before.by_name.items()
        if name in now.by_name and not fact.unknown and (now.by_name[name].unknown or not surprised)
    }
    return now.replace(by_name=now.by_name | kept)


@dataclass(frozen=True)
class _ExpectedChanges:
    """The changes to the catalog that the run's own plan brings about, or that leave it true."""

    run: Run
    successors: Successors
    before: CatalogFingerprint
    now: CatalogFingerprint

    def predicts(self, difference: FactDifference) -> bool:
        item, how = difference.item, difference.how
        if item is None:
            return False
        # In drift the columns have changed already, though DataHub may be yet to show it.
        old_may_go = self.run.old_columns_may_go
        match difference.fact, how:
            case "schema", "added" | "changed" if self._is_unrelated(item.key):
                return True
            case "schema", "removed" if self.run.key.kind == "drift" and self._is_unrelated(
                item.key
            ):
                return True  # it becomes one of the run's changes, and the plan judges it
            case "schema", "added":
                return _within(item.key, filter(None, self.successors.values()))
            case "schema", "changed":
                retyped = (each.column for each in self.run.changes if each.kind == "retype")
                return old_may_go and _within(item.key, retyped)
            case "schema", _:
                return old_may_go and _within(item.key, self.successors)
            case "terms", _:
                return self._is_carried(item) if how == "added" else self._has_gone(item.column)
            case "assertions", "removed":
                # A test that names an old column is renamed or removed by the run's own edits.
                return old_may_go and any(each.is_merged for each in self.run.proposals)
            case "assertions", _:
                return not item.state
        return difference.fact == "lineage" and how == "removed"

    def _is_unrelated(self, column: str) -> bool:
        """Should such a column alter the edits, the plan's digest says so."""
        watched = watched_columns(self.successors)
        was_known = self.before.by_name["schema"].count > 0
        return was_known and not (self.run.rests_on_all_columns or _within(column, watched))

    def _is_carried(self, label: FactItem) -> bool:
        held = (*self.before.by_name["terms"].items, *self.now.by_name["terms"].items)
        moves = self.successors.items()
        sources = [old for old, new in moves if new and _within(label.column, [new])]
        return any(each.key == label.key and _within(each.column, sources) for each in held)

    def _has_gone(self, column: str) -> bool:
        """An old column takes its labels with it."""
        present = any(_within(each.key, [column]) for each in self.now.by_name["schema"].items)
        return _within(column, self.successors) and not present


def _within(name: str, columns: Iterable[str]) -> bool:
    """Whether it is one of the columns, or a field nested in one."""
    return any(f"{name}.".casefold().startswith(f"{column}.".casefold()) for column in columns)
