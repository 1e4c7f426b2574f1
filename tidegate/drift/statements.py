"""Places what people have stated with flags among the versions of a schema, as those grow."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from tidegate.catalog.model import Column, Drift, SchemaVersion
from tidegate.catalog.schemas import Schema, fits_type, same_type
from tidegate.catalog.sibling_schemas import lacks_previous
from tidegate.core.changes import Change, Drop, Rename, Retype
from tidegate.core.errors import BadInput
from tidegate.drift.detection import Placed, place

_UNRECORDED_TYPE = "unrecorded"


@dataclass
class Placement:
    """The schemas, with those that only a statement tells of, and the stated changes among them."""

    schemas: list[Schema]
    by_step: dict[int, list[Change]] = field(default_factory=dict)
    """The changes that lead to the schema with that index."""
    leaps: list[tuple[int, Rename, int]] = field(default_factory=list)
    """Renames between the step at which the old name went and a later one that has the new."""
    unshown: tuple[Change, ...] = ()
    """The changes that DataHub does not show yet. If there are any, they make the last schema."""

    def add(self, step: int, change: Change) -> None:
        """Note a change, in place of whatever was stated earlier and contradicts it."""
        others = self.by_step.setdefault(step, [])
        others[:] = [*(each for each in others if not _is_overruled(each, change)), change]
        if isinstance(change, Drop):
            self.leaps = [e for e in self.leaps if (e[0], e[1].column) != (step, change.column)]


def place_statements(history: Sequence[Schema], stated: Sequence[Drift]) -> Placement:
    """Place each stated change where it first showed. One that DataHub contradicts is left out."""
    placement, swaps = Placement(list(history)), {}
    for statement in stated:
        if swap := _swapped(statement.changes):
            swaps[statement] = _schemas_that_swap(placement, swap, statement.version)
    schemas = placement.schemas
    for number, statement in enumerate(stated, 1):
        swap = _swapped(statement.changes)
        later = [change for each in stated[number:] for change in each.changes]
        for change in statement.changes:
            if change in swap and swaps[statement]:
                for shown in swaps[statement]:
                    placement.add(schemas.index(shown), change)
            elif found := _first_shown(change, statement, schemas):
                is_corrected = any(_is_overruled(change, each) for each in later)
                if found.step < len(schemas) or not is_corrected:
                    _note(placement, found)
    if pending := placement.by_step.get(len(schemas)):
        placement.unshown = tuple(pending)
        schemas.append(applied(schemas[-1], pending, schemas[-1].version + 1)[0])
    return placement


def applied(
    schema: Schema, changes: Sequence[Change], version: int | None = None
) -> tuple[Schema, dict[str, str]]:
    """The schema once the changes are made, and each column's name before them."""
    names = {each.column: each.new_name for each in changes if isinstance(each, Rename)}
    types = {each.column: each.new_type for each in changes if isinstance(each, Retype)}
    # A column that was added under a new name, ahead of the rename, gives way to the old one.
    gone = {each.column for each in changes if isinstance(each, Drop)}
    gone |= set(names.values()) - names.keys()
    columns: dict[str, Column] = {}
    waiting: list[tuple[Column | None, str]] = [(None, "")]
    for parent, prefix in waiting:
        for old in schema.children(parent):
            if old.name not in gone:
                own = old.name[len(parent.name) :] if parent else old.name
                name = names.get(old.name, prefix + own)
                columns[old.name] = old.replace(name=name, type=types.get(old.name, old.type))
                waiting.append((old, name))
    after = SchemaVersion(
        version=version or schema.version,
        columns=tuple(columns[each.name] for each in schema.columns if each.name in columns),
        case_sensitive=schema.case_sensitive,
    )
    return Schema(after), {column.name: old for old, column in columns.items()}


def undone(version: SchemaVersion, changes: Sequence[Change]) -> SchemaVersion:
    """The schema before the renames and drops, as version 0, for a table first seen after them."""
    schema = Schema(version)
    gone = [e for e in changes if isinstance(e, Rename | Drop) and not schema.find(e.column)]
    back = [
        Rename(column=new.name, new_name=each.column)
        for each in gone
        if isinstance(each, Rename) and (new := schema.find(each.new_name))
    ]
    before, _ = applied(schema, back)
    dropped = (Column(name=e.column, type="") for e in gone if not before.find(e.column))
    return version.replace(version=0, columns=(*before.columns, *dropped))


def with_stated_past(
    versions: Sequence[SchemaVersion], changes: Sequence[Change]
) -> tuple[SchemaVersion, ...]:
    """Where DataHub has not kept the version before its latest, work that out from the changes."""
    if not (lacks_previous(versions) and versions[0].columns):
        return tuple(versions)
    oldest = versions[0]
    before = Schema(undone(oldest, changes))
    retyped = [
        Retype(column=column.name, new_type=each.old_type or _UNRECORDED_TYPE)
        for each in changes
        if isinstance(each, Retype) and (column := before.find(each.column))
        if fits_type(each.new_type, column.type)
    ]
    columns = applied(before, retyped)[0].columns
    if columns == oldest.columns:
        return tuple(versions)
    return oldest.replace(version=oldest.version - 1, columns=columns), *versions


def _first_shown(change: Change, statement: Drift, history: Sequence[Schema]) -> Placed | None:
    """Later versions must not move a change: once it is reverted, it would look yet to come.

    Nor is it yet to come once DataHub has shown something else becoming of its column.
    """
    awaited: list[Placed] = []
    lengths = range(max(sum(e.version <= statement.version for e in history), 1), len(history) + 1)
    for length in lengths:
        with suppress(BadInput):
            found = place(change, statement.changes, history[:length])
            if found.step < length:
                return found
            awaited.append(found)
    if len(awaited) < len(lengths) or _has_another_type(change, history[-1]):
        return None
    return awaited[-1]


def _has_another_type(change: Change, today: Schema) -> bool:
    """Whether a column that was to be retyped no longer has the type that it had then."""
    column = today.column(change.column)
    if not (isinstance(change, Retype) and change.old_type and column):
        return False
    return not same_type(change.old_type, column.type)


def _note(placement: Placement, found: Placed) -> None:
    change, step, schemas = found.change, found.step, placement.schemas
    if isinstance(change, Rename) and step < len(schemas):
        arrival = next(i for i in range(step, len(schemas)) if schemas[i].column(change.new_name))
        if arrival > step:
            placement.by_step.setdefault(step, [])
            placement.leaps.append((step, change, arrival))
            return
    placement.add(step, change)


def _swapped(changes: Sequence[Change]) -> list[Rename]:
    """The renames that only pass names round, which leaves the same names in the schema."""
    renames = [each for each in changes if isinstance(each, Rename)]
    while True:
        olds, news = {e.column for e in renames}, {e.new_name for e in renames}
        circling = [each for each in renames if each.new_name in olds and each.column in news]
        if len(circling) == len(renames):
            return circling
        renames = circling


def _schemas_that_swap(placement: Placement, swap: Sequence[Rename], version: int) -> list[Schema]:
    """Each schema in which the names changed places. Where none shows that, a copy is put in."""
    schemas = placement.schemas
    latest = max((i for i, each in enumerate(schemas) if each.version < version), default=0)
    shown = [
        after
        for before, after in pairwise(schemas[max(latest - 1, 0) :])
        if all(before.position.get(e.column, -1) == after.position.get(e.new_name) for e in swap)
    ]
    if shown or not all(each.column in schemas[latest].position for each in swap):
        return shown
    schemas.insert(latest + 1, applied(schemas[latest], swap, schemas[latest].version + 1)[0])
    return [schemas[latest + 1]]


def _is_overruled(earlier: Change, later: Change) -> bool:
    if earlier.column == later.column:
        return {earlier.kind, later.kind} != {"rename", "retype"}
    if isinstance(earlier, Rename) and isinstance(later, Rename):
        return earlier.new_name == later.new_name
    return False
