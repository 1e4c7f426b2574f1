"""Our changes to aspects. Each leaves what other people wrote as it is."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

from tidegate.catalog.labels import labels_in
from tidegate.clients.datahub.writing.once import AspectEdit, Json
from tidegate.core.markdown import to_markdown
from tidegate.core.prose import Bullets, Heading, Paragraph, paragraph
from tidegate.core.urns import entity_type
from tidegate.runs.decisions.documents import STALE
from tidegate.runs.decisions.model import Staleness


def stamp(at: datetime, actor: str) -> Json:
    return {"time": int(at.timestamp() * 1000), "actor": actor}


def create(value: Json) -> AspectEdit:
    return lambda current: value if current is None else None


def define_tag(name: str, description: str) -> AspectEdit:
    return create({"name": name, "description": description})


def add_tag(tag: str) -> AspectEdit:
    def edit(current: Json | None) -> Json | None:
        tags = (current or {}).get("tags", [])
        if any(entry["tag"] == tag for entry in tags):
            return None
        return {**(current or {}), "tags": [*tags, {"tag": tag}]}

    return edit


def remove_tag(tag: str) -> AspectEdit:
    def edit(current: Json | None) -> Json | None:
        tags = (current or {}).get("tags", [])
        others = [entry for entry in tags if entry["tag"] != tag]
        return None if others == tags else {**(current or {}), "tags": others}

    return edit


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


def rewrite_document(publish: AspectEdit, prefix: str, order: str) -> AspectEdit:
    """`publish`, also over an earlier version, of which other people's additions stay.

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
    """For a decision's `documentInfo`. The first mark stays, and the decision is not touched."""
    lead = paragraph(f"This decision is stale since {staleness.at:%Y-%m-%d}.")
    reasons = Bullets(tuple((reason,) for reason in staleness.reasons))
    notice = to_markdown((Heading("Stale"), lead, reasons, Heading("What was decided")))

    def edit(current: Json | None) -> Json | None:
        if current is None or STALE in current.get("customProperties", {}):
            return None
        mark = {STALE: staleness.model_dump_json()}
        return {
            **current,
            "title": f"[Stale] {current.get('title', '')}",
            "contents": {
                **current["contents"],
                "text": f"{notice}\n\n{current['contents']['text']}",
            },
            "customProperties": current.get("customProperties", {}) | mark,
            "lastModified": when,
        }

    return edit


def add_link(url: str, description: str, when: Json) -> AspectEdit:
    def edit(current: Json | None) -> Json | None:
        links = (current or {}).get("elements", [])
        if any(link["url"] == url for link in links):
            return None
        link = {"url": url, "description": description, "createStamp": when}
        return {**(current or {}), "elements": [*links, link]}

    return edit


def add_field_labels(labels: Mapping[str, Sequence[str]], when: Json) -> AspectEdit:
    """Put tags and terms, given by field path, into `editableSchemaMetadata`."""

    def edit(current: Json | None) -> Json | None:
        before = (current or {}).get("editableSchemaFieldInfo", [])
        present = {entry["fieldPath"] for entry in before}
        entries = [*before, *({"fieldPath": path} for path in labels if path not in present)]
        after = [_labelled(entry, labels.get(entry["fieldPath"], ()), when) for entry in entries]
        return None if after == before else {**(current or {}), "editableSchemaFieldInfo": after}

    return edit


def _labelled(entry: Json, labels: Sequence[str], when: Json) -> Json:
    for urn in (urn for urn in labels if urn not in labels_in(entry)):
        if entity_type(urn) == "tag":
            entry = {**entry, "globalTags": add_tag(urn)(entry.get("globalTags"))}
        else:
            held = entry.get("glossaryTerms") or {"terms": [], "auditStamp": when}
            entry = {**entry, "glossaryTerms": {**held, "terms": [*held["terms"], {"urn": urn}]}}
    return entry


def deprecation(note: Paragraph, actor: str, until: datetime) -> Json:
    """Of a table or of a column."""
    return {
        "deprecated": True,
        "note": to_markdown((note,)).strip(),
        "actor": actor,
        "decommissionTime": int(until.timestamp() * 1000),
    }


def deprecate(notice: Json, is_ours: Callable[[Json], bool]) -> AspectEdit:
    """There is one slot, and somebody else's deprecation keeps it."""

    def edit(current: Json | None) -> Json | None:
        if current and current["deprecated"] and (current == notice or not is_ours(current)):
            return None
        return notice

    return edit


def undo_deprecation(is_ours: Callable[[Json], bool]) -> AspectEdit:
    def edit(current: Json | None) -> Json | None:
        if current and current["deprecated"] and is_ours(current):
            return {"deprecated": False, "note": "", "actor": current["actor"]}
        return None

    return edit
