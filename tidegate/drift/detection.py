"""What broke between one schema version and the next, and when a stated change happened."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from tidegate.catalog.model import Column, Drift, SchemaVersion
from tidegate.catalog.schemas import Schema, history_of, same_type
from tidegate.core.changes import Ambiguity, Change, Drop, Rename, Retype
from tidegate.core.errors import BadInput
from tidegate.drift.renames import pair_up
from tidegate.drift.stated import place
from tidegate.runs.keys import normalised
from tidegate.runs.state import ChangesView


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


def columns_before(
    versions: Sequence[SchemaVersion], version: int, changes: Sequence[Change]
) -> tuple[Column, ...]:
    """Empty if DataHub no longer retains the schema that the changes were made to."""
    drift = _located([each for each in versions if each.version <= version], changes)
    return drift.columns_before if drift else ()


def earlier_guesses(versions: Sequence[SchemaVersion], drift: Drift) -> list[int]:
    """The versions under which a run may have started before DataHub showed its changes.

    Such a run is keyed by the next version, and an unrelated edit can take that number first.
    """
    guesses = []
    known = [each for each in versions if each.version < drift.version - 1]
    while known and drift.changes and not drift.ambiguities:
        guess = _located(known, drift.changes)
        if guess is None or guess.version != known.pop().version + 1:
            break
        guesses.append(guess.version)
    return guesses


def _located(versions: Sequence[SchemaVersion], changes: Sequence[Change]) -> Drift | None:
    try:
        return locate(versions, changes)
    except BadInput:
        return None


def lasting_drifts(versions: Sequence[SchemaVersion], first_version: int) -> list[Drift]:
    """What is broken now, measured against the schema before `first_version`. Oldest first.

    Whatever came and went in between does not count. Each drift is the one that `tidegate drift`
    finds for the same changes, so that both arrive at one run.
    """
    seen = [each for each in versions if each.columns]
    burst = [each for each in seen if each.version < first_version][-1:]
    burst += [each for each in seen if each.version >= first_version]
    net = find_drifts([burst[0], burst[-1]]) if burst else ()
    if not net:
        return []
    unexplained, drifts = _parts(net[0]), []
    for drift in reversed(find_drifts(burst)):
        if _parts(drift) <= unexplained:
            unexplained -= _parts(drift)
            drifts.append(drift)
    if unexplained:
        drifts.append(_remainder(net[0], unexplained, versions))
    return sorted(drifts, key=lambda drift: drift.version)


def is_reverted(run: ChangesView, versions: Sequence[SchemaVersion]) -> bool:
    """Whether DataHub has shown the run's changes, and now shows every column as it was before.

    A run that was started ahead of the ingestion has not been reverted.
    """
    history = history_of(versions)
    earlier = [schema for schema in history if schema.version < run.key.version]
    later = history[len(earlier) :]
    for change in run.changes:
        original = next(filter(None, (s.find(change.column) for s in reversed(earlier))), None)
        if original is None and isinstance(change, Retype) and change.old_type:
            original = Column(name=change.column, type=change.old_type)
        intact = [_has(schema, original or Column(name=change.column, type="")) for schema in later]
        if all(intact) or not intact[-1]:
            return False
    return bool(run.changes)


def _has(schema: Schema, column: Column) -> bool:
    found = schema.find(column.name)
    return found is not None and same_type(found.type, column.type)


def _parts(drift: Drift) -> set[tuple[str, ...]]:
    undecided = {("ambiguous", each.column.casefold()) for each in drift.ambiguities}
    return undecided | set(map(tuple, normalised(drift.changes)))


def _remainder(net: Drift, parts: set[tuple[str, ...]], versions: Sequence[SchemaVersion]) -> Drift:
    """Changes that took several versions, or whose version has been partly undone."""
    nothing = Drift(version=net.version)
    rest = net.replace(
        changes=tuple(c for c in net.changes if _parts(nothing.replace(changes=(c,))) <= parts),
        ambiguities=tuple(
            a for a in net.ambiguities if _parts(nothing.replace(ambiguities=(a,))) <= parts
        ),
    )
    with suppress(BadInput):
        if not rest.ambiguities:
            return rest.replace(version=min(locate(versions, rest.changes).version, net.version))
    return rest
