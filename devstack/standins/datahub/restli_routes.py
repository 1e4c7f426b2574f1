"""The Rest.li API, which ingestion and the SDK's emitter and graph client speak."""

import json
import math
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request, Response
from pydantic import Field

from devstack.standins.datahub import registry, urns
from devstack.standins.datahub.catalog import Catalog
from devstack.standins.datahub.indexes import RestliFilter, as_text
from devstack.standins.datahub.proposals import Proposal, propose
from devstack.standins.datahub.registry import Json
from devstack.standins.datahub.rejections import NotFound, Rejected
from devstack.standins.datahub.store import ACTOR, Row
from devstack.standins.datahub.wire import (
    AppCatalog,
    Payload,
    SystemMetadata,
    generic_aspect,
    path_segments,
    reply,
    sent_metadata,
)

router = APIRouter()


class GenericAspect(Payload):
    """An aspect's value, as JSON inside a string of bytes."""

    value: str
    content_type: str

    def parsed(self) -> Any:
        try:
            return json.loads(self.value.encode("latin-1"))
        except ValueError as error:
            raise Rejected(f"Failed to deserialize the aspect: {error}") from None


class ChangeProposal(Payload):
    """A metadata change proposal, as it is sent."""

    entity_type: str
    entity_urn: str
    change_type: str
    aspect_name: str
    aspect: GenericAspect
    headers: dict[str, str] | None = None
    system_metadata: SystemMetadata | None = None

    def checked(self) -> Proposal:
        return propose(
            self.entity_type,
            self.entity_urn,
            self.aspect_name,
            self.aspect.parsed(),
            change_type=self.change_type,
            headers=self.headers,
            system_metadata=sent_metadata(self.system_metadata),
        )


class IngestProposals(Payload):
    """The body of a request to ingest proposals."""

    proposals: list[ChangeProposal]
    queued: str = Field(alias="async", default="false")


class TimeseriesQuery(Payload):
    """The body of a request for timeseries points."""

    urn: str
    entity: str
    aspect: str
    start_time_millis: float = -math.inf
    end_time_millis: float = math.inf
    limit: int = Field(default=10_000, ge=0)
    filter: RestliFilter | None = None

    def selects(self, row: Row) -> bool:
        """Whether a point is in the time range and passes the filter."""

        def values_of(field: str) -> list[str]:
            return [as_text(each) for each in registry.values_at(row.value, (*field.split("."),))]

        in_range = self.start_time_millis <= row.value["timestampMillis"] <= self.end_time_millis
        return in_range and (not self.filter or self.filter.accepts(values_of))


class EntitySnapshot(Payload):
    """An entity with several aspects, in the older form of ingestion."""

    urn: str
    aspects: list[Json]


class SnapshotUnion(Payload):
    """A snapshot, under the name of its type."""

    value: dict[str, EntitySnapshot]


class IngestSnapshot(Payload):
    """The body of a request to ingest a snapshot."""

    entity: SnapshotUnion
    system_metadata: SystemMetadata | None = None


@router.post("/aspects")
async def aspect_action(
    catalog: AppCatalog, action: str, body: Annotated[Json, Body()]
) -> Response:
    """Ingest proposals, or read a timeseries."""
    if action == "getTimeseriesAspectValues":
        return reply({"value": _timeseries(catalog, TimeseriesQuery.model_validate(body))})
    if action == "ingestProposal":
        body["proposals"] = [body.get("proposal")]
    elif action != "ingestProposalBatch":
        raise _unsupported(action)
    ingest = IngestProposals.model_validate(body)
    proposals = [proposal.checked() for proposal in ingest.proposals]
    if ingest.queued == "true":
        catalog.write_async(proposals)
    else:
        catalog.write(proposals)
    return reply({"value": proposals[0].urn if action == "ingestProposal" else "success"})


@router.post("/entities")
async def entity_action(
    catalog: AppCatalog, action: str, body: Annotated[Json, Body()]
) -> Response:
    """Ingest a snapshot, or delete an entity."""
    if action == "delete":
        urn = str(body.get("urn"))
        rows = catalog.delete(urn, body.get("aspectName"))
        return reply({"value": {"urn": urn, "rows": rows, "timeseriesRows": 0}})
    if action != "ingest":
        raise _unsupported(action)
    ingest = IngestSnapshot.model_validate(body)
    catalog.write(
        [
            propose(
                urns.type_of(snapshot.urn),
                snapshot.urn,
                registry.aspects_by_record_name().get(record, record),
                value,
                system_metadata=sent_metadata(ingest.system_metadata),
            )
            for snapshot in ingest.entity.value.values()
            for member in snapshot.aspects
            for record, value in member.items()
        ]
    )
    return Response()


@router.get("/aspects/{urn:path}")
async def get_aspect(catalog: AppCatalog, urn: str, aspect: str, version: int = 0) -> Response:
    """Read one version of one aspect."""
    urns.key_of(urn)
    row = catalog.store.row(urn, aspect, version)
    if row is None:
        raise NotFound
    record = registry.member_name(registry.aspect_schema(aspect))
    return reply({"version": version, "aspect": {record: row.value}})


@router.get("/entitiesV2/{urn:path}")
async def get_entity(request: Request, catalog: AppCatalog, aspects: str = "") -> Response:
    """Read an entity's aspects."""
    urn = "/".join(path_segments(request)[1:])
    # The key is made up from the URN, so any well-formed entity seems to exist.
    key, entity_type = urns.key_of(urn), urns.type_of(urn)
    rows = [Row(urn, registry.key_aspect(entity_type), key, {}, 0)]
    names = aspects.removeprefix("List(").removesuffix(")").split(",")
    wanted = names if aspects else registry.aspects_of(entity_type)
    rows += [row for name in wanted if (row := catalog.store.row(urn, name))]
    enveloped = {
        row.aspect: {
            "name": row.aspect,
            "type": "VERSIONED",
            "version": 0,
            "value": row.value,
            "systemMetadata": row.system_metadata,
            "created": {"time": row.time, "actor": ACTOR},
        }
        for row in rows
    }
    return reply({"entityName": entity_type, "urn": urn, "aspects": enveloped})


def _timeseries(catalog: Catalog, query: TimeseriesQuery) -> Json:
    urns.key_of(query.urn)
    aspect = registry.aspect_named(registry.entity_type_named(query.entity), query.aspect)
    points = filter(query.selects, catalog.timeseries.newest_first(query.urn, aspect))
    values = [
        {"aspect": generic_aspect(row.value), "systemMetadata": row.system_metadata}
        for row in list(points)[: query.limit]
    ]
    return {
        "entityName": query.entity,
        "aspectName": aspect,
        "limit": query.limit,
        "values": values,
    }


def _unsupported(action: str) -> Rejected:
    return Rejected(f"POST operation named {action} is not supported by this stand-in")
