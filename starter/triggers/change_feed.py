"""Turns the events of DataHub's change log into pending triggers, and stores them."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import structlog

from tidegate.catalog.assets import columns_of
from tidegate.catalog.model import SchemaVersion
from tidegate.config import Settings
from tidegate.core.errors import BadInput
from tidegate.core.urns import parse_dataset
from tidegate.incident.rules import critical_datasets
from tidegate.runs.triggers import PendingTrigger, merge_triggers, schema_trigger, status_trigger
from tidegate.store import Store

_AVRO_BRANCHES = ("string", "com.linkedin.")

Json = dict[str, Any]

log = structlog.get_logger()


def triggers_in(text: str, settings: Settings, now: datetime) -> list[PendingTrigger]:
    """The triggers in one MetadataChangeLog, given as Avro JSON. Raises BadInput if unreadable."""
    try:
        event = _fields(json.loads(text))
        if event["changeType"] in ("DELETE", "RESTATE"):
            return []
        if event.get("aspectName") == "schemaMetadata":
            return _schema_triggers(event, settings, now)
        if event.get("aspectName") == "status":
            return _status_triggers(event, settings, now)
        if event.get("aspectName") == "incidentInfo":
            return _incident_triggers(event, settings, now)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise BadInput(
            f"An event of the change log cannot be read ({type(error).__name__}).",
            "The sweep finds whatever it was about.",
        ) from None
    return []


def keep_triggers(store: Store, settings: Settings, triggers: Iterable[PendingTrigger]) -> None:
    """Store triggers, merging each with one that is already pending."""
    store.pending_triggers.add(triggers, partial(merge_triggers, watch=settings.watch))


def keep_events(store: Store, settings: Settings, events: Iterable[str]) -> None:
    """Store the events' triggers, after which they may be acknowledged. A repeat does no harm."""
    triggers = []
    for event in events:
        try:
            triggers += triggers_in(event, settings, datetime.now(UTC))
        except BadInput as error:
            log.warning("event_skipped", reason=str(error))
    if triggers:
        keep_triggers(store, settings, triggers)


def _schema_triggers(event: Json, settings: Settings, now: datetime) -> list[PendingTrigger]:
    """An addition counts too, since it may bring back a column that an open run is about."""
    before, after = _aspect(event, "previousAspectValue"), _aspect(event, "aspect")
    if not parse_dataset(event["entityUrn"]) or not before or _shape(before) == _shape(after):
        return []
    version = int(_fields(event["systemMetadata"])["version"])
    trigger = schema_trigger(event["entityUrn"], version, version, settings.watch, now)
    return [trigger.replace(before=SchemaVersion(version=version - 1, columns=columns_of(before)))]


def _status_triggers(event: Json, settings: Settings, now: datetime) -> list[PendingTrigger]:
    """A table that comes back counts too, since a run may be open for it."""
    before, after = (_aspect(event, e).get("removed") for e in ("previousAspectValue", "aspect"))
    if not parse_dataset(event["entityUrn"]) or bool(before) == bool(after):
        return []
    version = int(_fields(event["systemMetadata"])["version"])
    return [status_trigger(event["entityUrn"], version, settings.watch, now)]


def _incident_triggers(event: Json, settings: Settings, now: datetime) -> list[PendingTrigger]:
    # DataHub stamps the event with whoever it authenticated. The aspect says what its writer likes.
    urn, actor = event["entityUrn"], (event.get("created") or {}).get("actor")
    if actor == settings.datahub.actor:
        return []
    before = critical_datasets(urn, _aspect(event, "previousAspectValue"))
    return [
        PendingTrigger(dataset=dataset, noticed_at=now, due_at=now, incident=urn, actor=actor)
        for dataset in sorted(critical_datasets(urn, _aspect(event, "aspect")) - before)
    ]


def _shape(schema: Json) -> dict[str, str]:
    return {column.name: column.type for column in columns_of(schema)}


def _fields(record: Json) -> Json:
    """A record's fields, without the type names in which Avro wraps optional values."""
    fields = dict(record)
    for name, value in record.items():
        if isinstance(value, dict) and len(value) == 1:
            [(branch, inner)] = value.items()
            if branch.startswith(_AVRO_BRANCHES):
                fields[name] = inner
    return fields


def _aspect(event: Json, field: str) -> Json:
    if not event.get(field):
        return {}
    text = event[field]["value"]
    # Avro writes a character for each byte; the Actions framework has decoded them already.
    with suppress(UnicodeError):
        text = text.encode("latin-1").decode()
    aspect: Json = json.loads(text)
    return aspect
