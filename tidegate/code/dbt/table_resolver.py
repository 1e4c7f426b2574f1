"""Renders templates so that one warehouse table stands out in their SQL."""

from dataclasses import replace
from typing import Any

from tidegate.code.dbt.lookup import CallKey, TableLookup
from tidegate.code.dbt.relations import MODEL_SCHEMA, DbtRelation, Resolver
from tidegate.code.dbt.sandbox import UNKNOWN

# Stands for the target's schema where its name has none.
_TARGET_SCHEMA = "tidegate_source"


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
