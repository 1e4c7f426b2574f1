"""Renders a dbt project's templates with several tables changed, before the change or after it."""

from dataclasses import replace

from tidegate.code.dbt.calls import CallKey
from tidegate.code.dbt.columns import Columns
from tidegate.code.dbt.manifest import Manifest
from tidegate.code.dbt.relations import MODEL_SCHEMA, DbtRelation, Resolver
from tidegate.code.dbt.render import Renderer, Rendering, Template, assumed_columns
from tidegate.code.dbt.variants import Answers
from tidegate.code.sql.schemas import columns_of
from tidegate.core.changes import Rename
from tidegate.core.table_name import TableName
from tidegate.patching.model import PatchRequest
from tidegate.patching.refactoring.sql.edits import Aim
from tidegate.patching.refactoring.sql.script import ScriptRefactoring
from tidegate.patching.refactoring.tables import CarriedTables, Changes, columns_before


class _AsInSql(Resolver):
    """Renders a table under its alias or identifier, by which SQL qualifies its columns."""

    def source(self, source_name: str, table_name: str) -> DbtRelation:
        relation = super().source(source_name, table_name)
        source = self.manifest.source(str(source_name), str(table_name))
        is_spelt = source and "{" not in source.identifier
        return replace(relation, identifier=source.identifier) if source and is_spelt else relation

    def built_by(self, name: str) -> DbtRelation:
        """An alias need not be unique, so the node's name takes the place of the database."""
        relation, node = super().built_by(name), self.manifest.nodes.get(name)
        alias = self.manifest.alias(node) if node else name
        return relation if alias == name else replace(relation, database=name, identifier=alias)

    def node_behind(self, dotted: str) -> str | None:
        parts = TableName.parse(dotted).folded()
        is_aliased = len(parts) == 3 and parts[1] == MODEL_SCHEMA
        named = self._nodes_by_identifier.get(parts[0]) if is_aliased else None
        return named or super().node_behind(dotted)


class RefactoringRenderer(Renderer):
    """Renders one project. `changed` has the sources and nodes that are known to change."""

    def __init__(self, manifest: Manifest, request: PatchRequest) -> None:
        super().__init__(_AsInSql(manifest))
        self.request = request
        self.changed: dict[CallKey, Changes] = {}
        self.spellings: set[str] = set()
        """The words by which SQL may name those tables."""
        self.read: set[TableName] = set()
        """The tables that SQL has read since the caller emptied this."""
        self._tables = CarriedTables(request, self._dialects[0], self._columns_of, self._changes_of)

    def script(self, text: str, aim: Aim) -> ScriptRefactoring:
        """Resolve rendered SQL."""
        return ScriptRefactoring(text, self._dialects, self._tables, aim)

    def render_after(self, template: Template, forced: Answers) -> Rendering:
        """Render once the tables have changed."""
        return self._render(template, forced, self._listed_columns_after, {})

    def key_of(self, dotted: str) -> CallKey | None:
        """The node or source that is rendered under a name."""
        node = self.resolver.node_behind(dotted)
        return (node,) if node else self.resolver.source_behind(dotted)

    def _changes_of(self, name: TableName) -> Changes:
        self.read.add(name)
        return self._changes_at(str(name))

    def _changes_at(self, dotted: str) -> Changes:
        return self.changed.get(self.key_of(dotted) or (), ())

    def _listed_columns(self, relation: DbtRelation, expected: list[str]) -> Columns:
        if not (changes := self._changes_at(relation.dotted)):
            return super()._listed_columns(relation, expected)
        known = self._columns_of(relation.dotted) or {}
        if known and (names := columns_before(list(known), changes)):
            return self._as_stored(dict(zip(names, [*known.values(), *names], strict=False)))
        others = [each for each in expected if each.lower() not in self._tables.watched]
        return self._as_stored(assumed_columns([*others, *(each.column for each in changes)]))

    def _listed_columns_after(self, relation: DbtRelation, expected: list[str]) -> Columns:
        changes = {each.column.lower(): each for each in self._changes_at(relation.dotted)}
        columns = {}
        for name, dtype in self._listed_columns(relation, expected).items():
            if (change := changes.get(name.lower())) is None:
                columns[name] = dtype
            elif isinstance(change, Rename):
                columns[change.new_name] = dtype
        return self._as_stored(columns)

    def _columns_of(self, dotted: str) -> Columns | None:
        """A table's columns: from its code if it is a node, and otherwise as they were given."""
        manifest, schemas = self.manifest, self.request.schemas
        key = self.key_of(dotted)
        if key is None or not schemas:
            return super()._columns_of(dotted) if key else columns_of(dotted, schemas)
        if len(key) == 1:
            alias = manifest.alias(manifest.nodes[key[0]])
            # A given table of the model's name may be the source that the model is named after.
            is_taken = any(e.identifier.lower() == alias.lower() for e in manifest.sources(alias))
            return super()._columns_of(dotted) or (None if is_taken else columns_of(alias, schemas))
        source = manifest.source(*key)
        parts = (source.schema, source.identifier) if source else key
        place = ".".join(manifest.evaluate(source.package, e) if source else e for e in parts)
        return columns_of(place, schemas) or super()._columns_of(dotted)
