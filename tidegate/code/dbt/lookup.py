"""Finds a warehouse table in a dbt project: what defines it, and where templates read it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tidegate.code.dbt.calls import CallKey, table_calls
from tidegate.code.dbt.manifest import DbtNode
from tidegate.code.dbt.names import Match, WarehouseNames
from tidegate.code.dbt.reach import Reach
from tidegate.code.dbt.relations import MODEL_SCHEMA, DbtRelation, Resolver
from tidegate.code.dbt.sandbox import UNKNOWN
from tidegate.code.words import Words
from tidegate.core.table_name import TableName

# These stand for the parts that the target's name lacks.
_TARGET_DATABASE = "tidegate_database"
_TARGET_SCHEMA = "tidegate_source"


@dataclass(frozen=True)
class Known:
    """What is known of a table from all projects together."""

    nodes: tuple[DbtNode, ...] = ()
    """The nodes that build it."""
    doubt: str = ""
    other_names: Mapping[TableName, str] = field(default_factory=dict)
    """The table's names in other schemas, each with any doubt about that."""
    source: tuple[str, str] | None = None
    """The source by whose name it was asked for."""


@dataclass(frozen=True)
class _Namesake:
    """A source or node whose table has the wanted name, and how well its schema fits."""

    key: CallKey
    match: Match
    schema: str


class TableLookup:
    """One warehouse table, as one dbt project knows it.

    Unless they are `known`, its builders are the nodes whose alias and schema fit its name.
    """

    def __init__(self, names: WarehouseNames, table: TableName, known: Known | None = None) -> None:
        self.names = names
        self.manifest = names.manifest
        self.name = table.folded()
        self.database, self.schema, self.table = ("", "", *self.name)[-3:]
        self.known = known
        self._project = self.manifest.project

    @cached_property
    def keys(self) -> dict[CallKey, str]:
        """The sources and nodes that are the table, each with any doubt about that."""
        sources = [each for each in self._source_namesakes if each.match]
        if self.known is None:
            built = [each for each in self._built_namesakes() if each.match]
            return self._unrelated(built, sources) | self._best(sources, built)
        built = [_Namesake((each.name,), Match.EXACT, "") for each in self._known_nodes()]
        found = self._best(sources, built) if self.schema else {each.key: "" for each in built}
        for name, doubt in self.known.other_names.items():
            found |= {e.key: doubt for e in self._source_namesakes if e.schema == name[-2]}
        if self.known.source and self.manifest.source(*self.known.source):
            found[self.known.source] = ""
        return {key: self.known.doubt or doubt for key, doubt in found.items()}

    @property
    def builders(self) -> dict[DbtNode, str]:
        """The nodes that build the table, each with any doubt about that."""
        nodes = self.manifest.nodes
        called = ((key[0], doubt) for key, doubt in self.keys.items() if len(key) == 1)
        return {nodes[name]: doubt for name, doubt in called if name in nodes}

    def _known_nodes(self) -> Iterator[DbtNode]:
        """Those that `ref` gives here. A package may refer to a model that its user defines."""
        for node in self.known.nodes if self.known else ():
            if self.manifest.nodes.get(node.name, node).location == node.location:
                yield node

    def _unrelated(self, built: list[_Namesake], sources: list[_Namesake]) -> dict[CallKey, str]:
        """The models that a bare name may mean, though it is a source's too."""
        if self.schema or not sources:
            return {}
        doubt = f"A source has a table {self.table} too; name the table with its schema."
        nodes = (self.manifest.nodes[each.key[0]] for each in built)
        return {
            (node.name,): doubt
            for node in nodes
            if not any(self.names.is_built_from(node, each.key) for each in sources)
        }

    def _best(self, sources: list[_Namesake], built: list[_Namesake]) -> dict[CallKey, str]:
        nodes = [self.manifest.nodes.get(each.key[0]) for each in built]
        filling = [e for e, n in zip(built, nodes, strict=True) if n and self._fills(n, sources)]
        if sources and not self.schema:
            built = filling  # a model is often named after the source that it reads
        best = max((each.match for each in sources + built), default=Match.NONE)
        if best < Match.EXACT and any(each.match == best for each in sources):
            built = filling
        chosen = [each for each in sources + built if each.match == best]
        if not any(len(each.key) == 2 for each in chosen):
            chosen += self._filled_by(chosen, sources)
        schemas = {each.schema for each in chosen if len(each.key) == 2}
        doubt = ""
        if best == Match.DOUBTFUL:
            doubt = f"The project seems to keep {self.table} in another schema than {self.schema}."
        elif len(schemas) > 1:
            doubt = f"Several sources hold a table {self.table}; name it with its schema."
        unsure = f"The source may or may not be in the schema {self.schema}."
        return {
            each.key: doubt or (unsure if each.match < min(best, Match.OPEN) else "")
            for each in chosen
        }

    def _fills(self, node: DbtNode, sources: list[_Namesake]) -> bool:
        """Whether the node builds what one of the sources points at, as a seed often does."""
        if node.kind == "seed" or not sources:
            return True
        schemas, read = self.names.spelt_schemas(node), set(_calls_in(node.code))
        return any(each.schema in schemas and each.key not in read for each in sources)

    @cached_property
    def spellings(self) -> set[str]:
        """The words by which code can name the table."""
        names = {key[-1] for key in self.keys}
        return {
            self.table,
            f"{self.table}_",
            *names,
            *(re.sub(r"_v\d+$", "", name) for name in names),
            *(each.model for each in self.manifest.versions if each.node_name in names),
        }

    @cached_property
    def _reach(self) -> Reach:
        nodes = self.manifest.nodes
        keys = [key for key in self.keys if len(key) == 2 or key[0] in nodes]
        return Reach(self.manifest.macros, self.table, keys, self.spellings, self._is_other)

    def may_be_reached_by(self, template: str) -> bool:
        """Whether rendering could show the table. Most templates are ruled out here."""
        return self._reach.includes(template)

    def is_spelt_for(self, template: str) -> bool:
        """Whether the template, or a macro or var that it uses, has one of the table's names."""
        return self._reach.is_spelt_for(template)

    def _is_other(self, key: CallKey) -> bool:
        """Whether a call is known to give another table, though it may spell this one's name."""
        if key in self.keys:
            return False
        if len(key) == 2:
            return key[1].lower() != self.table or key in self._declared
        name = self.manifest.node_name(key[0], None)
        is_versioned = any(each.model == key[0] for each in self.manifest.versions)
        is_ours = not is_versioned and name in self.manifest.nodes
        return is_ours or key[0].lower() not in map(str.lower, self.spellings)

    @cached_property
    def _declared(self) -> set[CallKey]:
        return {each.key for each in self.manifest.sources(self.table)}

    def is_named_in(self, template: str) -> bool:
        """Whether a `source` or `ref` call spells out the table, rendered or not."""
        return any(key in self.keys for key in _calls_in(template))

    def is_read_in(self, template: str) -> bool:
        """Whether the table is named in a call, or spelt out after FROM or the like."""
        if self.is_named_in(template):
            return True
        table = re.escape(self.table)
        spelt_out = rf"\b(from|join|update|into)\s+([\w\"`-]+\.|{{{{[^}}]*}}}}\.)+\W?{table}\b"
        return self.table in template.lower() and bool(re.search(spelt_out, template, re.I))

    def seems_read_by(self, template: str) -> bool:
        """Whether the template, or a macro that it names, reads the table, by spelling alone."""
        return self.is_read_in(template) or self._reading_macros.occur_in(template)

    @cached_property
    def _reading_macros(self) -> Words:
        return Words(self.manifest.macros.leading_to(self.is_read_in))

    def _filled_by(self, built: list[_Namesake], sources: list[_Namesake]) -> list[_Namesake]:
        """The sources that may point at what a seed or model builds, unless it reads them."""
        nodes = filter(None, (self.manifest.nodes.get(each.key[0]) for each in built))
        code = "".join(each.code for each in nodes)
        if not code:
            return sources
        read = set(_calls_in(code))
        return [replace(each, match=Match.DOUBTFUL) for each in sources if each.key not in read]

    @cached_property
    def _source_namesakes(self) -> list[_Namesake]:
        return list(self._find_source_namesakes())

    def _find_source_namesakes(self) -> Iterator[_Namesake]:
        # A var can supply the identifier, and then the YAML need not hold the table's name.
        by_var = Words([self.table]).occur_in(str(self._project.settings.get("vars")))
        for source in self.manifest.sources("" if by_var else self.table):
            package, key = source.package, source.key
            identifier = self.manifest.evaluate(package, source.identifier)
            # BigQuery's events_* stands for all the shards of events.
            name = (key[1] if UNKNOWN in identifier else identifier).lower().removesuffix("_*")
            if name != self.table:
                continue
            match = self.names.compare(package, source.schema, self.schema)
            if match == Match.NONE and key[0].lower() == self.schema:
                match = Match.DOUBTFUL
            same_database = self.names.compare(package, source.database, self.database)
            if source.database and same_database < Match.OPEN:
                match = min(match, same_database)
            schema = self.manifest.evaluate(package, source.schema).lower()
            yield _Namesake(key, match, source.schema if UNKNOWN in schema else schema)

    def _built_namesakes(self) -> Iterator[_Namesake]:
        nodes = self.names.aliased(self.table)
        claims = [self.names.claim(each, self.schema) if self.schema else 0 for each in nodes]
        for node, claim in zip(nodes, claims, strict=True):
            if claim == max(claims):
                yield _Namesake((node.name,), self.names.fit(node, self.schema), "")


class SpeltLookup(TableLookup):
    """A name of a table that counts only where SQL spells it out: no call gives it."""

    @cached_property
    def keys(self) -> dict[CallKey, str]:
        return {}


class TableResolver(Resolver):
    """Renders one table, the target, under its warehouse name, and nothing else under that."""

    def __init__(self, lookup: TableLookup) -> None:
        super().__init__(lookup.manifest, lookup.database)
        self._lookup = lookup
        self._sources: dict[CallKey, DbtRelation] = {}

    def target(self, doubt: str = "") -> DbtRelation:
        """The target, with any doubt that the template means it."""
        lookup = self._lookup
        database, schema = lookup.database or _TARGET_DATABASE, lookup.schema or _TARGET_SCHEMA
        return DbtRelation(database, schema, lookup.table, self.manifest.quote_mark, True, doubt)

    def source(self, source_name: str, table_name: str) -> DbtRelation:
        """dbt's `source`, under its name in the warehouse, by which given schemas list it."""
        key = (str(source_name), str(table_name))
        if key in self._lookup.keys:
            return self._target_as(key)
        if key not in self._sources:
            self._sources[key] = self._relation(*key)
            if key[1].lower() == self._lookup.table:
                self._sources[key] = self.target(f"No readable YAML declares {key[0]}.")
            if declared := self.manifest.source(*key):
                schema = self.manifest.evaluate(declared.package, declared.schema)
                identifier = self.manifest.evaluate(declared.package, declared.identifier)
                self._sources[key] = self._relation(schema, identifier)
        return self._sources[key]

    def _target_as(self, source: CallKey) -> DbtRelation:
        """Several sources may be copies of the target, each in its own schema.

        They must be one table to SQL, and yet no edit may put one for another. So each gets
        another number of capitals in its made-up database.
        """
        lookup = self._lookup
        sources: list[tuple[str, ...]] = [each for each in lookup.keys if len(each) == 2]
        number = sources.index(source)
        doubt = lookup.keys[source]
        if not (number and lookup.known and lookup.known.other_names):
            return self.target(doubt)
        if lookup.database or not _TARGET_DATABASE[:number].isalpha():
            return self.target(doubt or f"{source[0]} has its own copy of the table.")
        database = _TARGET_DATABASE[:number].upper() + _TARGET_DATABASE[number:]
        return replace(self.target(doubt), database=database)

    def at(self, database: Any = None, schema: Any = None, identifier: Any = None) -> DbtRelation:
        """The relation that a template names by its parts, which may be the target."""
        lookup = self._lookup
        if schema == MODEL_SCHEMA:
            for node, doubt in lookup.builders.items():
                if str(identifier).lower() in (lookup.table, node.name.lower()):
                    return replace(self.target(doubt), node=node.name)
        elif str(identifier).lower() == lookup.table:
            if not lookup.schema or str(schema).lower() in (lookup.schema, _TARGET_SCHEMA):
                return self.target()
            if UNKNOWN in str(schema):
                return self.target("Its schema is only known when dbt runs.")
        return super().at(database, schema, identifier)

    def _referenced(self, name: str) -> DbtRelation:
        if (name,) in self._lookup.keys:
            return replace(self.target(self._lookup.keys[name,]), node=name)
        lookup = self._lookup
        if name.lower() == lookup.table and not lookup.keys and name not in self.manifest.nodes:
            # It is in a package that is not installed.
            doubt = f"The model {name} is not in view, so its schema is unknown."
            return self.target(doubt if lookup.schema else "")
        return super()._referenced(name)

    def _of_another_project(self, project: str, name: str) -> DbtRelation:
        lookup = self._lookup
        if lookup.known and lookup.known.nodes:
            if (project, name) in {(each.package.name, each.name) for each in lookup.known.nodes}:
                return self.target(lookup.known.doubt)
            return super()._of_another_project(project, name)
        is_a_source = any(len(key) == 2 for key in lookup.keys)
        if name.lower() != lookup.table or is_a_source:
            return super()._of_another_project(project, name)
        doubt = f"Only the project {project} knows the schema of its {name}."
        return self.target(doubt if lookup.schema or lookup.keys else "")

    def _relation(self, schema: str, identifier: str) -> DbtRelation:
        """Disguise a namesake, so that nothing takes it for the target."""
        if identifier.lower() == self._lookup.table:
            if not self._lookup.schema:
                identifier += "__other"
            elif schema.lower() == self._lookup.schema or UNKNOWN in schema:
                schema = "tidegate_other"
        return super()._relation(schema, identifier)


def _calls_in(template: str) -> Iterator[CallKey]:
    return (each.arguments for each in table_calls(template) if not each.is_computed)
