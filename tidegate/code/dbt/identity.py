"""Finds the table that a person means by a name, and the names that it has in the warehouse."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tidegate.code.dbt.calls import CallKey
from tidegate.code.dbt.lookup import Known, TableLookup
from tidegate.code.dbt.manifest import DbtNode, SourceTable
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


class TableFinder:
    """Finds a table by its name in the warehouse, or by that of its model or source.

    `lookups(name)` looks a name up as one in the warehouse. `schemas_before(table)` gives each
    qualifier with which the code spells a table.
    """

    def __init__(
        self,
        projects: Sequence[WarehouseNames],
        lookups: Callable[[TableName], list[TableLookup]],
        schemas_before: Callable[[str], Iterable[str]],
    ) -> None:
        self._projects = projects
        self._lookups = lookups
        self._schemas_before = schemas_before

    def find(self, given: TableName) -> FoundTable:
        """The table that a name means."""
        name, known = self._as_model(given)
        if not known and (called := self._source_called(given)):
            name, known = self._as_source(*called, given)
        if not known:
            return FoundTable(given, self._lookups(given))
        return self._found(name, known)

    def built_by(self, names: WarehouseNames, node: DbtNode) -> FoundTable:
        """The table of a project's node, whatever else has its name."""
        name, others = self._names_of(names, node, TableName([names.alias(node)]))
        return self._found(name, Known((node,), "", others))

    def _found(self, name: TableName, known: Known) -> FoundTable:
        lookups = [TableLookup(each, name, known) for each in self._projects]
        return FoundTable(name, lookups, dict(known.other_names))

    def _source_called(self, given: TableName) -> tuple[WarehouseNames, SourceTable] | None:
        """The one source that `source(*given)` names, if no table in the warehouse has the name."""
        if len(given) > 2 or any("" in each.keys.values() for each in self._lookups(given)):
            return None
        called = {
            source.key: (names, source)
            for names in self._projects
            for source in names.manifest.sources(given.table)
            if given == TableName(source.key[-len(given) :]).folded()
        }
        is_taken = len(given) == 1 and any(each.keys for each in self._lookups(given))
        if len(called) != 1 or is_taken or self._is_read_directly(given):
            return None
        return next(iter(called.values()))

    def _as_source(
        self, names: WarehouseNames, source: SourceTable, given: TableName
    ) -> tuple[TableName, Known]:
        place = _place_of(names, source)
        if len(given) == 1:  # it still means any other table of that name
            return given, Known(other_names={place: ""}, source=source.key)
        name, known = self._as_model(place)
        return name, replace(known or Known(), source=source.key)

    def _is_read_directly(self, name: TableName) -> bool:
        """Whether SQL reads a table of this name, which then is one in the warehouse."""
        return len(name) == 2 and name[0] in self._schemas_before(name.table)

    def _as_model(self, given: TableName) -> tuple[TableName, Known | None]:
        built, doubt = self._models_meant(given)
        if not built:
            return given, None
        name, others = self._names_of(*built[0], given)
        return name, Known(tuple(node for _, node in built), doubt, others)

    def _models_meant(self, given: TableName) -> tuple[list[_Built], str]:
        """The nodes that the name means, with any doubt. None if the lookups say it all."""
        direct, table = self._lookups(given), given.table
        schema = given[-2] if len(given) > 1 else ""
        aliased = _distinct(
            (lookup.names, node)
            for lookup in direct
            for node, doubt in lookup.builders.items()
            if not schema or not doubt
        )
        sources = {key: doubt for e in direct for key, doubt in e.keys.items() if len(key) == 2}
        if schema and (aliased or "" in sources.values()):
            return (aliased if len(aliased) == 1 else []), ""
        called = _distinct(self._models_called(table, schema))
        if sources and not schema:
            return self._beside_sources(called, sources, table)
        named = [each for each in called if each[1].name.lower() == table]
        meant = named or aliased or called
        rivals = _distinct([*meant, *aliased]) if _renamed(named, table) else meant
        if len(rivals) > 1:
            return meant, _several(rivals, table)
        if meant and meant[0][0].fit(meant[0][1], schema) == Match.DOUBTFUL:
            return meant, f"The project seems to keep {table} in another schema than {schema}."
        return meant, ""

    def _models_called(self, model: str, schema: str) -> Iterator[_Built]:
        """The nodes that `ref(model)` gives, if they may be in the schema."""
        for names in self._projects:
            versions = (each for each in names.manifest.versions if each.is_latest)
            latest = {each.model.lower(): each.node_name for each in versions}
            for name, node in names.manifest.nodes.items():
                if (name.lower() == model or name == latest.get(model)) and names.fit(node, schema):
                    yield names, node

    def _beside_sources(
        self, called: list[_Built], sources: Iterable[CallKey], table: str
    ) -> tuple[list[_Built], str]:
        """A bare name means the sources, unless they are a model's tables or its rivals."""
        if any(names.is_built_from(node, key) for names, node in called for key in sources):
            return [], ""
        if renamed := _renamed(called, table):
            return renamed, f"A source has a table {table} too; name the table with its schema."
        schemas = self._source_schemas(table).values()
        if len(called) == 1 and schemas:
            [(_, node)] = called
            if all(self._fit(node, each) == Match.EXACT for each in schemas):
                return called, ""
        return [], ""

    def _names_of(
        self, names: WarehouseNames, node: DbtNode, given: TableName
    ) -> tuple[TableName, dict[TableName, str]]:
        """The name under which to look for the node's table, and its others with their doubts."""
        alias = names.alias(node)
        sources = self._source_schemas(alias)
        namesakes = [
            (each, other)
            for each in self._projects
            for other in each.aliased(alias)
            if _identity(other) != _identity(node)
        ]
        if given == (alias,) and not namesakes and not sources:
            return given, {}
        is_whole = len(given) > 1 and not names.is_short_for_schema(node, given[-2])
        # A package's model changes in every project that uses the package.
        users = [
            each for each, own in self._building(node) if own.package is not each.manifest.project
        ]
        if is_whole and len(users) < 2:
            return TableName([*given[:-1], alias]), {}
        fits = {
            schema: fit
            for schema, fit in self._schemas_that_fit(names, node, sources).items()
            if not _is_anothers(schema, names, node, namesakes)
        }
        certain = [schema for schema, fit in fits.items() if fit == Match.EXACT]
        place = given[:-1] or (certain[0] if certain else names.usual_schema(node),)
        doubt = f"Only a real run knows whether {node.name} is built in the schema {{}}."
        return TableName([*place, alias]), {
            TableName([schema, alias]): "" if schema in certain else doubt.format(schema)
            for schema in fits
            if schema != place[-1]
        }

    def _schemas_that_fit(
        self, names: WarehouseNames, node: DbtNode, sources: dict[CallKey, str]
    ) -> dict[str, Match]:
        """Of the schemas that code puts before the node's alias, those that may be its own."""
        spelt = Counter([*self._schemas_before(names.alias(node)), *sources.values()])
        # A source that the model does not read may be a way to read the model.
        unread = [schema for key, schema in sources.items() if names.may_fill(node, key)]
        fits = {schema: self._fit(node, schema) for schema, _ in spelt.most_common()}
        return dict.fromkeys(unread, Match.DOUBTFUL) | {e: fit for e, fit in fits.items() if fit}

    def _fit(self, node: DbtNode, schema: str) -> Match:
        return max(names.fit(own, schema) for names, own in self._building(node))

    def _building(self, node: DbtNode) -> list[_Built]:
        """Each project that builds the node, with the node as that project has it."""
        found = ((names, names.manifest.nodes.get(node.name)) for names in self._projects)
        return [(names, own) for names, own in found if own and own.location == node.location]

    def _source_schemas(self, table: str) -> dict[CallKey, str]:
        """The schema of each source that has the table, where that is known."""
        found: dict[CallKey, str] = {}
        for manifest in (each.manifest for each in self._projects):
            for source in manifest.sources(table):
                if source.identifier.lower() == table:
                    found[source.key] = manifest.evaluate(source.package, source.schema).lower()
        return {key: schema for key, schema in found.items() if UNKNOWN not in schema}


def _place_of(names: WarehouseNames, source: SourceTable) -> TableName:
    """A source's name in the warehouse, with dbt's names for what only a run knows."""
    settings = zip((source.schema, source.identifier), source.key, strict=True)
    evaluate = names.manifest.evaluate
    parts = (evaluate(source.package, each).replace(UNKNOWN, name) for each, name in settings)
    return TableName(parts).folded()


def _identity(node: DbtNode) -> tuple[Path, str]:
    return node.location, node.name


def _distinct(built: Iterable[_Built]) -> list[_Built]:
    """Each node once, though several projects may hold it; as its own project has it, if any."""
    ordered = sorted(built, key=lambda each: each[1].package is each[0].manifest.project)
    return list({_identity(node): (names, node) for names, node in ordered}.values())


def _renamed(built: list[_Built], name: str) -> list[_Built]:
    """The models of this name whose tables have another."""
    return [(names, e) for names, e in built if name == e.name.lower() != names.alias(e)]


def _several(rivals: list[_Built], table: str) -> str:
    """Say that a name fits several models, and how to choose one."""
    listed = ", ".join(sorted({node.name for _, node in rivals})[:3])
    if len({node.name for _, node in rivals}) > 1:
        return (
            f"Several models have the name or alias {table}, such as {listed}; "
            "name the table with its schema."
        )
    return (
        f"Several projects have a model {listed}; give its schema, or patch one project's folder."
    )


def _is_anothers(
    schema: str, names: WarehouseNames, node: DbtNode, namesakes: list[_Built]
) -> bool:
    """Whether another model with the same alias has the better claim to a schema."""
    own = names.claim(node, schema)
    return any(each.claim(other, schema) > own for each, other in namesakes)
