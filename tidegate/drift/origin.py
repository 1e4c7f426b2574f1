"""Works out, from the schema that a run starts from, what it has to repair today."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from tidegate.catalog.field_types import is_native_type_of
from tidegate.catalog.model import Column, Drift, SchemaVersion
from tidegate.core.changes import Ambiguity, Change, Drop, Rename
from tidegate.drift.timeline import Timeline
from tidegate.patching.model import FilePatch
from tidegate.patching.past_schemas import PastSchema, reuses_names
from tidegate.runs.decisions.documents import RunRecord


class Composed(NamedTuple):
    """All versions since a run's origin, taken together."""

    changes: tuple[Change, ...]
    ambiguities: tuple[Ambiguity, ...]
    past: tuple[PastSchema, ...]
    """The origin, and then the other schemas that code may follow."""


def compose(
    timeline: Timeline, origin: int, named_version: int, said: Sequence[Drift] = ()
) -> Composed:
    """Compose the versions after step `origin`. `named_version` is the one in the run's key.

    `said` is all that people have stated, mistakes included, since code may follow those too.
    """
    origin = _before_undone_swap(timeline, origin)
    net = timeline.since(origin)
    changes, ambiguities = list(net.changes), list(net.ambiguities)
    for step, change in timeline.newcomers(origin):
        # One that came and went while the run was open matters only to code that reads it.
        is_fleeting = timeline.schemas[step].version >= named_version
        if not isinstance(change, Ambiguity):
            changes += [] if is_fleeting and isinstance(change, Drop) else [change]
        elif not is_fleeting:
            ambiguities.append(change)
    mistaken = filter(None, (_never_came(timeline, statement) for statement in said))
    past = (*_past_schemas(timeline, origin), *mistaken)
    return Composed(tuple(changes), tuple(ambiguities), past)


def reverted_to(
    timeline: Timeline, origin: int, originals: Mapping[int, Sequence[FilePatch]]
) -> list[PastSchema]:
    """The schemas that earlier runs began from, each with the files that were mended in it.

    `originals` has those files as they were, by the version that was each run's origin.
    """
    steps = ((timeline.step_before(version), files) for version, files in originals.items())
    return [
        _past(timeline.since(step)).with_originals(files)
        for step, files in steps
        if step < origin and files
    ]


def covering(records: Iterable[RunRecord], version: int) -> list[RunRecord]:
    """The drift runs that are done, and took this schema version into account. Latest first."""
    found = (
        each
        for each in records
        if each.kind == "drift" and each.state.is_done
        if each.first_schema_version <= version <= each.last_schema_version
    )
    return sorted(found, key=lambda e: (e.last_schema_version, len(e.run_id), e.run_id))[::-1]


def unhandled_before(
    records: Sequence[RunRecord], drifts: Iterable[Drift], version: int
) -> tuple[int, list[int]]:
    """Where a run for this version starts, and the breaking versions before that without a run.

    A run that repairs again starts where the earlier one did. The versions come newest first.
    """
    version = min([version, *(each.first_schema_version for each in covering(records, version))])
    ends = (each.last_schema_version for each in records if each.state.is_done)
    handled = max((each for each in ends if each < version), default=0)
    found = (each.version for each in drifts if handled < each.version < version)
    return version, sorted(found, reverse=True)


def with_versions(
    kept: Sequence[SchemaVersion], read: Sequence[SchemaVersion]
) -> tuple[SchemaVersion, ...]:
    """Add what DataHub shows to the versions that a run has kept, since DataHub forgets old ones.

    A hard delete restarts the count, and then the latest schema is given the next number.
    """
    kept = _with_full_types(kept, read)
    last = kept[-1].version if kept else 0
    versions = [*kept, *(each for each in read if each.version > last)]
    if read and read[-1].columns != versions[-1].columns:
        versions.append(read[-1].replace(version=last + 1))
    return tuple(versions)


def _with_full_types(
    kept: Sequence[SchemaVersion], read: Sequence[SchemaVersion]
) -> list[SchemaVersion]:
    """Correct the Avro types of versions that were kept with DataHub's native ones."""
    today = {(each.version, column.name): column.type for each in read for column in each.columns}
    full = {
        (column.name, column.type): now
        for each in kept
        for column in each.columns
        if (now := today.get((each.version, column.name)))
        if is_native_type_of(column.type, column.name, now)
    }
    if all(native == now for (_, native), now in full.items()):
        return list(kept)

    def corrected(version: int, column: Column) -> Column:
        known = full.get((column.name, column.type))
        if known is not None:
            return column.replace(type=today.get((version, column.name), known))
        is_only_a_name = column.type == column.name.rpartition(".")[2]
        return column.replace(type="") if is_only_a_name else column

    return [e.replace(columns=tuple(corrected(e.version, c) for c in e.columns)) for e in kept]


def _before_undone_swap(timeline: Timeline, origin: int) -> int:
    """A swap and its undoing have one marker, so code marked for the first would look repaired."""
    swap = set(_renames_that_reuse(timeline.since(origin).changes))
    earlier = reversed(range(origin)) if swap else ()
    return next((e for e in earlier if set(timeline.renames_between(e, origin)) == swap), origin)


def _past_schemas(timeline: Timeline, origin: int) -> tuple[PastSchema, ...]:
    first, today = _past(timeline.since(origin)), timeline.schemas[-1]
    found, known = [first], set(map(today.key, first.columns))
    swaps = {tuple(_renames_that_reuse(first.changes))}
    later = range(origin + 1, len(timeline.schemas) - 1)
    has_reuse = any(
        reuses_names(timeline.renames_between(start, end))
        for start, end in combinations(range(origin, len(timeline.schemas)), 2)
    )
    for step in (*later, *range(origin - 1, -1, -1)):
        past = _past(timeline.since(step))
        changed = dict.fromkeys(each.column for each in past.changes)
        signs = tuple(name for name in changed if today.key(name) not in known)
        known.update(map(today.key, signs))
        if has_reuse and changed and step in later:
            # Code that is half way there looks finished, so all its names must tell its version.
            signs = tuple(name for name in past.columns if name not in first.columns)
            newer = (e.name for schema in timeline.schemas[step:] for e in schema.children(None))
            past = past.replace(newer=tuple(sorted(set(newer) - past.columns.keys())))
        left = {each.column for each in past.changes if isinstance(each, Rename | Drop)}
        past = past.replace(reused=tuple(e for e in signs if e in left and today.column(e)))
        swap = _renames_that_reuse(timeline.renames_between(origin, step)) if step > origin else ()
        marked = () if swap in swaps else swap
        swaps.add(swap)
        if signs or (marked and past.changes):
            found.append(
                past.replace(signs=signs, since_origin=marked, is_before_origin=step < origin)
            )
    return tuple(found)


def _never_came(timeline: Timeline, statement: Drift) -> PastSchema | None:
    """The schema that a statement foretold, if it has a name that the table has never had."""
    step = timeline.step_before(statement.version)
    renames = (each for each in statement.changes if isinstance(each, Rename))
    names = {e.column: e.new_name for e in renames if e.column in timeline.schemas[step].position}
    signs = tuple(e for e in names.values() if not any(s.column(e) for s in timeline.schemas))
    if not signs:
        return None
    real = _past(timeline.since(step))
    moved = {each.column for each in real.changes if isinstance(each, Rename | Drop)}
    stayed = (Rename(column=new, new_name=old) for old, new in names.items() if old not in moved)
    changes = (
        each.replace(column=names.get(each.column, each.column))
        for each in real.changes
        if not (isinstance(each, Rename) and names.get(each.column) == each.new_name)
    )
    columns = {names.get(name, name): kind for name, kind in real.columns.items()}
    return PastSchema(columns=columns, changes=(*changes, *stayed), signs=signs)


def _past(net: Drift) -> PastSchema:
    """Until a person says otherwise, a column whose fate is in doubt is simply gone."""
    gone = (Drop(column=each.column) for each in net.ambiguities)
    columns = {each.name: each.type for each in net.columns_before}
    return PastSchema(columns=columns, changes=(*net.changes, *gone))


def _renames_that_reuse(changes: Sequence[Change]) -> tuple[Rename, ...]:
    renames = (each for each in changes if isinstance(each, Rename))
    return tuple(e.replace(inferred_because=None) for e in renames) if reuses_names(changes) else ()
