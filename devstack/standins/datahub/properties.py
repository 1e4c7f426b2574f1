"""The rules for structured properties, which no schema can express."""

from collections.abc import Callable, Mapping
from datetime import date

from devstack.standins.datahub import registry, urns
from devstack.standins.datahub.registry import Json
from devstack.standins.datahub.rejections import Invalid

MAX_STRING_BYTES = 32_766
_DATA_TYPE = "urn:li:dataType:datahub."
_ENTITY_TYPE = "urn:li:entityType:datahub."
_MEMBER_BY_DATA_TYPE = {
    f"{_DATA_TYPE}{name}": "double" if name == "number" else "string"
    for name in ("string", "rich_text", "number", "date", "urn")
}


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
            _check_compatible(other, definition)
        elif other["qualifiedName"].replace(".", "_") == name.replace(".", "_"):
            raise Invalid(f"Qualified name {name} collides with that of {other_urn}")


def _check_compatible(old: Json, new: Json) -> None:
    if old["qualifiedName"] != new["qualifiedName"]:
        raise Invalid("Cannot change the fully qualified name of a Structured Property")
    narrowed = old.get("cardinality") == "MULTIPLE" and new.get("cardinality") != "MULTIPLE"
    breaking = narrowed or old["valueType"] != new["valueType"]
    if breaking and new.get("version", "") <= old.get("version", ""):
        raise Invalid("Value type and cardinality cannot be changed without a new version")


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
