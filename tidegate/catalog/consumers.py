"""Lists a table's consumers from its lineage graph, with their routes, columns and owners.

Columns are followed along declared mappings only, never because their names match. The exception
is between siblings, which are one table; past the first table that counts as an unmapped step.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tidegate.catalog.assets import Asset, ColumnRef, owners_of, sibling_groups
from tidegate.catalog.lineage import Consumer, Impact, Precision
from tidegate.catalog.walk import Graph
from tidegate.core.urns import entity_type, platform_of, short_name

# These tools' dataset URNs often hold opaque ids. Elsewhere the URN has the fuller name.
_NAMED_BY_TITLE = frozenset({"looker", "powerbi", "tableau"})


def impact_of(graph: Graph, columns: Sequence[str] = ()) -> Impact:
    """List every consumer in the graph, and say which of them `columns` are known to reach."""
    tables = {asset.urn: group for group in sibling_groups(graph.assets) for asset in group}
    siblings = {
        urn: tuple(other.urn for other in group if other.urn != urn)
        for urn, group in tables.items()
    }
    reached = _trace(graph, columns, siblings) if columns else {}
    routes = _routes(graph)
    consumers = []
    for urn, table_route in routes.items():
        asset, traced = graph.assets[urn], reached.get(urn)
        if asset.removed:
            continue
        is_root = urn in graph.roots
        paths = (each.source_path for each in (asset, *tables[urn]))
        node_ids = (each.dbt_unique_id for each in (asset, *tables[urn]))
        consumers.append(
            Consumer(
                urn=urn,
                entity_type=entity_type(urn),
                name=_name(asset),
                platform=platform_of(urn),
                route=traced.route if traced and not is_root else table_route,
                precision=traced.precision if traced else "dataset",
                columns=tuple(sorted(traced.columns)) if traced else (),
                owners=owners_of(tables[urn]),
                siblings=siblings[urn],
                direct=not is_root and not graph.parents.get(urn, set()).isdisjoint(graph.roots),
                ghost=asset.ghost,
                source_path=next(filter(None, paths), None),
                dbt_unique_id=next(filter(None, node_ids), None),
            )
        )
    return Impact(
        dataset=graph.roots[0],
        columns=tuple(columns),
        consumers=tuple(sorted(consumers, key=lambda each: (len(each.route), each.urn))),
        gaps=tuple(sorted(graph.gaps)),
        removed=tuple(sorted(urn for urn in routes if graph.assets[urn].removed)),
    )


def _routes(graph: Graph) -> dict[str, tuple[str, ...]]:
    """A shortest route to each consumer. A root is one only where its sibling feeds it."""
    routes = {urn: graph.route_to(urn) for urn in graph.reached_from}
    for root in graph.roots:
        if feeding := graph.parents.get(root, set()).intersection(graph.roots):
            routes[root] = (min(feeding), root)
    return routes


def _name(asset: Asset) -> str:
    is_table = entity_type(asset.urn) == "dataset" and platform_of(asset.urn) not in _NAMED_BY_TITLE
    return asset.title if asset.title and not is_table else short_name(asset.urn)


@dataclass
class _ColumnRoute:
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


def _trace(
    graph: Graph, columns: Sequence[str], siblings: Mapping[str, Sequence[str]]
) -> dict[str, _ColumnRoute]:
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
        self.reached: dict[str, _ColumnRoute] = {}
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
                self.unmapped += (
                    _Arrival(ColumnRef(sibling, here.column), (*route, sibling))
                    for sibling in self._siblings.get(here.asset, ())
                    if sibling not in route
                )

    def record(self, arrival: _Arrival, precision: Precision) -> None:
        asset, column = arrival.field
        reached = self.reached.setdefault(asset, _ColumnRoute(precision, arrival.route))
        if column and column.casefold() not in map(str.casefold, reached.columns):
            reached.columns.add(column)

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
        targets = (target for target in link.targets if target.asset in self._graph.assets)
        onward = (_Arrival(target, _extend(at_holder, target.asset)) for target in targets)
        return [_Arrival(ColumnRef(link.holder, ""), at_holder), *onward]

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
