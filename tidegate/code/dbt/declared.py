"""The columns of a dbt project's tables, where something other than their SQL lists them all."""

import csv
import json
import re
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tidegate.code.dbt.yaml_nodes import Node, as_mapping, child, items, text_of

if TYPE_CHECKING:
    from tidegate.code.dbt.manifest import DbtNode, Manifest

_MAX_CATALOG_BYTES = 64 * 1024 * 1024


class DeclaredColumns:
    """Columns with their types, from a seed's header, an enforced contract or `dbt docs generate`.

    Any other list in YAML may be partial, and so is never used.
    """

    def __init__(self, manifest: "Manifest") -> None:
        self._manifest = manifest
        self._project = manifest.project

    def of_node(self, node: "DbtNode") -> dict[str, str] | None:
        """The columns of a model, seed or snapshot; None if nothing lists them all."""
        if node.kind == "seed":
            types = as_mapping(self._manifest.config(node, "column_types"))
            return {name: str(types.get(name, "")) for name in seed_header(node.text)} or None
        version = self._manifest.version_of(node)
        name = f"{version.model}.v{version.number}" if version else node.name
        return self._contract(node) or self._catalogued(f"{node.kind}.{node.package.name}.{name}")

    def of_source(self, source_name: str, table_name: str) -> dict[str, str] | None:
        """The columns of a source's table; None if nothing lists them all."""
        names = (f"source.{e.name}.{source_name}.{table_name}" for e in self._project.packages)
        return next(filter(None, map(self._catalogued, names)), None)

    def has_contract(self, node: "DbtNode") -> bool:
        """Whether dbt enforces the node's contract."""
        contract = as_mapping(self._manifest.config(node, "contract", inline={}))
        inline = re.search(r"contract\W+enforced\W+(\w+)", node.code)
        return inline[1].lower() == "true" if inline else contract.get("enforced") is True

    def _contract(self, node: "DbtNode") -> dict[str, str] | None:
        if not self.has_contract(node):
            return None
        version = self._manifest.version_of(node)
        entry = node.package.entry("models", version.model if version else node.name)
        listed = _listed(entry)
        if version:
            inherited = {
                name: kind for name, kind in listed.items() if inherits(version.entry, name)
            }
            listed = inherited | _listed(version.entry)
        return listed or None

    def _catalogued(self, unique_id: str) -> dict[str, str] | None:
        columns = as_mapping(as_mapping(self._catalog.get(unique_id)).get("columns"))
        described = {str(name): as_mapping(column) for name, column in columns.items()}
        # BigQuery lists the fields of a struct too.
        names = [
            name for name in described if name.partition(".")[0] not in described.keys() - {name}
        ]
        names.sort(key=lambda name: str(described[name].get("index")).zfill(9))
        return {name: str(described[name].get("type") or "") for name in names} or None

    @cached_property
    def _catalog(self) -> dict[str, Any]:
        relative = f"{self._project.settings.get('target-path', 'target')}/catalog.json"
        location = self._project.folder / relative
        try:
            if not self._project.may_read(relative) or not location.is_file():
                return {}
            is_too_large = location.stat().st_size > _MAX_CATALOG_BYTES
            catalog = {} if is_too_large else as_mapping(json.loads(location.read_bytes()))
        except (OSError, ValueError, RecursionError):
            return {}
        return as_mapping(catalog.get("nodes")) | as_mapping(catalog.get("sources"))


def seed_header(seed: str) -> tuple[str, ...]:
    """The names in the first line of a CSV file."""
    line = re.split("[\r\n]", seed, maxsplit=1)[0][: csv.field_size_limit()]
    return tuple(next(csv.reader([line], delimiter=max(",;\t|", key=line.count)), ()))


def inherits(version: Node, column: str) -> bool:
    """Whether a version takes over a column that its model lists."""
    own = items(child(version, "columns"))
    if any(text_of(each, "name") == column for each in own):
        return False
    for rule in (each for each in own if child(each, "include")):
        included = set(map(text_of, items(child(rule, "include"))))
        excluded = set(map(text_of, items(child(rule, "exclude"))))
        return bool(included & {"*", "all", column}) and column not in excluded
    return True


def _listed(entry: Node | None) -> dict[str, str]:
    columns = (each for each in items(child(entry, "columns")) if text_of(each, "name"))
    return {text_of(each, "name"): text_of(each, "data_type") for each in columns}
