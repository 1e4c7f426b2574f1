"""Follows columns through a lineage graph, along declared mappings only.

Two columns are never linked because their names match. The one exception is between siblings, which
are one table; past the first table that counts as a step without a mapping.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tidegate.catalog.assets import Asset, ColumnRef
from tidegate.catalog.lineage import Precision
from tidegate.catalog.walk import Graph
from tidegate.core.urns import entity_type


@dataclass
class ColumnRoute:
    """How the traced columns arrive at one asset."""

    precision: Precision
    route: tuple[str, ...]
    columns: set[str] = field(default_factory=set)


class _Link(NamedTuple):
    source: ColumnRef
    holder: str
    targets: tuple[ColumnRef, ...]


class _Arrival(NamedTuple):
    field: ColumnRef
    route: tuple[str, ...]


def trace(
    graph: Graph, columns: Sequence[str], siblings: Mapping[str, Sequence[str]]
) -> dict[str, ColumnRoute]:
    """Return the route to each asset that these columns of the graph's roots reach."""
    tracer = _Tracer(graph, siblings)
    start = [
        _Arrival(ColumnRef(root, column), (root,)) for root in graph.roots for column in columns
    ]
    # Fully mapped routes go first, so that an asset keeps the best precision that it has.
    tracer.follow(start, "column")
    while tracer.unmapped:
        arrivals, tracer.unmapped = tracer.unmapped, []
        for arrival in arrivals:
            tracer.record(arrival, "endpoint")
        tracer.follow(arrivals, "endpoint")
    return tracer.reached


class _Tracer:
    def __init__(self, graph: Graph, siblings: Mapping[str, Sequence[str]]) -> None:
        self.reached: dict[str, ColumnRoute] = {}
        self.unmapped: list[_Arrival] = []
        """Arrivals whose last step has no mapping."""
        self._graph = graph
        self._siblings = siblings
        self._followed: set[ColumnRef] = set()
        self._links: dict[tuple[str, str], list[_Link]] = defaultdict(list)
        for asset in graph.assets.values():
            for link in _links_of(asset):
                self._links[_bucket(link.source)].append(link)

    def follow(self, arrivals: Sequence[_Arrival], precision: Precision) -> None:
        queue = deque(arrivals)
        while queue:
            here, route = queue.popleft()
            if here in self._followed or not here.column:
                continue
            self._followed.add(here)
            for link in self._links.get(_bucket(here), ()):
                if self._overlap(here, link.source.column):
                    queue += self._cross(link, route, precision)
            # These name the table as a whole: the column is known only at the far end.
            for link in self._links.pop((here.asset, ""), ()):
                self.unmapped += self._arrivals(link, route)
            if here.asset not in self._graph.roots:
                self._pass_to_siblings(here, route)

    def record(self, arrival: _Arrival, precision: Precision) -> None:
        column_route = self.reached.setdefault(
            arrival.field.asset, ColumnRoute(precision, arrival.route)
        )
        column = arrival.field.column
        if column and column.casefold() not in map(str.casefold, column_route.columns):
            column_route.columns.add(column)

    def _cross(self, link: _Link, route: tuple[str, ...], precision: Precision) -> list[_Arrival]:
        arrivals = self._arrivals(link, route)
        if between := self._skipped(link):
            self.unmapped += self._arrivals(link, self._graph.route_to(between))
            return []
        for arrival in arrivals:
            self.record(arrival, precision)
        return arrivals

    def _skipped(self, link: _Link) -> str | None:
        """An asset without a mapping that lies between the link's source and its holder."""
        parents = self._graph.parents.get(link.holder, set())
        table = (link.source.asset, *self._siblings.get(link.source.asset, ()))
        if not parents.isdisjoint(table) or any(parent in self.reached for parent in parents):
            return None
        return min(parents, default=None)

    def _arrivals(self, link: _Link, route: tuple[str, ...]) -> list[_Arrival]:
        at_holder = _extend(route, link.holder)
        return [
            _Arrival(ColumnRef(link.holder, ""), at_holder),
            *(
                _Arrival(target, _extend(at_holder, target.asset))
                for target in link.targets
                if target.asset in self._graph.assets
            ),
        ]

    def _pass_to_siblings(self, here: ColumnRef, route: tuple[str, ...]) -> None:
        self.unmapped += (
            _Arrival(ColumnRef(sibling, here.column), (*route, sibling))
            for sibling in self._siblings.get(here.asset, ())
            if sibling not in route
        )

    def _overlap(self, here: ColumnRef, other: str) -> bool:
        """Whether two paths are one column, or one is a part of the other."""
        one = here.column
        if one.casefold() not in self._graph.assets[here.asset].case_sensitive:
            one, other = one.casefold(), other.casefold()
        return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")


def _links_of(asset: Asset) -> Iterator[_Link]:
    # Column lineage may spell a dataset in another case than table lineage does.
    neighbours = {asset.urn, *asset.inputs, *asset.outputs}
    spellings = defaultdict(list)
    for urn in neighbours:
        spellings[urn.casefold()].append(urn)

    def respelt(end: ColumnRef) -> ColumnRef:
        same = spellings.get(end.asset.casefold(), [])
        return end._replace(asset=same[0]) if len(same) == 1 else end

    for sources, targets in asset.mappings:
        targets = tuple(map(respelt, targets))
        for source in map(respelt, sources):
            if source.column or (targets and entity_type(source.asset) == "dataset"):
                yield _Link(source, asset.urn, targets)


def _bucket(end: ColumnRef) -> tuple[str, str]:
    return end.asset, end.column.casefold().partition(".")[0]


def _extend(route: tuple[str, ...], urn: str) -> tuple[str, ...]:
    return route if route[-1] == urn else (*route, urn)
