"""OpenAPI v3: scrolling through edges."""

import heapq
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from devstack.standins.datahub import urns
from devstack.standins.datahub.filters import Filter
from devstack.standins.datahub.indexes import GraphEdge
from devstack.standins.datahub.registry import Json
from devstack.standins.datahub.wire import (
    AppCatalog,
    Payload,
    comma_separated,
    cursor,
    page_size,
    position_of,
    reply,
)

router = APIRouter(prefix="/openapi/v3/relationship")


class ScrollQuery(Payload):
    """The query of a scroll."""

    relationship_types: list[str] = Field(default=[])
    source_types: list[str] = Field(default=[])
    destination_types: list[str] = Field(default=[])
    direction: Literal["INCOMING", "OUTGOING"] = "OUTGOING"
    count: int = Field(default=10, ge=0)
    scroll_id: str = ""


class EdgeFilters(Payload):
    """The body of a scroll."""

    source_filter: Filter | None = None
    destination_filter: Filter | None = None
    edge_filter: Filter | None = None


@router.post("/scroll")
async def scroll(
    catalog: AppCatalog, parameters: Annotated[ScrollQuery, Query()], body: EdgeFilters
) -> Response:
    """List the matching edges, one page at a time."""
    ends = [
        (body.source_filter or Filter(), comma_separated(parameters.source_types)),
        (body.destination_filter or Filter(), comma_separated(parameters.destination_types)),
    ]
    if parameters.direction == "INCOMING":
        ends.reverse()
    (sources, source_types), (destinations, destination_types) = ends
    types = comma_separated(parameters.relationship_types)
    after = (
        position_of(parameters.scroll_id, GraphEdge)
        if parameters.scroll_id
        else GraphEdge("", "", "")
    )
    size = page_size(parameters.count)
    page = heapq.nsmallest(
        size,
        (
            edge
            for edge in catalog.graph.between(sources, destinations)
            if edge > after
            and (not types or edge.type in types)
            and (not source_types or urns.type_of(edge.source) in source_types)
            and (not destination_types or urns.type_of(edge.destination) in destination_types)
            and _passes(edge, body.edge_filter)
        ),
    )
    more = {"scrollId": cursor(page[-1])} if page and len(page) == size else {}
    return reply({**more, "results": [_result(edge) for edge in page]})


def _passes(edge: GraphEdge, where: Filter | None) -> bool:
    return not where or where.accepts(
        lambda name: [edge.type] if name == "relationshipType" else []
    )


def _result(edge: GraphEdge) -> Json:
    return {
        "relationshipType": edge.type,
        "source": {"urn": edge.source, "entityType": urns.type_of(edge.source)},
        "destination": {"urn": edge.destination, "entityType": urns.type_of(edge.destination)},
    }
