"""Builds our edits to DataHub's aspects. Each leaves what other people wrote as it is."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import datetime

from tidegate.catalog.labels import labels_in
from tidegate.catalog.properties import Property, Scalar
from tidegate.clients.datahub.writing.once import AspectEdit, Json
from tidegate.core.markdown import to_markdown
from tidegate.core.prose import Bullets, Heading, Paragraph, paragraph
from tidegate.core.urns import entity_type
from tidegate.runs.decisions.documents import STALE
from tidegate.runs.decisions.model import Staleness

Ensure = Callable[[str, str, str, AspectEdit], Awaitable[None]]
"""Applies an edit once, given a transition, a URN and an aspect: `CatalogWriter.ensure`."""
PropertyValue = Scalar | Sequence[Scalar] | Callable[[list[Scalar]], Sequence[Scalar]] | None
"""A value, several, a function of the present ones, or None to take the property off."""

_LONGEST_STRING_BYTES = 32_766


def stamp(at: datetime, actor: str) -> Json:
    """Return DataHub's audit stamp: who made a change, and when."""
    return {"time": int(at.timestamp() * 1000), "actor": actor}


def create(value: Json) -> AspectEdit:
    """Give an aspect this value, unless it exists."""
    return lambda current: value if current is None else None


def set_removed(removed: bool) -> AspectEdit:
    """Soft-delete an entity through its `status`, or bring it back."""

    def edit(current: Json | None) -> Json | None:
        status = current or {}
        return None if status.get("removed", False) == removed else {**status, "removed": removed}

    return edit


def define_tag(name: str, description: str) -> AspectEdit:
    """Create a tag, unless it exists."""
    return create({"name": name, "description": description})


def add_tag(tag: str) -> AspectEdit:
    """Put a tag into `globalTags`."""
    return _add_entry("tags", {"tag": tag}, key="tag")


def remove_tag(tag: str) -> AspectEdit:
    """Take a tag out of `globalTags`."""
    return _edit_list("tags", lambda tags: [entry for entry in tags if entry["tag"] != tag])


def raise_incident(
    title: str,
    description: str,
    assets: Sequence[str],
    message: str,
    when: Json,
    *,
    stage: str = "WORK_IN_PROGRESS",
) -> AspectEdit:
    """Create the incident, or take up the one that an earlier attempt left."""
    status = {"state": "ACTIVE", "stage": stage, "message": message}

    def edit(current: Json | None) -> Json | None:
        if current and current["status"].get("message") == message:
            return None
        incident = current or {
            "type": "DATA_SCHEMA",
            "title": title,
            "entities": list(assets),
            "priority": 1,
            "source": {"type": "MANUAL"},
            "created": when,
        }
        return {**incident, "description": description, "status": {**status, "lastUpdated": when}}

    return edit


def settle_incident(*, resolved: bool, message: str, when: Json) -> AspectEdit:
    """Say how the run ended. An incident that a person has resolved stays as they left it."""
    state, stage = ("RESOLVED", "FIXED") if resolved else ("ACTIVE", "TRIAGE")

    def edit(current: Json | None) -> Json | None:
        status = (current or {}).get("status", {})
        if current is None or status["state"] == "RESOLVED" or status.get("message") == message:
            return None
        new_status = {"state": state, "stage": stage, "message": message, "lastUpdated": when}
        return {**current, "status": new_status}

    return edit


def publish_document(
    title: str, text: str, assets: Sequence[str], properties: Mapping[str, str], when: Json
) -> AspectEdit:
    """Create a published document that relates to these assets, unless it exists."""
    return create(
        {
            "title": title,
            "status": {"state": "PUBLISHED"},
            "contents": {"text": text},
            "source": {"sourceType": "NATIVE"},
            "created": when,
            "lastModified": when,
            "relatedAssets": [{"asset": urn} for urn in assets],
            "customProperties": dict(properties),
        }
    )


def unlist_document() -> AspectEdit:
    """Keep a document out of the global list, unless it has `documentSettings` already."""
    return create({"showInGlobalContext": False})


def rewrite_document(publish: AspectEdit, prefix: str, order: str) -> AspectEdit:
    """Publish a document, or replace an earlier version but keep other people's additions to it.

    Our properties start with `prefix`. The one named `order` tells which version is the later.
    """
    ours = publish(None)
    assert ours, "publishing creates"

    def edit(current: Json | None) -> Json | None:
        if current is None:
            return ours
        held, related = current.get("customProperties", {}), current.get("relatedAssets", [])
        if held.get(order, "") >= ours["customProperties"][order]:
            return None
        theirs = {name: value for name, value in held.items() if not name.startswith(prefix)}
        return {
            **current,
            **{field: ours[field] for field in ("title", "contents", "lastModified")},
            "relatedAssets": [*related, *(e for e in ours["relatedAssets"] if e not in related)],
            "customProperties": theirs | ours["customProperties"],
        }

    return edit


def mark_stale(staleness: Staleness, when: Json) -> AspectEdit:
    """Mark a decision's document as stale. The first mark stays, and so does the decision."""
    lead = paragraph(f"This decision is stale since {staleness.at:%Y-%m-%d}.")
    reasons = Bullets(tuple((reason,) for reason in staleness.reasons))
    notice = to_markdown((Heading("Stale"), lead, reasons, Heading("What was decided")))

    def edit(current: Json | None) -> Json | None:
        if current is None or STALE in current.get("customProperties", {}):
            return None
        mark = {STALE: staleness.model_dump_json()}
        contents = current["contents"]
        return {
            **current,
            "title": f"[Stale] {current.get('title', '')}",
            "contents": {**contents, "text": f"{notice}\n\n{contents['text']}"},
            "customProperties": current.get("customProperties", {}) | mark,
            "lastModified": when,
        }

    return edit


def add_link(url: str, description: str, when: Json) -> AspectEdit:
    """Put a link into `institutionalMemory`, unless one to that URL is there."""
    link = {"url": url, "description": description, "createStamp": when}
    return _add_entry("elements", link, key="url")


def add_field_labels(labels: Mapping[str, Sequence[str]], when: Json) -> AspectEdit:
    """Put tags and terms, given by field path, into `editableSchemaMetadata`."""

    def change(before: list[Json]) -> list[Json]:
        present = {entry["fieldPath"] for entry in before}
        entries = [*before, *({"fieldPath": path} for path in labels if path not in present)]
        return [_labelled(entry, labels.get(entry["fieldPath"], ()), when) for entry in entries]

    return _edit_list("editableSchemaFieldInfo", change)


def describe_field(path: str, description: str) -> AspectEdit:
    """Put a field's description into `editableSchemaMetadata`, unless it has one there."""

    def change(before: list[Json]) -> list[Json]:
        is_listed = any(entry["fieldPath"] == path for entry in before)
        return [
            {**entry, "description": entry.get("description") or description}
            if entry["fieldPath"] == path
            else entry
            for entry in (before if is_listed else [*before, {"fieldPath": path}])
        ]

    return _edit_list("editableSchemaFieldInfo", change)


def deprecation(note: Paragraph, actor: str, until: datetime) -> Json:
    """Return the value of a `deprecation` aspect, for a table or a column."""
    return {
        "deprecated": True,
        "note": to_markdown((note,)).strip(),
        "actor": actor,
        "decommissionTime": int(until.timestamp() * 1000),
    }


def deprecate(notice: Json, is_ours: Callable[[Json], bool]) -> AspectEdit:
    """Deprecate an entity. It holds one deprecation, so somebody else's is left in place."""

    def edit(current: Json | None) -> Json | None:
        if current and current["deprecated"] and (current == notice or not is_ours(current)):
            return None
        return notice

    return edit


def undo_deprecation(is_ours: Callable[[Json], bool]) -> AspectEdit:
    """Withdraw a deprecation, if it is ours."""

    def edit(current: Json | None) -> Json | None:
        if current and current["deprecated"] and is_ours(current):
            return {"deprecated": False, "note": "", "actor": current["actor"]}
        return None

    return edit


async def ensure_properties(
    ensure: Ensure, transition: str, urns: Iterable[str], settings: Mapping[Property, PropertyValue]
) -> None:
    """Define the properties, then set them: DataHub may drop an undefined one's value."""
    for each in settings:
        await ensure("define", each.urn, "propertyDefinition", create(_definition(each)))
    for urn in urns:
        await ensure(f"properties: {transition}", urn, "structuredProperties", assign(settings))


def assign(settings: Mapping[Property, PropertyValue]) -> AspectEdit:
    """Set our structured properties, beside other people's."""

    def change(entries: list[Json]) -> list[Json]:
        for each, setting in settings.items():
            present = each.values_in({"properties": entries})
            if (wanted := _values(setting, present)) != present:
                member = "double" if each.type == "number" else "string"
                ours = {"propertyUrn": each.urn, "values": [{member: value} for value in wanted]}
                others = [entry for entry in entries if entry["propertyUrn"] != each.urn]
                entries = [*others, ours] if wanted else others
        return entries

    return _edit_list("properties", change)


def _edit_list(field: str, change: Callable[[list[Json]], list[Json]]) -> AspectEdit:
    def edit(current: Json | None) -> Json | None:
        before = (current or {}).get(field, [])
        return None if (after := change(before)) == before else {**(current or {}), field: after}

    return edit


def _add_entry(field: str, new: Json, key: str) -> AspectEdit:
    return _edit_list(
        field, lambda held: held if any(each[key] == new[key] for each in held) else [*held, new]
    )


def _labelled(entry: Json, labels: Sequence[str], when: Json) -> Json:
    for urn in (urn for urn in labels if urn not in labels_in(entry)):
        if entity_type(urn) == "tag":
            entry = {**entry, "globalTags": add_tag(urn)(entry.get("globalTags"))}
        else:
            held = entry.get("glossaryTerms") or {"terms": [], "auditStamp": when}
            entry = {**entry, "glossaryTerms": {**held, "terms": [*held["terms"], {"urn": urn}]}}
    return entry


def _values(setting: PropertyValue, present: list[Scalar]) -> list[Scalar]:
    given = setting(present) if callable(setting) else setting
    values = [given] if isinstance(given, str | int | float) else given or ()
    return list(dict.fromkeys(map(_storable, values)))


def _storable(value: Scalar) -> Scalar:
    if isinstance(value, str):
        return value.encode(errors="replace")[:_LONGEST_STRING_BYTES].decode(errors="ignore")
    return float(value)


def _definition(each: Property) -> Json:
    return {
        "qualifiedName": each.qualified_name,
        "displayName": f"tidegate: {each.title}",
        "description": each.description,
        "valueType": f"urn:li:dataType:datahub.{each.type}",
        "entityTypes": [f"urn:li:entityType:datahub.{kind}" for kind in each.entity_types],
        "cardinality": "MULTIPLE" if each.multiple else "SINGLE",
    }
