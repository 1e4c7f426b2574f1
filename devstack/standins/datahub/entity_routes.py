"""OpenAPI v3: reading and writing entities, and scrolling through the edges between them."""

import heapq
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import ConfigDict, Field

from devstack.standins.datahub import registry, urns
from devstack.standins.datahub.catalog import Catalog
from devstack.standins.datahub.indexes import Filter, GraphEdge, V3Filter
from devstack.standins.datahub.proposals import Proposal, propose
from devstack.standins.datahub.registry import Json
from devstack.standins.datahub.rejections import Rejected
from devstack.standins.datahub.store import ACTOR, Row
from devstack.standins.datahub.wire import (
    AppCatalog,
    Payload,
    SystemMetadata,
    comma_separated,
    cursor,
    page_size,
    path_segments,
    position_of,
    reply,
    sent_metadata,
)

router = APIRouter(prefix="/openapi/v3/entity")
WithMetadata = Annotated[bool, Query(alias="systemMetadata")]
Async = Annotated[bool, Query(alias="async")]
IncludeRemoved = Annotated[bool, Query(alias="includeSoftDelete")]
edge_router = APIRouter(prefix="/openapi/v3/relationship")


class AspectBody(Payload):
    """One aspect in a request."""

    value: Any = None
    headers: dict[str, str] | None = None
    system_metadata: SystemMetadata | None = None


class EntityBody(Payload):
    """One entity in a request: its URN, and its aspects by name."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, AspectBody] = Field(init=False)

    urn: str

    def known_aspects(self) -> dict[str, AspectBody]:
        """The aspects that the registry has. Others are skipped silently, in reads and writes."""
        entity_type = _type_of(self.urn)
        return {
            aspect: body
            for name, body in self.__pydantic_extra__.items()
            if (aspect := registry.find_aspect(entity_type, name))
        }


class ScrollBody(Payload):
    """What a search asks for."""

    entities: list[str] | None = None
    aspects: list[str] | None = None
    filter: V3Filter | None = None


@router.post("/scroll")
async def scroll(
    catalog: AppCatalog,
    body: ScrollBody,
    count: Annotated[int, Query(ge=0)] = 10,
    query: str = "*",
    scroll_id: Annotated[str, Query(alias="scrollId")] = "",
    include_removed: IncludeRemoved = False,
    with_metadata: WithMetadata = False,
) -> Response:
    """Search, one page at a time, in the order of URNs."""
    types = {registry.entity_type_named(name) for name in body.entities or ()}
    found = catalog.search.find(types, query, body.filter or Filter(), include_removed)
    after = position_of(scroll_id, str) if scroll_id else ""
    size = page_size(count)
    page = [urn for urn in found if urn > after][:size]
    rows = [] if body.aspects is None else _latest(catalog, page, body.aspects)
    entities = {entity["urn"]: entity for entity in _entities(rows, with_metadata)}
    more = {"scrollId": cursor(page[-1])} if page and len(page) == size else {}
    listed = [entities.get(urn, {"urn": urn}) for urn in page]
    return reply({**more, "totalCount": len(found), "entities": listed})


@router.post("/generic/batchGet")
async def batch_get_mixed(
    catalog: AppCatalog, body: dict[str, list[EntityBody]], with_metadata: WithMetadata = False
) -> Response:
    """Read entities of several types."""
    return reply(
        {name: _batch_get(catalog, name, each, with_metadata) for name, each in body.items()}
    )


@router.post("/{entity_type}/batchGet")
async def batch_get(
    catalog: AppCatalog,
    entity_type: str,
    body: list[EntityBody],
    with_metadata: WithMetadata = False,
) -> Response:
    """Read entities of one type."""
    return reply(_batch_get(catalog, entity_type, body, with_metadata))


@router.api_route("/{entity_type}", methods=["POST", "PATCH"])
async def write(
    request: Request,
    catalog: AppCatalog,
    entity_type: str,
    body: list[EntityBody],
    queued: Async = True,
    with_metadata: WithMetadata = False,
) -> Response:
    """Write or patch entities of one type."""
    proposals = _proposals(entity_type, body, "PATCH" if request.method == "PATCH" else "UPSERT")
    return reply(_write(catalog, proposals, queued, with_metadata), 202 if queued else 200)


@router.delete("/{entity_type}/{target:path}")
async def delete(request: Request, catalog: AppCatalog) -> Response:
    """Hard-delete an entity or an aspect."""
    catalog.delete(*_target(request))
    return Response()


class EdgeQuery(Payload):
    """The query of a scroll through edges."""

    relationship_types: list[str] = Field(default=[])
    source_types: list[str] = Field(default=[])
    destination_types: list[str] = Field(default=[])
    direction: Literal["INCOMING", "OUTGOING"] = "OUTGOING"
    count: int = Field(default=10, ge=0)
    scroll_id: str = ""


class EdgeFilters(Payload):
    """The body of a scroll through edges."""

    source_filter: V3Filter | None = None
    destination_filter: V3Filter | None = None
    edge_filter: V3Filter | None = None


@edge_router.post("/scroll")
async def scroll_edges(
    catalog: AppCatalog, parameters: Annotated[EdgeQuery, Query()], body: EdgeFilters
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
    return reply({**more, "results": [_edge_json(edge) for edge in page]})


def _type_of(urn: str) -> str:
    urns.key_of(urn)
    return urns.type_of(urn)


def _target(request: Request) -> tuple[str, str | None]:
    entity_type, urn, *rest = path_segments(request)[router.prefix.count("/") :]
    registry.entity_type_named(entity_type)
    own_type = _type_of(urn)
    return urn, registry.aspect_named(own_type, "/".join(rest)) if rest else None


def _rows(catalog: Catalog, urn: str, versions: Mapping[str, int]) -> list[Row]:
    wanted = versions or dict.fromkeys(registry.aspects_of(urns.type_of(urn)), 0)
    return [row for name, version in wanted.items() if (row := catalog.read(urn, name, version))]


def _latest(catalog: Catalog, entities: list[str], names: list[str]) -> list[Row]:
    rows = []
    for urn in entities:
        known = (registry.find_aspect(urns.type_of(urn), name) for name in names)
        rows += _rows(catalog, urn, {aspect: 0 for aspect in known if aspect})
    return rows


def _batch_get(
    catalog: Catalog, entity_type: str, entities: list[EntityBody], with_metadata: bool
) -> list[Json]:
    registry.entity_type_named(entity_type)
    rows = []
    for entity in entities:
        versions = {name: _version(body) for name, body in entity.known_aspects().items()}
        rows += _rows(catalog, entity.urn, versions)
    return _entities(rows, with_metadata)


def _version(body: AspectBody) -> int:
    text = (body.headers or {}).get("If-Version-Match", "0")
    try:
        return int(text)
    except ValueError:
        raise Rejected(f'For input string: "{text}"') from None


def _proposal(entity_type: str, urn: str, aspect: str, body: AspectBody, change: str) -> Proposal:
    return propose(
        entity_type,
        urn,
        aspect,
        body.value,
        change_type=change,
        headers=body.headers,
        system_metadata=sent_metadata(body.system_metadata),
    )


def _proposals(entity_type: str, entities: list[EntityBody], change: str) -> list[Proposal]:
    return [
        _proposal(entity_type, entity.urn, aspect, body, change)
        for entity in entities
        for aspect, body in entity.known_aspects().items()
    ]


def _write(
    catalog: Catalog, proposals: list[Proposal], queued: bool, with_metadata: bool
) -> list[Json]:
    if not queued:
        return _entities(catalog.write(proposals), with_metadata)
    catalog.write_async(proposals)
    echo: dict[str, Json] = {each.urn: {"urn": each.urn} for each in proposals}
    for each in proposals:
        if isinstance(each.content, dict):
            echo[each.urn][each.aspect] = {"value": each.content}
    return list(echo.values())


def _aspect(row: Row, with_metadata: bool) -> Json:
    if not with_metadata:
        return {"value": row.value}
    stamp = {"time": row.time, "actor": ACTOR}
    return {"value": row.value, "systemMetadata": row.system_metadata, "auditStamp": stamp}


def _entities(rows: Iterable[Row], with_metadata: bool) -> list[Json]:
    entities: dict[str, Json] = {}
    for row in rows:
        entities.setdefault(row.urn, {"urn": row.urn})[row.aspect] = _aspect(row, with_metadata)
    return list(entities.values())


def _passes(edge: GraphEdge, where: Filter | None) -> bool:
    return not where or where.accepts(
        lambda name: [edge.type] if name == "relationshipType" else []
    )


def _edge_json(edge: GraphEdge) -> Json:
    return {
        "relationshipType": edge.type,
        "source": {"urn": edge.source, "entityType": urns.type_of(edge.source)},
        "destination": {"urn": edge.destination, "entityType": urns.type_of(edge.destination)},
    }
