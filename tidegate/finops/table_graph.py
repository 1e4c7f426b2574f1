"""Lineage as a graph of tables: siblings are one node, so none is another's consumer."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from tidegate.catalog.assets import Asset, as_dataset, dataset_name_parts, sibling_groups
from tidegate.catalog.labels import LABEL_ASPECTS, labels_in
from tidegate.catalog.model import Aspect, Dataset
from tidegate.catalog.walk import Graph
from tidegate.core.urns import entity_type, platform_of, short_name
from tidegate.finops.model import Producer

MOST_NAMED = 10
_BUILDING_NODES = ("model.", "seed.", "snapshot.")


TRAIT_ASPECTS = (*LABEL_ASPECTS, "editableSchemaMetadata", "deprecation", "subTypes")
"""A dataset's, beside those that a walk of lineage reads anyway."""

_EPOCH = datetime.fromtimestamp(0, UTC)
_LATEST_MILLIS = 10**14


@dataclass(frozen=True, slots=True)
class Traits:
    """The labels, age and state of an asset, which lineage alone does not give."""

    labels: tuple[str, ...] = ()
    """Tags and terms, of the table and of its columns."""
    created: datetime | None = None
    deprecated_by: str | None = None
    is_view: bool = False
    is_incremental: bool = False
    is_ephemeral: bool = False
    is_sharded: bool = False

    @classmethod
    def from_aspects(cls, aspects: Mapping[str, Aspect]) -> Self:
        values: dict[str, Any] = {name: aspect.value for name, aspect in aspects.items()}
        about = values.get("datasetProperties") or values.get("dataProcessInstanceProperties") or {}
        millis = min((about.get("created") or {}).get("time") or 0, _LATEST_MILLIS)
        columns = values.get("editableSchemaMetadata", {}).get("editableSchemaFieldInfo", ())
        deprecation = values.get("deprecation", {})
        kinds = values.get("subTypes", {}).get("typeNames", ())
        properties = about.get("customProperties") or {}
        return cls(
            labels=tuple(sorted({urn for each in (values, *columns) for urn in labels_in(each)})),
            # Sources write 0 for a time that they do not know.
            created=_EPOCH + timedelta(milliseconds=millis) if millis > 0 else None,
            deprecated_by=(deprecation.get("actor") or "somebody")
            if deprecation.get("deprecated")
            else None,
            is_view="view" in map(str.lower, kinds),
            is_incremental=properties.get("materialization") == "incremental",
            is_ephemeral=properties.get("materialization") == "ephemeral",
        )


@dataclass(frozen=True, slots=True)
class Table:
    """A table together with its siblings."""

    dataset: Dataset
    live: bool
    traits: Traits
    producer: Producer | None
    dbt_files: Mapping[str, str | None]
    """By unique id, also of a node that DataHub has soft-deleted."""

    @property
    def last_producer(self) -> Producer | None:
        """The dbt node that builds it, or that did until DataHub soft-deleted the node."""
        nodes = (Producer(unique_id=each, path=path) for each, path in self.dbt_files.items())
        building = (each for each in nodes if each.unique_id.startswith(_BUILDING_NODES))
        return self.producer or next(building, None)

    @property
    def names(self) -> set[str]:
        """What code may call it, without qualifiers: its names in SQL and in dbt."""
        sql_names = (self.dataset.table, *self.dataset.other_names)
        names = {part for name in sql_names for part in dataset_name_parts(name)[-1:]}
        for parts in (each.lower().split(".") for each in self.dbt_files):
            names.update(parts[-1:] if parts[0] == "source" else parts[2:3])
        return names


class TableGraph:
    """Tables and their consumers. A table's node has the URN of its warehouse sibling."""

    def __init__(self, graph: Graph, traits: Mapping[str, Traits]) -> None:
        self.gaps = tuple(graph.gaps)
        self.traits = traits
        self.others: dict[str, Asset] = {}
        """What is no dataset, and the datasets that lineage names and DataHub does not have."""
        self.tables: dict[str, Table] = {}
        self.node_of = {urn: urn for urn in graph.assets}
        linked = {
            urn: replace(asset, siblings=(*asset.siblings, *twins_of(asset)))
            for urn, asset in graph.assets.items()
        }
        for group in sibling_groups(linked):
            if all(asset.ghost or entity_type(asset.urn) != "dataset" for asset in group):
                self.others.update((asset.urn, asset) for asset in group)
            else:
                table = _table(group, traits)
                self.tables[table.dataset.urn] = table
                self.node_of.update(dict.fromkeys(table.dataset.urns, table.dataset.urn))
        self.parents: dict[str, set[str]] = defaultdict(set)
        self.children: dict[str, set[str]] = defaultdict(set)
        for urn, parents in graph.parents.items():
            if child := self.node_of.get(urn):
                for parent in {self.node_of[each] for each in parents} - {child}:
                    self.parents[child].add(parent)
                    self.children[parent].add(child)

    def downstream_among(self, marked: Iterable[str]) -> dict[str, dict[str, str]]:
        """For each node, the nearest marked nodes downstream, each with the first step to it.

        A node passes on only MOST_NAMED of them, which keeps a whole catalog's cost linear.
        """
        found: dict[str, dict[str, str]] = defaultdict(dict)
        pending = deque((urn, urn) for urn in sorted(marked))
        while pending:
            origin, node = pending.popleft()
            for parent in self.parents.get(node, ()):
                named = found[parent]
                if parent != origin and origin not in named and len(named) < MOST_NAMED:
                    named[origin] = node
                    pending.append((origin, parent))
        return found

    def connected(self, nodes: set[str]) -> Iterator[list[str]]:
        """Group the nodes that lineage joins among themselves, each group from its upstream end."""
        left = set(nodes)
        for head in sorted(nodes, key=lambda n: (not nodes.isdisjoint(self.parents.get(n, ())), n)):
            if head in left:
                left.remove(head)
                group = [head]
                for node in group:
                    near = left & {*self.parents.get(node, ()), *self.children.get(node, ())}
                    left -= near
                    group += sorted(near)
                yield group

    def leaves_first(self, ranked: Iterable[str]) -> Iterator[str]:
        """These nodes in their order, each preceded by all that is downstream of it."""
        seen = set()
        pending = [(urn, False) for urn in reversed(list(ranked))]
        while pending:
            node, is_expanded = pending.pop()
            if is_expanded:
                yield node
            elif node not in seen:
                seen.add(node)
                below = sorted(self.children.get(node, ()), reverse=True)
                pending += [(node, True), *((child, False) for child in below)]


def twins_of(asset: Asset) -> list[str]:
    """Find the inputs that are the same table in dbt, or the reverse, but not yet its siblings."""
    if entity_type(asset.urn) != "dataset":
        return []
    in_dbt, name = platform_of(asset.urn) == "dbt", dataset_name_parts(short_name(asset.urn))[-3:]
    return [
        urn
        for urn in asset.inputs
        if (platform_of(urn) == "dbt") != in_dbt
        and dataset_name_parts(short_name(urn))[-3:] == name
    ]


def _table(group: list[Asset], traits: Mapping[str, Traits]) -> Table:
    dataset = as_dataset(group)
    own = traits.get(dataset.urn, Traits())
    every = [own, *(traits.get(urn, Traits()) for urn in dataset.siblings)]
    nodes = {each.dbt_unique_id: each for each in group if each.dbt_unique_id}
    producers = (
        Producer(unique_id=unique_id, path=asset.source_path)
        for unique_id, asset in nodes.items()
        if asset.live and unique_id.startswith(_BUILDING_NODES)
    )
    return Table(
        dataset,
        live=any(asset.live for asset in group),
        traits=replace(
            own,
            labels=tuple(sorted({label for each in every for label in each.labels})),
            deprecated_by=next(filter(None, (each.deprecated_by for each in every)), None),
            is_incremental=any(each.is_incremental for each in every),
            is_sharded=any(each.sharded for each in group if each.urn == dataset.urn),
        ),
        producer=next(producers, None),
        dbt_files={unique_id: asset.source_path for unique_id, asset in nodes.items()},
    )


def is_hold(spellings: Iterable[str], hold_tags: Iterable[str]) -> bool:
    """Whether a label is a hold: `legal-hold` matches `Legal Hold` and `dbt:legal_hold:true`."""
    parts = {_plain(part) for text in spellings for part in (text, *re.split("[:.]", text))}
    return any(_plain(tag) in parts for tag in hold_tags)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()) or name
