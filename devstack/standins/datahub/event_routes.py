"""The change feed, polled over HTTP."""

import asyncio
import json
import time
from bisect import bisect_left
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field

from devstack.standins.datahub import registry, urns
from devstack.standins.datahub.registry import Json
from devstack.standins.datahub.store import ACTOR, LoggedChange
from devstack.standins.datahub.wire import (
    AppCatalog,
    Payload,
    cursor,
    generic_aspect,
    position_of,
    reply,
)

router = APIRouter(prefix="/openapi/v1/events")

_MAX_EVENTS = 5_000
_MAX_WAIT_SECONDS = 60
_SECONDS_A_DAY = 86_400


class PollQuery(Payload):
    """The query of a poll."""

    topic: str
    offset_id: str = ""
    limit: int = Field(default=100, ge=1)
    poll_timeout_seconds: int = Field(default=10, ge=0)
    lookback_window_days: int | None = None


@router.get("/poll")
async def poll_events(catalog: AppCatalog, poll: Annotated[PollQuery, Query()]) -> Response:
    """Return the next page of changes, waiting for it to fill."""
    log = {
        "MetadataChangeLog_Versioned_v1": catalog.store.versioned_log,
        "MetadataChangeLog_Timeseries_v1": catalog.store.timeseries_log,
    }.get(poll.topic)
    if log is None:
        return reply({"error": f"This stand-in does not serve the topic {poll.topic}"}, 500)
    start = _start(poll, log)
    end = start + min(poll.limit, _MAX_EVENTS)
    # DataHub answers when the page is full or time is up, not at the first event.
    deadline = time.monotonic() + min(poll.poll_timeout_seconds, _MAX_WAIT_SECONDS)
    while len(log) < end:
        if time.monotonic() >= deadline:
            break
        await asyncio.sleep(0.02)
    events = [
        {"contentType": "application/json", "value": json.dumps(_event(change))}
        for change in log[start:end]
    ]
    return reply({"offsetId": cursor(start + len(events)), "count": len(events), "events": events})


def _start(poll: PollQuery, log: list[LoggedChange]) -> int:
    if poll.offset_id:
        return position_of(poll.offset_id, int)
    if poll.lookback_window_days is None:
        return len(log)
    since = (time.time() - poll.lookback_window_days * _SECONDS_A_DAY) * 1000
    return bisect_left(log, since, key=lambda change: change.row.time)


def _event(change: LoggedChange) -> Any:
    row, previous = change.row, change.previous
    event: Json = {
        "entityType": urns.type_of(row.urn),
        "entityUrn": row.urn,
        "changeType": "DELETE" if row.deleted else "UPSERT",
        "aspectName": row.aspect,
        "created": {"time": row.time, "actor": ACTOR},
    }
    if not row.deleted:
        event |= {"aspect": generic_aspect(row.value), "systemMetadata": row.system_metadata}
    if previous:
        event["previousAspectValue"] = generic_aspect(previous.value)
        event["previousSystemMetadata"] = previous.system_metadata
    return _avro_json(event, registry.record_schema("MetadataChangeLog"))


def _avro_json(value: Any, schema: Json) -> Any:
    """Encode as Avro JSON: every field present, and an optional one wrapped in its type's name."""
    if schema["type"] != "record":
        return value
    record: Json = dict.fromkeys(field["name"] for field in schema["fields"])
    for field in schema["fields"]:
        if field["name"] in value:
            inner = _avro_json(value[field["name"]], field["type"])
            wrapped = {registry.avro_name(field["type"]): inner}
            record[field["name"]] = wrapped if field["nullable"] else inner
    return record
