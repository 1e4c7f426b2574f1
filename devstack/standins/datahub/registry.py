"""Entity types, aspects and their annotations, read from the Avro schemas inside the SDK."""

import json
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from datahub.metadata.schema_classes import ASPECT_NAME_MAP, KEY_ASPECTS

from devstack.standins.datahub.rejections import Rejected

Json = dict[str, Any]
FieldPath = tuple[str, ...]
"""Steps into an aspect; `*` stands for every item of a list or a map."""

_ENTITY_TYPES = {name.lower(): name for name in KEY_ASPECTS}


def is_entity_type(name: str) -> bool:
    """Whether DataHub has this entity type, in any case."""
    return name.lower() in _ENTITY_TYPES


def entity_type_named(name: str) -> str:
    """The registry's spelling: DataHub ignores case in the names of types and aspects."""
    if not is_entity_type(name):
        raise Rejected(f"Failed to find entity with name {name} in EntityRegistry")
    return _ENTITY_TYPES[name.lower()]


def key_aspect(entity_type: str) -> str:
    """The name of the aspect that holds the parts of a type's URNs."""
    return KEY_ASPECTS[entity_type].ASPECT_NAME


@cache
def _aspects_of(entity_type: str) -> dict[str, str]:
    names = [key_aspect(entity_type), *KEY_ASPECTS[entity_type].ASPECT_INFO["entityAspects"]]
    return {name.lower(): name for name in names if name in ASPECT_NAME_MAP}


def aspects_of(entity_type: str) -> list[str]:
    """The names of all aspects that an entity type may have."""
    return list(_aspects_of(entity_type).values())


def find_aspect(entity_type: str, name: str) -> str | None:
    """The registry's spelling of an aspect, or None if the entity type lacks it."""
    return _aspects_of(entity_type).get(name.lower())


def aspect_named(entity_type: str, name: str) -> str:
    """The registry's spelling of an aspect. Rejects one that the entity type lacks."""
    if aspect := find_aspect(entity_type, name):
        return aspect
    raise Rejected(f"Unknown aspect {name} for entity {entity_type}")


def is_timeseries(aspect: str) -> bool:
    """Whether an aspect is kept as points in time, and not as versions."""
    return ASPECT_NAME_MAP[aspect].ASPECT_TYPE == "timeseries"


def aspect_schema(aspect: str) -> Json:
    """The schema of an aspect's value."""
    return record_schema(ASPECT_NAME_MAP[aspect].RECORD_SCHEMA.name)


@cache
def aspects_by_record_name() -> dict[str, str]:
    """Each aspect's name, by the Pegasus name of its record."""
    return {
        pegasus_name(record.RECORD_SCHEMA.fullname): aspect
        for aspect, record in ASPECT_NAME_MAP.items()
    }


@cache
def record_schema(name: str) -> Json:
    """A schema in which every type is an object, and a name is replaced by what it names."""
    text = (files("datahub.metadata") / "schemas" / f"{name}.avsc").read_text(encoding="utf-8")
    return _link(json.loads(text), {})


def _link(schema: Any, named: dict[str, Json]) -> Json:
    if isinstance(schema, str):
        return named.get(schema, {"type": schema})
    if isinstance(schema, list):
        members = [_link(member, named) for member in schema if member != "null"]
        # Avro spells an optional field as a union with null. Pegasus just leaves it out.
        if len(members) == 1 and "null" in schema:
            return members[0]
        return {"type": "union", "members": {member_name(member): member for member in members}}
    linked: Json = schema
    if "name" in linked:
        named[avro_name(linked)] = linked
    for field in linked.get("fields", ()):
        field["nullable"] = isinstance(field["type"], list) and "null" in field["type"]
        field["type"] = _link(field["type"], named)
    for inner in linked.keys() & {"items", "values"}:
        linked[inner] = _link(linked[inner], named)
    return linked


def avro_name(schema: Json) -> str:
    """The full name of a named type, or else its kind."""
    return f"{schema['namespace']}.{schema['name']}" if "name" in schema else str(schema["type"])


def member_name(schema: Json) -> str:
    """The key under which Pegasus JSON holds a union member of this type."""
    return pegasus_name(avro_name(schema))


def pegasus_name(name: str) -> str:
    """The Pegasus name of a type, given its Avro name."""
    return name.replace(".pegasus2avro", "")


def is_required(field: Json) -> bool:
    """Whether a record must have this field."""
    # The discriminator exists only in Avro's rendering of a union with aliases.
    return not ("default" in field or field["nullable"] or field["name"] == "fieldDiscriminator")


@cache
def annotations(aspect: str, kind: str) -> dict[FieldPath, Json]:
    """Where an aspect carries annotations of one kind. An outer one overrides an inner one."""
    found: dict[FieldPath, Json] = {}
    for path, field in _fields(aspect_schema(aspect), (), ()):
        annotation = field.get(kind) or {}
        by_path = {key: value for key, value in annotation.items() if key.startswith("/")}
        for below, value in (by_path or {"": annotation}).items():
            if value:
                found.setdefault((*path, *below.split("/")[1:]), value)
    return found


def _fields(
    schema: Json, path: FieldPath, within: tuple[str, ...]
) -> Iterator[tuple[FieldPath, Json]]:
    match schema["type"]:
        case "record" if avro_name(schema) not in within:
            for field in schema["fields"]:
                inner = (*path, field["name"])
                yield inner, field
                yield from _fields(field["type"], inner, (*within, avro_name(schema)))
        case "array" | "map":
            yield from _fields(schema.get("items") or schema["values"], (*path, "*"), within)
        case "union":
            for name, member in schema["members"].items():
                yield from _fields(member, (*path, name), within)


def values_at(value: Json, path: FieldPath) -> list[Any]:
    """Everything at a path, with a final list unpacked. A map gives `key=value` texts."""
    found: list[Any] = [value]
    for step in path:
        if step == "*":
            found = [item for holder in found for item in _items(holder)]
        else:
            found = [each[step] for each in found if isinstance(each, dict) and step in each]
        if not found:
            return []
    return [item for each in found for item in (each if isinstance(each, list) else [each])]


def _items(holder: Any) -> list[Any]:
    if isinstance(holder, dict):
        return [f"{key}={item}" for key, item in holder.items()]
    return holder if isinstance(holder, list) else []
