"""Finds what broke between schema versions, and in which version a stated change happened."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tidegate.catalog.model import Column, Drift, SchemaVersion
from tidegate.catalog.schemas import Schema, fits_type, history_of, known_column, same_type
from tidegate.core.changes import (
    Ambiguity,
    Change,
    Drop,
    Redefine,
    Rename,
    Retype,
    Supersede,
    as_flags,
)
from tidegate.core.errors import BadInput, did_you_mean
from tidegate.drift.renames import pair_up
from tidegate.drift.supersessions import place_supersession
from tidegate.runs.state import ChangesView


class Placed(NamedTuple):
    """A stated change, located in the history of a schema."""

    change: Change
    column: Column
    """As it was before the change."""
    step: int
    """The index in the history of the version that shows it; one past the end if none does."""


def find_drifts(versions: Sequence[SchemaVersion]) -> tuple[Drift, ...]:
    """Find each schema version that broke something, oldest first."""
    drifts = []
    for before, after in pairwise(history_of(versions)):
        found = list(differences(before, after))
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
    _refuse_taken_names(placed, history)
    first, last = min(each.step for each in placed), max(each.step for each in placed)
    before = history[max(first - 1, 0)]
    # With changes from several versions, a later one may be to a column added in between.
    added = {
        each.column.name: each.column for each in placed if not before.column(each.column.name)
    }
    return Drift(
        version=history[last].version if last < len(history) else upcoming,
        changes=_in_order((each.change for each in placed), before),
        columns_before=(*before.columns, *added.values()),
    )


def undone_changes(versions: Sequence[SchemaVersion], changes: Sequence[Change]) -> list[Change]:
    """Those of the stated changes that DataHub has shown, and shows undone by now.

    They look yet to come, but flags that are out of date are far more likely.
    """
    history = history_of(versions)

    def is_shown(change: Change, length: int) -> bool:
        try:
            return place(change, changes, history[:length]).step < length
        except BadInput:
            return False

    return [
        change
        for change in changes
        if history and not is_shown(change, len(history))
        if any(is_shown(change, length) for length in range(2, len(history)))
    ]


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


def counterpart(versions: Sequence[SchemaVersion], drift: Drift) -> Drift | None:
    """The same drift in another sibling's versions, which may be yet to show it."""

    def columns(each: Drift) -> set[tuple[str, str]]:
        doubts = {("ambiguous", doubt.column.casefold()) for doubt in each.ambiguities}
        return doubts | {
            (e.kind, (e.column if isinstance(e, Retype) else e.argument).casefold())
            for e in each.changes
        }

    if not history_of(versions):
        return None
    same = [each for each in find_drifts(versions)[-1:] if columns(each) == columns(drift)]
    if same or drift.ambiguities:
        return next(iter(same), None)
    return _located(versions, drift.changes)


def is_reverted(run: ChangesView, versions: Sequence[SchemaVersion]) -> bool:
    """Whether DataHub has shown the run's changes, and now shows every column as it was before.

    A run that was started ahead of the ingestion has not been reverted.
    """
    history = history_of(versions)
    earlier = [schema for schema in history if schema.version < run.key.version]
    later = history[len(earlier) :]
    for change in run.changes:
        if isinstance(change, Supersede) and not change.is_dropped:
            return False  # the old column has been there all along
        original = next(filter(None, (s.column(change.column) for s in reversed(earlier))), None)
        if original is None and isinstance(change, Retype) and change.old_type:
            original = Column(name=change.column, type=change.old_type)
        intact = [_has(schema, original or Column(name=change.column, type="")) for schema in later]
        if all(intact) or not intact[-1]:
            return False
    return bool(run.changes)


def place(change: Change, together: Sequence[Change], history: Sequence[Schema]) -> Placed:
    """Find a stated change in the schema's history, or raise `BadInput` if that contradicts it."""
    if not any(change.column in schema.position for schema in history):
        change = change.replace(column=known_column(history, change.column).name)
    match change:
        case Drop():
            step, column = _last_seen(change.column, history)
            return Placed(Drop(column=column.name), column, step)
        case Rename():
            return _place_rename(change, together, history)
        case Retype():
            return _place_retype(change, together, history)
        case Supersede():
            return Placed(*place_supersession(change, history))
        case Redefine():
            raise BadInput("No schema shows a redefinition.", "Propose it with `tidegate change`.")


def own_name(column: Column, parent: Column | None) -> str:
    """A field's name within its parent."""
    return column.name[len(parent.name) + 1 if parent else 0 :]


def differences(
    before: Schema,
    after: Schema,
    old_parent: Column | None = None,
    new_parent: Column | None = None,
) -> Iterator[Change | Ambiguity]:
    """Infer what broke between two schemas, or within one struct of each."""
    olds, news = before.children(old_parent), after.children(new_parent)
    kept = _same_named(_by_own_name(olds, old_parent), _by_own_name(news, new_parent), after)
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
            yield from differences(before, after, old, new)
        elif not same_type(old.type, new.type):
            yield Retype(column=old.name, new_type=new.type, old_type=old.type)


def _by_own_name(columns: Iterable[Column], parent: Column | None) -> dict[str, Column]:
    return {own_name(column, parent): column for column in columns}


def _same_named(
    olds: dict[str, Column], news: dict[str, Column], after: Schema
) -> list[tuple[Column, Column]]:
    spare = {after.key(name): column for name, column in news.items() if name not in olds}
    return [
        (old, new)
        for name, old in olds.items()
        if (new := news.get(name) or spare.pop(after.key(name), None))
    ]


def _in_order(changes: Iterable[Change], before: Schema) -> tuple[Change, ...]:
    def position(change: Change) -> tuple[int, str, str]:
        return before.position.get(change.column, len(before.columns)), change.column, change.kind

    return tuple(sorted(changes, key=position))


def _located(versions: Sequence[SchemaVersion], changes: Sequence[Change]) -> Drift | None:
    try:
        return locate(versions, changes)
    except BadInput:
        return None


def _has(schema: Schema, column: Column) -> bool:
    found = schema.column(column.name)
    return found is not None and same_type(found.type, column.type)


def _last_seen(name: str, history: Sequence[Schema]) -> tuple[int, Column]:
    """The step after the last version that has the column, and the column as it was there."""
    spelling = known_column(history, name).name
    # Where `id` and `ID` stood side by side, the one that stays is not the other in a new case.
    exact = any(
        name in schema.position and spelling in schema.position and name != spelling
        for schema in history
    )
    return next(
        (index + 1, column)
        for index, schema in reversed(list(enumerate(history)))
        if (column := schema.column(name)) and (column.name == name or not exact)
    )


def _place_rename(rename: Rename, together: Sequence[Change], history: Sequence[Schema]) -> Placed:
    flag = as_flags([rename])
    key = history[-1].key
    if key(rename.column) == key(rename.new_name):
        raise BadInput(
            f"{flag} changes only the case, which also differs between ingestions.",
            "Give a name that differs in more than case.",
        )
    step, old = _last_seen(rename.column, history)
    new_names = (other.new_name for other in together if isinstance(other, Rename))
    refilled = key(rename.column) in map(key, new_names)
    if refilled and (arrival := _arrival(rename.new_name, history)):
        # Another column took the old name at once, so only the new name's arrival shows.
        step, old = arrival, history[arrival - 1].column(rename.column) or old
    vacated = any(
        other.kind != "retype" and key(other.column) == key(rename.new_name) for other in together
    )
    earlier = history[:step]
    if earlier[-1].column(rename.new_name) and not vacated and not _came_later(rename, earlier):
        raise _name_is_taken(rename)
    since = history[step:] or history[-1:]
    # A person may type the new name in another case, but it is never the old column.
    found = (look(each, rename.new_name) for look in (Schema.column, Schema.find) for each in since)
    new = next((each for each in found if each and each.name != old.name), None)
    if new is None and step < len(history):
        raise _never_arrived(rename, history[step - 1], history[step])
    return Placed(Rename(column=old.name, new_name=new.name if new else rename.new_name), old, step)


def _refuse_taken_names(placed: Sequence[Placed], history: Sequence[Schema]) -> None:
    """No table can come from renaming a column while another, which stays, has the new name."""
    today = history[-1]
    vacated = {today.key(each.change.column) for each in placed if each.change.kind != "retype"}
    for change, _, step in placed:
        if not isinstance(change, Rename) or step < len(history):
            continue
        if today.column(change.new_name) and today.key(change.new_name) not in vacated:
            raise _name_is_taken(change)


def _name_is_taken(rename: Rename) -> BadInput:
    return BadInput(
        f"{as_flags([rename])} contradicts DataHub, where {rename.new_name!r} is another column.",
        f"Check the new name. If {rename.column!r} has been removed, ingest the table first.",
    )


def _never_arrived(rename: Rename, before: Schema, after: Schema) -> BadInput:
    added = [column.name for column in after.columns if not before.column(column.name)]
    hint = f"That version added: {', '.join(added[:12])}." if added else "Use --drop for that."
    return BadInput(
        f"{as_flags([rename])} contradicts DataHub: {rename.column!r} disappeared in schema "
        f"version {after.version}, and no {rename.new_name!r} has appeared.",
        did_you_mean(rename.new_name, added, hint),
    )


def _place_retype(retype: Retype, together: Sequence[Change], history: Sequence[Schema]) -> Placed:
    renames = (each for each in together if isinstance(each, Rename))
    names = [retype.column]
    names += (each.new_name for each in renames if each.column.casefold() == names[0].casefold())
    columns = [next(filter(None, map(schema.column, names)), None) for schema in history]
    current = columns[-1]
    if current is None:
        raise BadInput(
            f"{as_flags([retype])} contradicts DataHub, where {retype.column!r} no longer exists.",
            "If it was renamed too, add --rename.",
        )
    spelling = known_column(history, retype.column).name
    if not fits_type(retype.new_type, current.type):
        pending = retype.replace(column=spelling, old_type=current.type or None)
        return Placed(pending, current.replace(name=spelling), len(history))
    for step in range(len(history) - 1, 0, -1):
        old, new = columns[step - 1], columns[step]
        if old and new and not same_type(old.type, new.type):
            name = old.name if old.name.casefold() == spelling.casefold() else spelling
            shown = Retype(column=name, new_type=new.type, old_type=old.type)
            return Placed(shown, old.replace(name=name), step)
    raise BadInput(
        f"{spelling!r} is {current.type} in every version of the schema that DataHub retains.",
        "Give the type that it changes to.",
    )


def _arrival(name: str, history: Sequence[Schema]) -> int | None:
    """The step at which a column that exists now last appeared, if the history shows that."""
    absent = [index for index, schema in enumerate(history) if not schema.column(name)]
    return absent[-1] + 1 if absent and history[-1].column(name) else None


def _came_later(rename: Rename, history: Sequence[Schema]) -> bool:
    """A careful rename adds the new column first, and drops the old one afterwards."""
    return any(each.column(rename.column) and not each.column(rename.new_name) for each in history)
