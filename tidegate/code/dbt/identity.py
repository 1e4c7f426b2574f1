"""Finds the table that a person means by a name, and the names that it has in the warehouse."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from tidegate.code.dbt.calls import CallKey, table_calls
from tidegate.code.dbt.lookup import Builders, TableLookup
from tidegate.code.dbt.manifest import DbtNode
from tidegate.code.dbt.names import Match, WarehouseNames
from tidegate.code.dbt.sandbox import UNKNOWN
from tidegate.core.table_name import TableName

_Built = tuple[WarehouseNames, DbtNode]


@dataclass(frozen=True)
class FoundTable:
    """One table, under the name by which SQL reads it."""

    name: TableName
    lookups: list[TableLookup]
    """How each dbt project knows it."""
    other_names: dict[TableName, str] = field(default_factory=dict)
    """Its names in other schemas that the code spells, each with any doubt about that."""


def find_table(
    projects: Sequence[WarehouseNames],
    given: TableName,
    direct: list[TableLookup],
    schemas_before: Callable[[str], Iterable[str]],
) -> FoundTable:
    """Find a table by its name in the warehouse, or by that of the model that builds it.

    `direct` are the lookups of `given` as a name in the warehouse. `schemas_before(table)` gives
    each qualifier with which the code spells a table.
    """
    built, doubt = _meant(projects, given, direct)
    if not built:
        return FoundTable(given, direct)
    names, node = built[0]
    name, others = _names_of(names, node, given, projects, schemas_before)
    builders = Builders(tuple(node for _, node in built), doubt, others)
    return FoundTable(name, [TableLookup(each, name, builders) for each in projects], others)


def _meant(
    projects: Sequence[WarehouseNames], given: TableName, direct: list[TableLookup]
) -> tuple[list[_Built], str]:
    """The nodes that the name means, with any doubt. None if the direct lookups say it all."""
    schema = direct[0].schema if direct else ""
    aliased = _distinct(
        (lookup.names, node)
        for lookup in direct
        for node, doubt in lookup.builders.items()
        if not schema or not doubt
    )
    sources = {key: doubt for each in direct for key, doubt in each.keys.items() if len(key) == 2}
    if schema and (aliased or "" in sources.values()):
        return (aliased if len(aliased) == 1 else []), ""
    called = _distinct(_called(projects, given.table, schema))
    named = [each for each in called if each[1].name.lower() == given.table]
    meant = named or aliased or called
    renamed = [each for each in named if each[0].alias(each[1]) != given.table]
    if sources and not schema:
        return _beside_sources(renamed, sources, given.table)
    if len(meant) > 1 and named and not renamed:
        return [], ""
    if len(meant) > 1 or (renamed and aliased):
        listed = ", ".join(sorted({node.name for _, node in (*meant, *aliased)})[:3])
        return meant, (
            f"Several models have the name or alias {given.table}, such as {listed}; "
            "name the table with its schema."
        )
    if meant and meant[0][0].fit(meant[0][1], schema) == Match.DOUBTFUL:
        return meant, f"The project seems to keep {given.table} in another schema than {schema}."
    return meant, ""


def _beside_sources(
    renamed: list[_Built], sources: Iterable[CallKey], name: str
) -> tuple[list[_Built], str]:
    """A name means the source, unless an aliased model has it too and does not read that source."""
    read = {call.arguments for _, node in renamed for call in table_calls(node.code)}
    if not renamed or not read.isdisjoint(sources):
        return [], ""
    return renamed, f"A source has a table {name} too; name the table with its schema."


def _called(projects: Sequence[WarehouseNames], model: str, schema: str) -> Iterator[_Built]:
    """The nodes that `ref(model)` gives, if they may be in the schema."""
    for names in projects:
        manifest = names.manifest
        latest = {
            each.model.lower(): each.node_name for each in manifest.versions if each.is_latest
        }
        for name, node in manifest.nodes.items():
            if (name.lower() == model or name == latest.get(model)) and names.fit(node, schema):
                yield names, node


def _distinct(built: Iterable[_Built]) -> list[_Built]:
    """Each node once, though several projects may hold it; as its own project has it, if any."""
    ordered = sorted(built, key=lambda each: each[1].package is each[0].manifest.project)
    return list({(node.location, node.name): (names, node) for names, node in ordered}.values())


def _names_of(
    names: WarehouseNames,
    node: DbtNode,
    given: TableName,
    projects: Sequence[WarehouseNames],
    schemas_before: Callable[[str], Iterable[str]],
) -> tuple[TableName, dict[TableName, str]]:
    """The name under which to look for the node's table, and its others with their doubts."""
    alias = names.alias(node)
    namesakes = [
        (each, other)
        for each in projects
        for other in each.aliased(alias)
        if (other.location, other.name) != (node.location, node.name)
    ]
    if given == (alias,) and not namesakes:
        return given, {}
    if len(given) > 1 and not names.is_short_for_schema(node, given[-2]):
        return TableName([*given[:-1], alias]), {}
    sources = dict(_source_schemas(projects, alias))
    spelt = Counter([*schemas_before(alias), *sources.values()])
    # A source that the model does not read may be a way to read the model.
    unread = [schema for key, schema in sources.items() if names.may_fill(node, key)]
    fits = dict.fromkeys(unread, Match.DOUBTFUL)
    fits |= {each: fit for each, _ in spelt.most_common() if (fit := names.fit(node, each))}
    fits = {each: fits[each] for each in fits if not _is_anothers(each, names, node, namesakes)}
    certain = [schema for schema, fit in fits.items() if fit == Match.EXACT]
    place = given[:-1] or (certain[0] if certain else names.usual_schema(node),)
    doubt = f"Only a real run knows whether {node.name} is built in the schema {{}}."
    return TableName([*place, alias]), {
        TableName([schema, alias]): "" if schema in certain else doubt.format(schema)
        for schema in fits
        if schema != place[-1]
    }


def _is_anothers(
    schema: str, names: WarehouseNames, node: DbtNode, namesakes: list[_Built]
) -> bool:
    """Whether another model with the same alias has the better claim to a schema."""
    own = names.claim(node, schema)
    return any(each.claim(other, schema) > own for each, other in namesakes)


def _source_schemas(
    projects: Sequence[WarehouseNames], table: str
) -> Iterator[tuple[CallKey, str]]:
    for manifest in (each.manifest for each in projects):
        for source in manifest.sources(table):
            if source.identifier.lower() == table:
                schema = manifest.evaluate(source.package, source.schema).lower()
                yield from [(source.key, schema)] if UNKNOWN not in schema else []
