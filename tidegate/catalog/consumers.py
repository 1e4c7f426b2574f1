"""Turns a lineage graph into the list of a table's consumers, with their routes and owners."""

from collections.abc import Mapping, Sequence
from typing import Any

from tidegate.catalog.assets import Asset
from tidegate.catalog.column_lineage import trace
from tidegate.catalog.lineage import Consumer, Impact
from tidegate.catalog.siblings import owners_of, sibling_groups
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
    reached = trace(graph, columns, siblings) if columns else {}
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


ML_ASPECTS = {
    "mlModel": "mlModelProperties",
    "mlModelGroup": "mlModelGroupProperties",
    "mlModelDeployment": "mlModelDeploymentProperties",
}
_PRODUCTION = ("PROD", "PRD")


def in_production(urn: str, properties: Mapping[str, Any]) -> bool:
    """Whether an ML asset's URN, or one of its deployments', names a production environment."""
    urns = (urn, *properties.get("deployments", ()))
    return any(each.removesuffix(")").rpartition(",")[2].upper() in _PRODUCTION for each in urns)
