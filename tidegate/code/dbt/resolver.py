"""Gives the relation behind each `ref`, `source` and `this` of a template."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from tidegate.code.dbt.manifest import Manifest
from tidegate.code.dbt.relations import DbtRelation
from tidegate.code.dbt.sandbox import UNKNOWN
from tidegate.core.table_name import TableName

MODEL_SCHEMA = "tidegate_model"
"""The schema in which every node is rendered, since its real one depends on the run."""
SOURCE_DATABASE = "tidegate_sources"


class Resolver:
    """Renders each relation under its name in dbt, which survives a move of its table."""

    def __init__(self, manifest: Manifest, database: str = "") -> None:
        self.manifest = manifest
        self.database = database or UNKNOWN

    def source(self, source_name: str, table_name: str) -> DbtRelation:
        """dbt's `source`."""
        return DbtRelation(
            SOURCE_DATABASE, str(source_name), str(table_name), self.manifest.quote_mark
        )

    def ref(self, *names: str, v: object = None, version: object = None) -> DbtRelation:
        """dbt's `ref`."""
        name = self.manifest.node_name(str(names[-1]), v or version)
        if len(names) > 1 and all(names[0] != each.name for each in self.manifest.project.packages):
            return self._of_another_project(str(names[0]), name)
        return self._referenced(name)

    def at(self, database: Any = None, schema: Any = None, identifier: Any = None) -> DbtRelation:
        """The relation that a template names by its parts."""
        return self._relation(str(schema), str(identifier))

    def built_by(self, name: str) -> DbtRelation:
        """The relation that a node builds: its `this`."""
        return replace(self._relation(MODEL_SCHEMA, name), node=name)

    def node_behind(self, dotted: str) -> str | None:
        """The name of the node whose relation is rendered as `dotted`, if there is one."""
        *_, schema, name = ("", *TableName.parse(dotted).folded())
        return self._nodes_by_identifier.get(name) if schema == MODEL_SCHEMA else None

    @cached_property
    def _nodes_by_identifier(self) -> dict[str, str]:
        names = self.manifest.nodes
        return {str(self._relation(MODEL_SCHEMA, name).name).lower(): name for name in names}

    def _referenced(self, name: str) -> DbtRelation:
        return self.built_by(name)

    def _of_another_project(self, project: str, name: str) -> DbtRelation:
        """Only its name is known here, as in dbt Mesh or before `dbt deps`."""
        return self._relation(f"tidegate_{project}", name)

    def _relation(self, schema: str, identifier: str) -> DbtRelation:
        return DbtRelation(None, schema, identifier, self.manifest.quote_mark)
