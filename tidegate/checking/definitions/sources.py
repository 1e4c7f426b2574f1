"""dbt's sources as definitions. Their YAML only describes a table, so few edits of it count."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from tidegate.catalog.schemas import alike
from tidegate.checking.definitions.entries import Entry
from tidegate.checking.definitions.model import Body, Definition, Key, typed_column
from tidegate.checking.queries.shapes import Shape, ShapeColumn, UnlistedColumns, digest
from tidegate.code.dbt.manifest import Manifest, SourceTable
from tidegate.code.dbt.relations import SOURCE_DATABASE
from tidegate.code.dbt.yaml_nodes import child, items, text_of


def source_definitions(
    base: Manifest, branch: Manifest
) -> tuple[list[Definition], list[Definition]]:
    """The source tables of the base, and those of the branch.

    A column that only one of them lists is taken to be in both, unless it is a renamed one.
    """
    olds, news = _by_key(base), _by_key(branch)
    old_shapes, new_shapes = ({key: _shape(key, e[key]) for key in e} for e in (olds, news))
    for key in olds.keys() & news.keys():
        if old_shapes[key] != new_shapes[key]:
            old_shapes[key], new_shapes[key] = _aligned(old_shapes[key], new_shapes[key])
    return _definitions(olds, old_shapes), _definitions(news, new_shapes)


def no_longer_listed(base: Manifest, branch: Manifest) -> Iterator[tuple[Key, str, str]]:
    """The key and name of each source, with each column that is taken out of its list.

    To delete the whole list says nothing of any one column.
    """
    olds, news = _by_key(base), _by_key(branch)
    for key in sorted(olds.keys() & news.keys()):
        old, new = _shape(key, olds[key]).columns, _shape(key, news[key]).columns
        kept = {each.key for each in new} | dict(_renamed(old, new)).keys()
        gone = (each.name for each in old if new and each.name and each.key not in kept)
        yield from ((key, _table_name(news[key]), column) for column in gone)


def _by_key(manifest: Manifest) -> dict[Key, SourceTable]:
    return {(SOURCE_DATABASE, *map(str.lower, each.key)): each for each in manifest.sources()}


def _shape(key: Key, source: SourceTable) -> Shape:
    """It stays open, since YAML seldom lists every column."""
    rest = UnlistedColumns(digest(key))
    columns = tuple(
        typed_column(rest, text_of(column, "name"), text_of(column, "data_type"))
        for column in items(child(source.entry, "columns"))
    )
    return Shape(digest(source.schema.lower(), source.identifier.lower()), columns, (rest,))


def _aligned(old: Shape, new: Shape) -> tuple[Shape, Shape]:
    """Two shapes with the same columns in the same places, but for new names and new types."""
    successors = {each.key: each for each in new.columns} | dict(_renamed(old.columns, new.columns))
    matched = [(each, successors.get(each.key, each)) for each in old.columns]
    taken = {after.key for _, after in matched}
    matched += [(each, each) for each in new.columns if each.key not in taken]
    befores = (replace(before, type=before.type or after.type) for before, after in matched)
    afters = (replace(after, type=after.type or before.type) for before, after in matched)
    return replace(old, columns=tuple(befores)), replace(new, columns=tuple(afters))


def _renamed(
    olds: Sequence[ShapeColumn], news: Sequence[ShapeColumn]
) -> Iterator[tuple[str, ShapeColumn]]:
    """Each new entry that has the place and type of one that went, or else a similar name."""
    old_keys, new_keys = {each.key for each in olds}, {each.key for each in news}
    added = [each for each in news if each.key not in old_keys]
    for at, old in enumerate(olds):
        if old.key in new_keys:
            continue
        in_place = [news[at]] if len(olds) == len(news) and news[at].type == old.type else []
        fitting = (each for each in added if each in in_place or alike(old.name, each.name))
        if successor := next(fitting, None):
            added.remove(successor)
            yield old.key, successor


def _definitions(
    sources: Mapping[Key, SourceTable], shapes: Mapping[Key, Shape]
) -> list[Definition]:
    return [
        Definition(
            key,
            "source",
            source.location,
            "",
            partial(_table_name, source),
            partial(Body, declared=shapes[key]),
            shapes[key],
            unique=partial(_unique_sets, source),
        )
        for key, source in sources.items()
    ]


def _table_name(source: SourceTable) -> str:
    name, table = source.key
    schema = name if "{" in source.schema else source.schema
    is_own = "{" not in source.identifier and source.identifier != table
    return f"{schema}.{source.identifier if is_own else table.lower()}"


def _unique_sets(source: SourceTable) -> list[tuple[str, ...]]:
    return list(Entry(source.location, source.entry).unique_sets())
