"""Lineage as a graph of tables: siblings are one node, so none is another's consumer."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from tidegate.finops.traits import Traits
from tidegate.impact.assets import Asset
from tidegate.impact.tables import as_dataset, path_parts, sibling_groups
from tidegate.impact.walk import Graph
from tidegate.model.catalog import Dataset
from tidegate.model.finops import Producer
from tidegate.model.urns import entity_type, platform_of, short_name

MOST_NAMED = 10
_BUILDING_NODES = ("model.", "seed.", "snapshot.")


@dataclass(frozen=True, slots=True)
class Table:
    dataset: Dataset
    live: bool
    traits: Traits
    producer: Producer | None
    dbt_files: Mapping[str, str | None]
    """By unique id, also of a node that DataHub has soft-deleted."""

    @property
    def names(self) -> set[str]:
        """What code may call it, without qualifiers: its own name, and those that dbt gives it."""
        names = {*path_parts(self.dataset.table)[-1:]}
        for parts in (each.lower().split(".") for each in self.dbt_files):
            names.update(parts[-1:] if parts[0] == "source" else parts[2:3])
        return names


class Estate:
    """Each node is named by a URN: a table's by that of its warehouse sibling."""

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
    """Its inputs that are the same table in dbt, or the reverse, though nothing pairs them yet."""
    if entity_type(asset.urn) != "dataset":
        return []
    in_dbt, name = platform_of(asset.urn) == "dbt", path_parts(short_name(asset.urn))[-3:]
    return [
        urn
        for urn in asset.inputs
        if (platform_of(urn) == "dbt") != in_dbt and path_parts(short_name(urn))[-3:] == name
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
        ),
        producer=next(producers, None),
        dbt_files={unique_id: asset.source_path for unique_id, asset in nodes.items()},
    )
