"""Renders templates with the changed table marked, under its old schema or its new."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tidegate.code.dbt.instrument import Excerpt
from tidegate.code.dbt.lookup import CallKey, TableLookup
from tidegate.code.dbt.macros import JinjaBlock
from tidegate.code.dbt.relations import DbtRelation
from tidegate.code.dbt.render import Columns, Renderer, Rendering, Template
from tidegate.code.dbt.resolver import MODEL_SCHEMA, Resolver
from tidegate.code.dbt.sandbox import UNKNOWN
from tidegate.code.schema_file import columns_of
from tidegate.core.changes import Drop, Rename, Retype
from tidegate.patching.model import PatchRequest
from tidegate.patching.sql import SqlPatcher

# Stands for the changed table's schema where the request gives none.
_CHANGED_SCHEMA = "tidegate_source"


class ChangeResolver(Resolver):
    """Renders the changed table under the request's name for it, and nothing else under that."""

    def __init__(self, lookup: TableLookup) -> None:
        super().__init__(lookup.manifest, lookup.database)
        self._lookup = lookup
        self._sources: dict[CallKey, DbtRelation] = {}

    def changed_relation(self, doubt: str = "") -> DbtRelation:
        """The changed table, with any doubt that the template means it."""
        lookup = self._lookup
        database, schema = lookup.database or "tidegate_database", lookup.schema or _CHANGED_SCHEMA
        return DbtRelation(database, schema, lookup.table, self.manifest.quote_mark, True, doubt)

    def source(self, source_name: str, table_name: str) -> DbtRelation:
        """dbt's `source`, under its name in the warehouse, by which given schemas list it."""
        key = (str(source_name), str(table_name))
        if key in self._lookup.keys:
            return self.changed_relation(self._lookup.keys[key])
        if key not in self._sources:
            self._sources[key] = self._relation(*key)
            if key[1].lower() == self._lookup.table:
                self._sources[key] = self.changed_relation(f"No readable YAML declares {key[0]}.")
            for each in self.manifest.sources(key[1]):
                if each.key == key:
                    schema = self.manifest.evaluate(each.package, each.schema)
                    identifier = self.manifest.evaluate(each.package, each.identifier)
                    self._sources[key] = self._relation(schema, identifier)
        return self._sources[key]

    def at(self, database: Any = None, schema: Any = None, identifier: Any = None) -> DbtRelation:
        """The relation that a template names by its parts, which may be the changed table."""
        lookup = self._lookup
        if str(identifier).lower() == lookup.table and schema != MODEL_SCHEMA:
            if not lookup.schema or str(schema).lower() in (lookup.schema, _CHANGED_SCHEMA):
                return self.changed_relation()
            if UNKNOWN in str(schema):
                return self.changed_relation("Its schema is only known when dbt runs.")
        return super().at(database, schema, identifier)

    def _referenced(self, name: str) -> DbtRelation:
        if (name,) in self._lookup.keys:
            return replace(self.changed_relation(self._lookup.keys[name,]), node=name)
        return super()._referenced(name)

    def _of_another_project(self, project: str, name: str) -> DbtRelation:
        lookup = self._lookup
        is_a_source = any(len(key) == 2 for key in lookup.keys)
        if name.lower() != lookup.table or is_a_source:
            return super()._of_another_project(project, name)
        doubt = f"Only the project {project} knows the schema of its {name}."
        return self.changed_relation(doubt if lookup.schema or lookup.keys else "")

    def _relation(self, schema: str, identifier: str) -> DbtRelation:
        """Disguise a namesake, so that the SQL patcher does not take it for the changed table."""
        if identifier.lower() == self._lookup.table:
            if not self._lookup.schema:
                identifier += "__other"
            elif schema.lower() == self._lookup.schema or UNKNOWN in schema:
                schema = "tidegate_other"
        return super()._relation(schema, identifier)


class ChangeRenderer(Renderer):
    """Renders one project's templates before and after one change."""

    resolver: ChangeResolver

    def __init__(self, lookup: TableLookup, request: PatchRequest) -> None:
        super().__init__(ChangeResolver(lookup))
        self.lookup = lookup
        self.request = request = request.replace(dialect=request.dialect or self.manifest.dialect)
        self.edited_macros: Mapping[JinjaBlock, Excerpt] = {}
        """How macros read after the change, where that differs."""
        self.engine = SqlPatcher(request, self._columns_of)
        self.old_columns: Columns | None = columns_of(request.table, request.schemas)
        if self.old_columns is None and (produced := self._produced_columns()):
            self.old_columns = produced
            schemas = {**request.schemas, request.table: dict(self.old_columns)}
            self.engine = SqlPatcher(request.replace(schemas=schemas), self._columns_of)

    def render_after(self, template: Template, forced: Mapping[str, bool]) -> Rendering:
        """Render under the new schema, with the edited macros."""
        return self._render(template, forced, self._listed_columns_after, self.edited_macros)

    def _listed_columns(self, relation: DbtRelation) -> Columns:
        if not relation.is_target:
            return super()._listed_columns(relation)
        assumed = {UNKNOWN: "text"} | {change.column: "text" for change in self.request.changes}
        return self.old_columns or assumed

    def _listed_columns_after(self, relation: DbtRelation) -> Columns:
        changes = self.request.changes if relation.is_target else ()
        columns = {}
        for name, dtype in self._listed_columns(relation).items():
            own = [each for each in changes if each.column.lower() == name.lower()]
            if not any(isinstance(change, Drop) for change in own):
                new_name = next((each.new_name for each in own if isinstance(each, Rename)), name)
                new_type = next((each.new_type for each in own if isinstance(each, Retype)), dtype)
                columns[new_name] = new_type
        return columns

    def _produced_columns(self) -> Columns | None:
        """The changed table's old columns, from a seed or model that may be changed already."""
        names = (node.name for node, doubt in self.lookup.builders.items() if not doubt)
        columns = next(filter(None, map(self.columns_built_by, names)), {})
        changes = self.request.changes
        old = {change.column.lower() for change in changes}
        back = {each.new_name.lower(): each.column for each in changes if isinstance(each, Rename)}
        if old & back.keys():
            return None  # with names swapped, nothing tells before from after
        restored = [back.get(name.lower(), name) for name in columns]
        distinct = {name.lower() for name in restored}
        is_consistent = old <= distinct and len(distinct) == len(restored)
        return dict.fromkeys(restored, "") if is_consistent else None

    def _columns_of(self, dotted: str) -> Columns | None:
        name = self.resolver.node_behind(dotted)
        if not name:
            return columns_of(dotted, self.request.schemas)
        built = self.columns_built_by(name)
        listed = columns_of(name, self.request.schemas)
        # A table of the model's name may be another one, so it only lends its types.
        same = built and listed and [*map(str.lower, built)] == [*map(str.lower, listed)]
        return listed if same else built

    def _query_columns(self, sql: str) -> tuple[str, ...] | None:
        return self.engine.output_columns(sql)
