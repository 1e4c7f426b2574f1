"""OpenAPI v3: reading and writing entities."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import ConfigDict, Field

from devstack.standins.datahub import registry, urns
from devstack.standins.datahub.catalog import Catalog
from devstack.standins.datahub.filters import Filter
from devstack.standins.datahub.proposals import Proposal, propose
from devstack.standins.datahub.registry import Json
from devstack.standins.datahub.rejections import NotFound, Rejected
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
Aspects = Annotated[list[str] | None, Query()]
Count = Annotated[int, Query(ge=0)]
ScrollId = Annotated[str, Query(alias="scrollId")]
IncludeRemoved = Annotated[bool, Query(alias="includeSoftDelete")]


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
    filter: Filter | None = None


@router.post("/scroll")
async def scroll(
    catalog: AppCatalog,
    body: ScrollBody,
    count: Count = 10,
    query: str = "*",
    scroll_id: ScrollId = "",
    include_removed: IncludeRemoved = False,
    with_metadata: WithMetadata = False,
) -> Response:
    """Search, one page at a time, in the order of URNs."""
    types = {registry.entity_type_named(name) for name in body.entities or ()}
    found = catalog.search.visible().find(types, query, body.filter or Filter(), include_removed)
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


@router.post("/generic")
async def write_mixed(
    catalog: AppCatalog,
    body: dict[str, list[EntityBody]],
    queued: Async = True,
    with_metadata: WithMetadata = False,
) -> Response:
    """Write entities of several types."""
    written = {
        name: _write(catalog, _proposals(name, entities, "UPSERT"), queued, with_metadata)
        for name, entities in body.items()
    }
    return reply(written, 202 if queued else 200)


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


@router.get("/{entity_type}")
async def list_entities(
    catalog: AppCatalog,
    entity_type: str,
    aspects: Aspects = None,
    count: Count = 10,
    query: str = "*",
    scroll_id: ScrollId = "",
    include_removed: IncludeRemoved = False,
    with_metadata: WithMetadata = False,
) -> Response:
    """Search the entities of one type."""
    body = ScrollBody(entities=[entity_type], aspects=comma_separated(aspects))
    return await scroll(catalog, body, count, query, scroll_id, include_removed, with_metadata)


@router.get("/{entity_type}/{target:path}")
async def get_one(
    request: Request,
    catalog: AppCatalog,
    aspects: Aspects = None,
    version: int = 0,
    with_metadata: WithMetadata = False,
) -> Response:
    """Read one entity, or one of its aspects."""
    urn, aspect = _target(request)
    if aspect is None:
        if entities := _entities(_latest(catalog, [urn], comma_separated(aspects)), with_metadata):
            return reply(entities[0])
    elif row := catalog.read(urn, aspect, version):
        return reply(_aspect(row, with_metadata))
    raise NotFound


@router.head("/{entity_type}/{target:path}")
async def exists(
    request: Request, catalog: AppCatalog, include_removed: IncludeRemoved = False
) -> Response:
    """Answer whether an entity or an aspect exists."""
    urn, aspect = _target(request)
    present = urn in catalog.store.entities if include_removed else catalog.store.is_live(urn)
    if not present or (aspect and not catalog.read(urn, aspect)):
        raise NotFound
    return Response(status_code=204)


@router.delete("/{entity_type}/{target:path}")
async def delete(request: Request, catalog: AppCatalog) -> Response:
    """Hard-delete an entity or an aspect."""
    catalog.delete(*_target(request))
    return Response()


@router.api_route("/{entity_type}/{target:path}", methods=["POST", "PATCH"])
async def write_one(
    request: Request,
    catalog: AppCatalog,
    entity_type: str,
    body: Annotated[Json, Body()],
    create_only: Annotated[bool, Query(alias="createIfNotExists")] = True,
    queued: Async = False,
    with_metadata: WithMetadata = False,
) -> Response:
    """Write or patch one aspect."""
    urn, aspect = _target(request)
    if aspect is None:
        raise Rejected("The path names no aspect")
    if request.method == "PATCH":
        proposal = propose(entity_type, urn, aspect, body, change_type="PATCH")
    else:
        change_type = "CREATE" if create_only else "UPSERT"
        proposal = _proposal(entity_type, urn, aspect, AspectBody.model_validate(body), change_type)
    written = _write(catalog, [proposal], queued, with_metadata)
    return reply(written[0] if written else {"urn": urn}, 202 if queued else 200)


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
