"""The DataHub stand-in with what only tests use: index lag, retention, and more routes."""

import time
from collections import deque
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, FastAPI, Query, Request, Response
from pydantic import BaseModel, ConfigDict, NonNegativeFloat

from devstack.standins import datahub
from devstack.standins.datahub import entity_routes
from devstack.standins.datahub.entity_routes import (
    AspectBody,
    Async,
    EntityBody,
    IncludeRemoved,
    ScrollBody,
    WithMetadata,
    _aspect,
    _entities,
    _latest,
    _proposal,
    _proposals,
    _target,
    _write,
    scroll,
)
from devstack.standins.datahub.proposals import propose
from devstack.standins.datahub.registry import Json
from devstack.standins.datahub.rejections import NotFound, Rejected
from devstack.standins.datahub.store import Row
from devstack.standins.datahub.wire import AppCatalog, comma_separated, reply
from tests.fakes.datahub_policies import install_policies

Aspects = Annotated[list[str] | None, Query()]
TRUNCATED = (
    "operation",
    "datasetUsageStatistics",
    "chartUsageStatistics",
    "dashboardUsageStatistics",
    "queryUsageStatistics",
)

router = APIRouter(prefix=entity_routes.router.prefix)
# The stand-in's own routes would take `generic` for an entity type, so these are tried first.
first = APIRouter()


class IndexLag(BaseModel):
    """Seconds by which each index trails the writes. Lowering one releases what it held back."""

    model_config = ConfigDict(extra="forbid")

    graph: NonNegativeFloat = 0
    search: NonNegativeFloat = 0
    timeseries: NonNegativeFloat = 0


class LaggingIndex:
    """An index that sees each row only `seconds` after it was stored, as DataHub's may."""

    def __init__(self, index: Any) -> None:
        self.seconds = 0.0
        self._index = index
        self._queue: deque[tuple[float, Row]] = deque()

    def __getattr__(self, name: str) -> Any:
        self.catch_up()
        return getattr(self._index, name)

    def update(self, row: Row) -> None:
        self._queue.append((time.monotonic(), row))
        self.catch_up()

    def catch_up(self) -> None:
        """Apply every change that is at least `seconds` old."""
        horizon = time.monotonic() - self.seconds
        while self._queue and self._queue[0][0] <= horizon:
            self._index.update(self._queue.popleft()[1])


def create_app(token: str | None = None, state_file: Path | None = None) -> FastAPI:
    """Build the stand-in, and add the lag and the routes."""
    app = datahub.create_app(token, state_file)
    catalog = app.state.catalog
    for name in IndexLag.model_fields:
        setattr(catalog, name, LaggingIndex(getattr(catalog, name)))
    shipped, app.router.routes = app.router.routes, []
    app.include_router(first)
    app.router.routes += shipped
    app.include_router(router)
    install_policies(app, token)
    return app


@first.put("/_standin/index-lag", status_code=204)
async def set_index_lag(catalog: AppCatalog, lag: IndexLag) -> None:
    """Hold the indexes back, as a busy server would."""
    for name, seconds in lag:
        index = getattr(catalog, name)
        index.catch_up()  # what is due already must not be held back again
        index.seconds = seconds


@first.put("/_standin/retained-versions", status_code=204)
async def set_retained_versions(catalog: AppCatalog, most: Annotated[int, Query(ge=1)]) -> None:
    """Keep so many versions of each aspect, the latest included. The numbers rise as before."""
    catalog.store.retained_versions = most
    for aspects in catalog.store.entities.values():
        for versions in aspects.values():
            del versions[:-most]


@first.post("/_standin/gc", status_code=204)
async def collect_garbage(catalog: AppCatalog, before: int) -> None:
    """Delete the usage and operation points from before a moment, as datahub-gc does."""
    for (_, aspect), points in catalog.timeseries._points.items():
        if aspect in TRUNCATED:
            for identity, row in list(points.items()):
                if row.value["timestampMillis"] < before:
                    del points[identity]


@first.post(f"{router.prefix}/generic")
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


@router.get("/{entity_type}")
async def list_entities(
    catalog: AppCatalog,
    entity_type: str,
    aspects: Aspects = None,
    count: Annotated[int, Query(ge=0)] = 10,
    query: str = "*",
    scroll_id: Annotated[str, Query(alias="scrollId")] = "",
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
