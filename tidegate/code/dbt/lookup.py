"""Finds a warehouse table in a dbt project: what defines it, and where templates read it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

from tidegate.code.dbt.manifest import NODE_SECTIONS, DbtNode, Manifest, computes_a_table
from tidegate.code.dbt.project import Package
from tidegate.code.dbt.relations import MODEL_SCHEMA, DbtRelation, Resolver
from tidegate.code.dbt.sandbox import UNKNOWN
from tidegate.code.dbt.yaml_nodes import text_of
from tidegate.code.words import Words
from tidegate.core.table_name import TableName

_CALL = re.compile(r"\b(source|ref)\s*\(([^()]*)")
# An alias, a qualifier, or the name of a CTE where it is defined.
_NO_TABLE = re.compile(r"\b(?:as[ \t]+\w+|\w+\.(?=[\w*])|\w+[ \t]+as[ \t]*\()", re.I)
CallKey = tuple[str, ...]
"""The arguments that name a table: two for `source`, one for `ref`."""
# Stands for the target's schema where its name has none.
_TARGET_SCHEMA = "tidegate_source"


class _Match(IntEnum):
    NONE = 0
    DOUBTFUL = 1  # the repository points to another schema, which a real run may override
    OPEN = 2  # nothing speaks against it
    EXACT = 3


@dataclass(frozen=True)
class _Namesake:
    """A source or node whose table has the wanted name, and how well its schema fits."""

    key: CallKey
    match: _Match
    schema: str


class TableLookup:
    """One warehouse table, as one dbt project knows it. Nothing is rendered to answer."""

    def __init__(self, manifest: Manifest, table: TableName) -> None:
        self.manifest = manifest
        self.database, self.schema, self.table = ("", "", *table.folded())[-3:]
        self._project = manifest.project

    @cached_property
    def keys(self) -> dict[CallKey, str]:
        """The sources and nodes that are the table, each with any doubt about that."""
        sources = [each for each in self._source_namesakes() if each.match]
        built = [each for each in self._built_namesakes() if each.match]
        seeds = [each for each in built if self.manifest.nodes[each.key[0]].kind == "seed"]
        if sources and not self.schema:
            # A model is often named after the source that it reads; a seed often fills one.
            built = seeds
        best = max((each.match for each in sources + built), default=_Match.NONE)
        if best < _Match.EXACT and any(each.match == best for each in sources):
            built = seeds
        chosen = [each for each in sources + built if each.match == best]
        if not any(len(each.key) == 2 for each in chosen):
            chosen += self._filled_by(chosen, sources)
        schemas = {each.schema for each in chosen if len(each.key) == 2}
        doubt = ""
        if best == _Match.DOUBTFUL:
            doubt = f"The project seems to keep {self.table} in another schema than {self.schema}."
        elif len(schemas) > 1:
            doubt = f"Several sources hold a table {self.table}; name it with its schema."
        unsure = f"The source may or may not be in the schema {self.schema}."
        return {
            each.key: doubt or (unsure if each.match < min(best, _Match.OPEN) else "")
            for each in chosen
        }

    @property
    def builders(self) -> dict[DbtNode, str]:
        """The nodes that build the table, each with any doubt about that."""
        nodes = self.manifest.nodes
        return {nodes[key[0]]: doubt for key, doubt in self.keys.items() if len(key) == 1}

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
    def leads(self) -> Words:
        """The table's spellings, and the macros and vars through which code can reach it."""
        table = Words(self.spellings)
        indirect = self.manifest.macros.leading_to(
            lambda code: table.occur_in(code) or computes_a_table(code)
        )
        return Words(self.spellings | indirect)

    def may_be_reached_by(self, template: str) -> bool:
        """Whether rendering could show the table. Most templates are ruled out here."""
        return computes_a_table(template) or (
            self.leads.occur_in(template) and self.leads.occur_in(_NO_TABLE.sub(" ", template))
        )

    def is_named_in(self, template: str) -> bool:
        """Whether a `source` or `ref` call spells out the table, rendered or not."""
        return any(key in self.keys for key in _calls_in(template))

    def is_read_in(self, template: str) -> bool:
        """Whether the table is named in a call, or spelt out after FROM or the like."""
        table = re.escape(self.table)
        spelt_out = rf"\b(from|join|update|into)\s+([\w\"`-]+\.|{{{{[^}}]*}}}}\.)+\W?{table}\b"
        return self.is_named_in(template) or bool(re.search(spelt_out, template, re.I))

    def seems_read_by(self, template: str) -> bool:
        """Whether the template, or a macro that it names, reads the table, by spelling alone."""
        return self.is_read_in(template) or self._reading_macros.occur_in(template)

    @cached_property
    def _reading_macros(self) -> Words:
        return Words(self.manifest.macros.leading_to(self.is_read_in))

    def _filled_by(self, built: list[_Namesake], sources: list[_Namesake]) -> list[_Namesake]:
        """The sources that may point at what a seed or model builds, unless it reads them."""
        code = "".join(self.manifest.nodes[each.key[0]].code for each in built)
        if not code:
            return sources
        read = set(_calls_in(code))
        return [replace(each, match=_Match.DOUBTFUL) for each in sources if each.key not in read]

    def _source_namesakes(self) -> Iterator[_Namesake]:
        # A var can supply the identifier, and then the YAML need not hold the table's name.
        by_var = Words([self.table]).occur_in(str(self._project.settings.get("vars")))
        for source in self.manifest.sources("" if by_var else self.table):
            package, key = source.package, source.key
            identifier = self.manifest.evaluate(package, source.identifier)
            # BigQuery's events_* stands for all the shards of events.
            name = (key[1] if UNKNOWN in identifier else identifier).lower().removesuffix("_*")
            if name != self.table:
                continue
            match = self._compare(package, source.schema, self.schema)
            if match == _Match.NONE and key[0].lower() == self.schema:
                match = _Match.DOUBTFUL
            same_database = self._compare(package, source.database, self.database)
            if source.database and same_database < _Match.OPEN:
                match = min(match, same_database)
            schema = self.manifest.evaluate(package, source.schema).lower()
            yield _Namesake(key, match, source.schema if UNKNOWN in schema else schema)

    def _built_namesakes(self) -> Iterator[_Namesake]:
        """Working out an alias is slow, so it is done only where the table's name is near."""
        manifest, table = self.manifest, Words([self.table])
        named_in_yaml = {
            name
            for section in NODE_SECTIONS
            for name, alias in manifest.configured_in_yaml(self._project, section, "alias").items()
            if str(alias).lower() == self.table
        } | {each.node_name for each in manifest.versions}
        settings = str(self._project.settings)
        in_settings = "alias" in settings and table.occur_in(settings)
        for name, node in manifest.nodes.items():
            in_code = "alias" in node.code and table.occur_in(node.code)
            possible = name.lower() == self.table or in_code or in_settings or name in named_in_yaml
            if possible and manifest.alias(node).lower() == self.table:
                yield _Namesake((name,), self._compare_built(node), "")

    def _compare(self, package: Package, setting: str, wanted: str) -> _Match:
        value = self.manifest.evaluate(package, setting).lower()
        if not wanted or value == wanted:
            return _Match.EXACT
        if UNKNOWN in value:
            pattern = ".*".join(map(re.escape, value.split(UNKNOWN)))
            return _Match.OPEN if re.fullmatch(pattern, wanted) else _Match.NONE
        return _Match.DOUBTFUL if "{" in setting else _Match.NONE

    def _compare_built(self, node: DbtNode) -> _Match:
        if not self.schema:
            return _Match.EXACT
        config = self.manifest.config_text
        custom = config(node, "schema") or config(node, "target_schema")
        if custom and UNKNOWN not in custom:
            same = f"_{self.schema}".endswith(f"_{custom.lower()}")
            return _Match.EXACT if same else _Match.NONE
        matches = [
            self._compare(self._project, str(each.get("schema", each.get("dataset"))), self.schema)
            for each in self._project.outputs
            if "schema" in each or "dataset" in each
        ]
        if _Match.EXACT in matches:
            return _Match.EXACT
        if node.kind != "seed" and self._is_upstream_schema(node):
            return _Match.NONE
        return max([*matches, _Match.DOUBTFUL]) if matches else _Match.OPEN

    def _is_upstream_schema(self, node: DbtNode) -> bool:
        """Whether the table's schema is one that dbt reads, rather than writes."""
        return f"{self.schema}.{self.table}" in node.text.lower() or any(
            (text_of(source, "schema") or text_of(source, "name")).lower() == self.schema
            for source in self._project.entries("sources", self.schema)
        )


class TableResolver(Resolver):
    """Renders one table, the target, under its warehouse name, and nothing else under that."""

    def __init__(self, lookup: TableLookup) -> None:
        super().__init__(lookup.manifest, lookup.database)
        self._lookup = lookup
        self._sources: dict[CallKey, DbtRelation] = {}

    def target(self, doubt: str = "") -> DbtRelation:
        """The target, with any doubt that the template means it."""
        lookup = self._lookup
        database, schema = lookup.database or "tidegate_database", lookup.schema or _TARGET_SCHEMA
        return DbtRelation(database, schema, lookup.table, self.manifest.quote_mark, True, doubt)

    def source(self, source_name: str, table_name: str) -> DbtRelation:
        """dbt's `source`, under its name in the warehouse, by which given schemas list it."""
        key = (str(source_name), str(table_name))
        if key in self._lookup.keys:
            return self.target(self._lookup.keys[key])
        if key not in self._sources:
            self._sources[key] = self._relation(*key)
            if key[1].lower() == self._lookup.table:
                self._sources[key] = self.target(f"No readable YAML declares {key[0]}.")
            for each in self.manifest.sources(key[1]):
                if each.key == key:
                    schema = self.manifest.evaluate(each.package, each.schema)
                    identifier = self.manifest.evaluate(each.package, each.identifier)
                    self._sources[key] = self._relation(schema, identifier)
        return self._sources[key]

    def at(self, database: Any = None, schema: Any = None, identifier: Any = None) -> DbtRelation:
        """The relation that a template names by its parts, which may be the target."""
        lookup = self._lookup
        if str(identifier).lower() == lookup.table and schema != MODEL_SCHEMA:
            if not lookup.schema or str(schema).lower() in (lookup.schema, _TARGET_SCHEMA):
                return self.target()
            if UNKNOWN in str(schema):
                return self.target("Its schema is only known when dbt runs.")
        return super().at(database, schema, identifier)

    def _referenced(self, name: str) -> DbtRelation:
        if (name,) in self._lookup.keys:
            return replace(self.target(self._lookup.keys[name,]), node=name)
        return super()._referenced(name)

    def _of_another_project(self, project: str, name: str) -> DbtRelation:
        lookup = self._lookup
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
    for function, arguments in _CALL.findall(template):
        if names := re.findall(r"""["']([^"']*)["']""", arguments):
            yield tuple(names if function == "source" else names[-1:])
