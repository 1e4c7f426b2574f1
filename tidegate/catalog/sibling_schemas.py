"""Finds a change of schema that only one of a table's siblings shows yet.

Each sibling is ingested on its own schedule, spells types in its own way, and may hide columns.
So a sibling's schema is compared with its own past, and only that difference is carried over.
"""

from collections.abc import Sequence

from tidegate.catalog.model import Column, SchemaVersion
from tidegate.catalog.schemas import same_type, type_family

_Columns = dict[str, Column]


def ahead_of(own: SchemaVersion, sibling: Sequence[SchemaVersion]) -> tuple[Column, ...] | None:
    """The columns that `own` will have once it shows what the sibling does; None if it does."""
    history = [each for each in sibling if each.columns]
    if not history or (base := _nearest(history, own)) is history[-1]:
        return None
    ours, before, after = _by_name(own), _by_name(base), _by_name(history[-1])
    gone = [name for name in before if name not in after and name in ours]
    columns = [
        _retyped(column, before.get(name), after.get(name))
        for column in own.columns
        if (name := column.name.casefold()) not in gone
    ]
    position = 0
    for index, (name, new) in enumerate(after.items()):
        if name in ours:
            position = 1 + [each.name.casefold() for each in columns].index(name)
        elif name not in before:
            # In its own spelling of the type, a renamed column would look retyped too.
            nearest_first = sorted(gone, key=lambda old: abs(list(before).index(old) - index))
            alike = (e for e in (*nearest_first, *before) if e in ours)
            twin = next((e for e in alike if before[e].type == new.type), None)
            columns.insert(position, _spelt_like(new, before[twin], ours[twin]) if twin else new)
            position += 1
    return None if tuple(columns) == own.columns else tuple(columns)


def may_be_behind(sibling: SchemaVersion, own: Sequence[SchemaVersion]) -> bool:
    """Whether the sibling may only be showing one of our earlier schemas, as after a revert."""
    history = [each for each in own if each.columns]
    return lacks_previous(own) or _nearest(history, sibling) is not history[-1]


def lacks_previous(versions: Sequence[SchemaVersion]) -> bool:
    """Whether there was a version before the latest, and DataHub has not kept it."""
    numbers = [each.version for each in versions if not each.shown_by]
    return bool(numbers) and numbers[-1] > 1 and numbers[-1] - 1 not in numbers


def has_same_names(one: SchemaVersion, other: SchemaVersion) -> bool:
    """Whether both have the same columns, whatever their case, order and types."""
    return _by_name(one).keys() == _by_name(other).keys()


def _nearest(history: Sequence[SchemaVersion], other: SchemaVersion) -> SchemaVersion:
    """The latest of the versions that differ least from another sibling's."""
    theirs = _by_name(other)

    def distance(version: SchemaVersion) -> tuple[int, int]:
        ours = _by_name(version)
        shared = ours.keys() & theirs.keys()
        types = sum(_type_distance(ours[name].type, theirs[name].type) for name in shared)
        return len(ours.keys() ^ theirs.keys()), types

    return min(reversed(history), key=distance)


def _type_distance(one: str, other: str) -> int:
    if same_type(one, other):
        return 0
    if same_type(one.partition("(")[0], other.partition("(")[0]):
        return 1
    return 2 if type_family(one) == type_family(other) else 3


def _retyped(own: Column, before: Column | None, after: Column | None) -> Column:
    if before and after:
        was, now = (_type_distance(own.type, each.type) for each in (before, after))
        return own.replace(type=after.type) if was < now else own
    return own


def _spelt_like(new: Column, theirs: Column, ours: Column) -> Column:
    is_carried = new.description == theirs.description and theirs.description
    return new.replace(type=ours.type, **({"description": ours.description} if is_carried else {}))


def _by_name(version: SchemaVersion) -> _Columns:
    return {column.name.casefold(): column for column in version.columns}
