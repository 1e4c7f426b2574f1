"""A proposed write, and the server's checks of it.

Pegasus checks its schema. Structured properties have rules too that no schema can express.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from devstack.standins.datahub import registry, urns
from devstack.standins.datahub.patches import Patch, parse_patch
from devstack.standins.datahub.registry import Json
from devstack.standins.datahub.rejections import Invalid, Rejected

_CHANGE_TYPES = ("UPSERT", "UPDATE", "CREATE", "CREATE_ENTITY", "PATCH")
_TEXT_TYPES = ("string", "bytes", "fixed")
_INTEGER_BITS = {"int": 32, "long": 64}
MAX_STRING_BYTES = 32_766
_DATA_TYPE = "urn:li:dataType:datahub."
_ENTITY_TYPE = "urn:li:entityType:datahub."
_MEMBER_BY_DATA_TYPE = {
    f"{_DATA_TYPE}{name}": "double" if name == "number" else "string"
    for name in ("string", "rich_text", "number", "date", "urn")
}


@dataclass(frozen=True)
class Proposal:
    """A write of one aspect, checked but not yet applied."""

    urn: str
    aspect: str
    content: Json | Patch
    change_type: str
    headers: dict[str, str]
    """With names in lower case."""
    system_metadata: Json


def propose(
    entity_type: str,
    urn: str,
    aspect: str,
    content: Any,
    *,
    change_type: str = "UPSERT",
    headers: dict[str, str] | None = None,
    system_metadata: Json | None = None,
) -> Proposal:
    """Check a write against the schemas, and make it a proposal."""
    urns.check_storable(urn)
    entity_type = registry.entity_type_named(entity_type)
    if urns.type_of(urn) != entity_type:
        raise Rejected(f"URN entity type does not match the proposal's: {urn}, {entity_type}")
    aspect = registry.aspect_named(entity_type, aspect)
    if change_type not in (("UPSERT",) if registry.is_timeseries(aspect) else _CHANGE_TYPES):
        raise Invalid(f"ChangeType {change_type} is not supported for aspect {aspect}")
    return Proposal(
        urn,
        aspect,
        parse_patch(content) if change_type == "PATCH" else validated(aspect, content),
        change_type,
        {name.lower(): value for name, value in (headers or {}).items()},
        system_metadata or {},
    )


def validated(aspect: str, value: object) -> Json:
    """The value as the server would store it: fields that the schema lacks are trimmed."""
    try:
        trimmed: Json = _conform(value, registry.aspect_schema(aspect), "")
        _check_destinations(aspect, trimmed)
    except Rejected as problem:
        raise Invalid(f"Invalid format for aspect: {aspect}. Cause: {problem}") from None
    return trimmed


def check_definition(urn: str, definition: Json, existing: Mapping[str, Json]) -> None:
    """Refuse a definition that is invalid, or that conflicts with an existing one."""
    name = definition["qualifiedName"]
    if " " in name:
        raise Invalid("Qualified names cannot have spaces")
    if definition["valueType"] not in _MEMBER_BY_DATA_TYPE:
        raise Invalid(f"Urn {definition['valueType']} does not exist")
    for entity_type in definition["entityTypes"]:
        if not registry.is_entity_type(entity_type.removeprefix(_ENTITY_TYPE)):
            raise Invalid(f"Urn {entity_type} does not exist")
    for other_urn, other in existing.items():
        if other_urn == urn:
            _check_compatible_definitions(other, definition)
        elif other["qualifiedName"].replace(".", "_") == name.replace(".", "_"):
            raise Invalid(f"Qualified name {name} collides with that of {other_urn}")


def check_assignments(aspect: Json, definition_of: Callable[[str], Json | None]) -> None:
    """Refuse values that their property's definition does not allow."""
    for assignment in aspect["properties"]:
        urn, values = assignment["propertyUrn"], assignment["values"]
        definition = definition_of(urn)
        if definition is None:
            raise Invalid(f"Unexpected null value found for {urn} Structured Property Definition.")
        if len(values) > 1 and definition.get("cardinality") != "MULTIPLE":
            raise Invalid(f"Property: {urn} has cardinality 1, but multiple values were assigned")
        allowed = [option["value"] for option in definition.get("allowedValues", ())]
        for value in values:
            if not _is_of_type(value, definition["valueType"]):
                raise Invalid(
                    f"Property: {urn}, value: {value!s:.80} should be a {definition['valueType']}"
                )
            if allowed and value not in allowed:
                raise Invalid(f"Property: {urn}, value: {value!s:.80} should be one of {allowed}")


def _conform(value: Any, schema: Json, path: str) -> Any:
    kind = schema["type"]
    match value:
        case str() if kind in _TEXT_TYPES or value in schema.get("symbols", ()):
            return value
        case bool() if kind == "boolean":
            return value
        case int() | float() if not isinstance(value, bool) and _fits(value, kind):
            return int(value) if kind in _INTEGER_BITS else float(value)
        case dict() if kind == "record":
            return _conform_record(value, schema, path)
        case list() if kind == "array":
            return [_conform(item, schema["items"], f"{path}/{n}") for n, item in enumerate(value)]
        case dict() if kind == "map":
            return {k: _conform(item, schema["values"], f"{path}/{k}") for k, item in value.items()}
        case dict() if kind == "union" and len(value) == 1:
            [(name, member)] = value.items()
            if name in schema["members"]:
                return {name: _conform(member, schema["members"][name], f"{path}/{name}")}
    raise Rejected(f"{path or '/'} :: {value!r:.80} is not a valid {schema.get('name', kind)}")


def _fits(number: float, kind: str) -> bool:
    if kind in _INTEGER_BITS:
        limit = 1 << (_INTEGER_BITS[kind] - 1)
        return -limit <= number < limit
    return kind in ("float", "double") and abs(number) < math.inf


def _conform_record(value: Json, schema: Json, path: str) -> Json:
    record = {}
    for field in schema["fields"]:
        name = field["name"]
        if name in value:
            record[name] = _conform(value[name], field["type"], f"{path}/{name}")
            if "Urn" in field:
                _check_urns(record, field)
        elif registry.is_required(field):
            raise Rejected(f"{path}/{name} :: field is required but not found and has no default")
    return record


def _check_urns(record: Json, field: Json) -> None:
    # A class such as TagUrn or DatasetUrn takes URNs of its own type only.
    wanted = field["Urn"].removesuffix("Urn").lower()
    for urn in registry.values_at(record, (field["name"],)):
        if not isinstance(urn, str):
            continue
        entity_type = urns.type_of(urn)
        if registry.is_entity_type(wanted) and entity_type.lower() != wanted:
            raise Rejected(f"{urn} is not a {field['Urn']}")
        if registry.is_entity_type(entity_type):
            urns.key_of(urn)


def _check_destinations(aspect: str, value: Json) -> None:
    for kind in ("Relationship", "UrnValidation"):
        for path, annotation in registry.annotations(aspect, kind).items():
            allowed = [name.lower() for name in annotation.get("entityTypes", ())]
            for urn in registry.values_at(value, path):
                if isinstance(urn, str) and allowed and urns.type_of(urn).lower() not in allowed:
                    raise Rejected(
                        f"Entity type for urn: {urn} is not a valid destination for field path: "
                        f"/{'/'.join(path)}"
                    )


def _check_compatible_definitions(old: Json, new: Json) -> None:
    if old["qualifiedName"] != new["qualifiedName"]:
        raise Invalid("Cannot change the fully qualified name of a Structured Property")
    narrowed = old.get("cardinality") == "MULTIPLE" and new.get("cardinality") != "MULTIPLE"
    breaking = narrowed or old["valueType"] != new["valueType"]
    if breaking and new.get("version", "") <= old.get("version", ""):
        raise Invalid("Value type and cardinality cannot be changed without a new version")


def _is_of_type(value: Json, data_type: str) -> bool:
    [(member, content)] = value.items()
    if member != _MEMBER_BY_DATA_TYPE[data_type]:
        return False
    if member == "string" and len(content.encode(errors="replace")) > MAX_STRING_BYTES:
        raise Invalid(f"A structured property value exceeds {MAX_STRING_BYTES} bytes")
    if data_type == f"{_DATA_TYPE}urn":
        urns.split(content)
    if data_type == f"{_DATA_TYPE}date":
        try:
            date.fromisoformat(content)
        except ValueError:
            return False
    return True
