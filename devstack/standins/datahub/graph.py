"""The graph index: the edges that aspects declare, looked up from either end."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from devstack.standins.datahub import registry, urns
from devstack.standins.datahub.filters import FieldValues, Filter
from devstack.standins.datahub.store import Row


class GraphEdge(NamedTuple):
    """A relationship from one URN to another."""

    source: str
    destination: str
    type: str


class GraphIndex:
    """All edges, by source and by destination."""

    def __init__(self) -> None:
        self._declared: dict[tuple[str, str], set[GraphEdge]] = {}
        # Counted, because two aspects can declare the same edge.
        self._outgoing: defaultdict[str, Counter[GraphEdge]] = defaultdict(Counter)
        self._incoming: defaultdict[str, Counter[GraphEdge]] = defaultdict(Counter)

    def update(self, row: Row) -> None:
        """Replace the edges that the row's aspect declared before."""
        old = self._declared.pop((row.urn, row.aspect), set())
        new = set() if row.deleted else set(_declared_edges(row))
        if new:
            self._declared[row.urn, row.aspect] = new
        for edge in old ^ new:
            for edges in (self._outgoing[edge.source], self._incoming[edge.destination]):
                edges[edge] += 1 if edge in new else -1
                if not edges[edge]:
                    del edges[edge]

    def between(self, sources: Filter, destinations: Filter) -> list[GraphEdge]:
        """The edges whose ends pass the two filters."""
        ends: Iterable[str]
        if (pinned := destinations.pinned_urns()) is not None:
            side, ends, near, far, far_end = self._incoming, pinned, destinations, sources, 0
        else:
            pinned = sources.pinned_urns()
            ends = self._outgoing if pinned is None else pinned
            side, near, far, far_end = self._outgoing, sources, destinations, 1
        return [
            edge
            for urn in ends
            if near.accepts(_node(urn))
            for edge in side.get(urn, ())
            if far.accepts(_node(edge[far_end]))
        ]


def _node(urn: str) -> FieldValues:
    return lambda field: {"urn": [urn], "entityType": [urns.type_of(urn)]}.get(field, [])


def _declared_edges(row: Row) -> Iterator[GraphEdge]:
    for path, relationship in registry.annotations(row.aspect, "Relationship").items():
        for destination in registry.values_at(row.value, path):
            if isinstance(destination, str):
                yield GraphEdge(row.urn, destination, relationship["name"])
    for entry in row.value.get("fineGrainedLineages", ()):
        if "upstreams" not in entry or "downstreams" not in entry:
            break  # so does DataHub's indexer: later entries get no edges
        for downstream, upstream in product(entry["downstreams"], entry["upstreams"]):
            yield GraphEdge(downstream, upstream, "DownstreamOf")
    for field in row.value["fields"] if row.aspect == "inputFields" else ():
        if column := field.get("schemaField", {}).get("fieldPath"):
            own = f"urn:li:schemaField:({row.urn},{urns.escape(column)})"
            yield GraphEdge(own, field["schemaFieldUrn"], "DownstreamOf")
