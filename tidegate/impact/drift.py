"""What broke between one schema version and the next, and when a stated change happened."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from tidegate.impact.renames import pair_up
from tidegate.impact.schemas import Schema, history_of, same_type
from tidegate.impact.stated import place
from tidegate.model.catalog import Column, Drift, SchemaVersion
from tidegate.model.changes import Ambiguity, Change, Drop, Rename, Retype


def find_drifts(versions: Sequence[SchemaVersion]) -> tuple[Drift, ...]:
    """Each version that broke something, oldest first."""
    drifts = []
    for before, after in pairwise(history_of(versions)):
        found = list(_differences(before, after, None, None))
        if found:
            changes = (each for each in found if not isinstance(each, Ambiguity))
            drifts.append(
                Drift(
                    version=after.version,
                    changes=_in_order(changes, before),
                    ambiguities=tuple(each for each in found if isinstance(each, Ambiguity)),
                    columns_before=before.columns,
                )
            )
    return tuple(drifts)


def locate(versions: Sequence[SchemaVersion], changes: Sequence[Change]) -> Drift:
    """The stated changes as the catalog spells them, and the version that first showed them all.

    That is the version after the latest while DataHub does not show them yet. Where DataHub has
    no schema at all there is nothing to check them against, and they are taken as they are.
    """
    history = history_of(versions)
    upcoming = versions[-1].version + 1 if versions else 1
    if not history or not changes:
        return Drift(version=upcoming, changes=tuple(changes))
    placed = [place(change, changes, history) for change in changes]
    first, last = min(each.step for each in placed), max(each.step for each in placed)
    before = history[first - 1]
    # With changes from several versions, a later one may be to a column added in between.
    added = {each.column.name: each.column for each in placed if not before.find(each.column.name)}
    return Drift(
        version=history[last].version if last < len(history) else upcoming,
        changes=_in_order((each.change for each in placed), before),
        columns_before=(*before.columns, *added.values()),
    )


def _differences(
    before: Schema, after: Schema, old_parent: Column | None, new_parent: Column | None
) -> Iterator[Change | Ambiguity]:
    olds, news = before.children(old_parent), after.children(new_parent)
    kept = _same_named(_by_own_name(olds, old_parent), _by_own_name(news, new_parent))
    renames, undecided = pair_up(olds, news, kept)
    for pairing in renames:
        yield Rename(
            column=pairing.old.name, new_name=pairing.new.name, inferred_because=pairing.reason
        )
    successors = dict(kept) | {pairing.old: pairing.new for pairing in renames}
    candidates = defaultdict(list)
    for pairing in sorted(undecided, key=lambda pairing: -pairing.strength):
        candidates[pairing.old].append(pairing.new.name)
    for old in olds:
        new = successors.get(old)
        if old in candidates:
            yield Ambiguity(column=old.name, candidates=tuple(candidates[old]))
        elif new is None:
            yield Drop(column=old.name)
        elif before.children(old) and (after.children(new) or same_type(old.type, new.type)):
            # A struct's own type spells out its fields; comparing it would count them twice.
            yield from _differences(before, after, old, new)
        elif not same_type(old.type, new.type):
            yield Retype(column=old.name, new_type=new.type, old_type=old.type)


def _by_own_name(columns: Iterable[Column], parent: Column | None) -> dict[str, Column]:
    return {column.name[len(parent.name) + 1 if parent else 0 :]: column for column in columns}


def _same_named(olds: dict[str, Column], news: dict[str, Column]) -> list[tuple[Column, Column]]:
    spare = {name.casefold(): column for name, column in news.items() if name not in olds}
    return [
        (old, new)
        for name, old in olds.items()
        if (new := news.get(name) or spare.pop(name.casefold(), None))
    ]


def _in_order(changes: Iterable[Change], before: Schema) -> tuple[Change, ...]:
    end = len(before.columns)
    return tuple(
        sorted(
            changes,
            key=lambda each: (before.position.get(each.column, end), each.column, each.kind),
        )
    )
