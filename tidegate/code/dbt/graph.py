"""dbt's `config`, `model` and `graph`: what a template can read about the project itself."""

import os
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from tidegate.code.dbt.manifest import DbtNode, Manifest, SourceTable
from tidegate.code.dbt.relations import MODEL_SCHEMA, Resolver
from tidegate.code.dbt.yaml_nodes import Node, as_mapping, child, items, text_of, value_of

_DEFAULTS: dict[str, Callable[[], Any]] = {
    "materialized": lambda: "view",
    "enabled": lambda: True,
    "tags": list,
    "meta": dict,
    "contract": lambda: {"enforced": False},
}


class Config:
    """dbt's `config`. What the template does not set comes from YAML and dbt_project.yml."""

    def __init__(self, manifest: Manifest, node: DbtNode | None, inline: dict[str, Any]) -> None:
        self._manifest = manifest
        self._node = node
        self._inline = inline

    def __call__(self, *given: dict[str, Any], **values: Any) -> str:
        self._inline.update(*given, **values)
        return ""

    def __getitem__(self, name: str) -> Any:
        if (value := self.get(name)) is None:
            raise KeyError(name)
        return value

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def set(self, name: str, value: Any) -> str:
        return self({name: value})

    def get(self, name: str, default: Any = None, **_: Any) -> Any:
        value = self._inline.get(name)
        if value is None and self._node:
            value = deepcopy(self._manifest.config(self._node, name, {}))
        if value is None and name in _DEFAULTS:
            return _DEFAULTS[name]()
        return default if value is None else value

    def meta_get(self, name: str, default: Any = None, **_: Any) -> Any:
        return as_mapping(self.get("meta")).get(name, default)

    require, meta_require = get, meta_get


class _Entry(MutableMapping[str, Any]):
    """A dict whose costly values are worked out when they are read."""

    def __init__(self, values: dict[str, Any], costly: dict[str, Callable[[], Any]]) -> None:
        self._values = values
        self._costly = costly

    def __getitem__(self, key: str) -> Any:
        if key not in self._values:
            self._values[key] = self._costly[key]()
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._values[key] = value

    def __delitem__(self, key: str) -> None:
        del self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values | self._costly)

    def __len__(self) -> int:
        return len(self._values | self._costly)


def node_entry(resolver: Resolver, name: str, config: Config) -> Mapping[str, Any]:
    """dbt's `model`, for the node, test or hook of this name."""
    node = resolver.manifest.nodes.get(name)
    package = node.package if node else resolver.manifest.project
    kind = node.kind if node else "test"
    path = Path(os.path.relpath(node.location, package.folder) if node else name)
    values = {
        "name": name,
        "unique_id": f"{kind}.{package.name}.{name}",
        "resource_type": kind,
        "package_name": package.name,
        "database": resolver.database,
        "schema": MODEL_SCHEMA,
        "fqn": list(node.config_path) if node else [package.name, name],
        "path": "/".join(path.parts[1:]),
        "original_file_path": path.as_posix(),
        "config": config,
        "description": "",
        "depends_on": {"nodes": [], "macros": []},
        "batch": None,
    }
    costly: dict[str, Callable[[], Any]] = {
        "alias": lambda: config.get("alias", name),
        "tags": lambda: config.get("tags"),
        "meta": lambda: config.get("meta"),
        "columns": lambda: _documented_columns(package.entry(f"{kind}s", name)),
    }
    return _Entry(values, costly)


def graph_of(resolver: Resolver) -> Mapping[str, Any]:
    """dbt's `graph`, with the sources. It has no nodes: their config needs each one rendered."""

    def sources() -> dict[str, Any]:
        entries = (_source_entry(resolver, each) for each in resolver.manifest.sources())
        return {each["unique_id"]: each for each in entries}

    empty = ("nodes", "exposures", "metrics", "groups")
    return _Entry({name: {} for name in empty}, {"sources": sources})


def _source_entry(resolver: Resolver, source: SourceTable) -> dict[str, Any]:
    manifest = resolver.manifest
    written = as_mapping(value_of(source.entry))
    config = as_mapping(written.get("config"))
    place = {"database": source.database, "schema": source.schema, "identifier": source.identifier}
    return {
        "description": "",
        "meta": config.get("meta", {}),
        "tags": config.get("tags", []),
        **written,
        **{part: manifest.evaluate(source.package, value) for part, value in place.items()},
        "unique_id": ".".join(("source", source.package.name, *source.key)),
        "resource_type": "source",
        "relation_name": str(resolver.source(*source.key)),
        "package_name": source.package.name,
        "source_name": source.key[0],
        "config": config,
        "columns": _documented_columns(source.entry),
    }


def _documented_columns(entry: Node | None) -> dict[str, Any]:
    blank = {"data_type": None, "description": "", "quote": None}
    return {
        text_of(column, "name"): {**blank, "meta": {}, "tags": [], **as_mapping(value_of(column))}
        for column in items(child(entry, "columns"))
    }
