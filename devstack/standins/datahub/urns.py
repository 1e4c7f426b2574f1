"""Takes URNs apart as the server does: into the fields of the entity's key aspect."""

from functools import lru_cache
from urllib.parse import quote_plus

from devstack.standins.datahub import registry
from devstack.standins.datahub.registry import Json
from devstack.standins.datahub.rejections import Rejected

MAX_ENCODED_BYTES = 512
UNIT_SEPARATOR = "\u241f"


@lru_cache(maxsize=65_536)
def split(urn: str) -> tuple[str, tuple[str, ...]]:
    """The entity type and the parts of the key. Only the syntax is checked."""
    match urn.split(":", 3):
        case ["urn", "li", entity_type, key] if entity_type and key:
            parts = _tuple_parts(key) if key.startswith("(") else (key,)
            if parts and all(parts):
                return entity_type, parts
    raise Rejected(f"Invalid urn: {urn}")


def _tuple_parts(key: str) -> tuple[str, ...]:
    parts, start, depth = [], 1, 0
    for position, character in enumerate(key):
        if character == "(":
            depth += 1
        elif character == "," and depth == 1:
            parts.append(key[start:position])
            start = position + 1
        elif character == ")":
            depth -= 1
            if depth == 0:
                return (*parts, key[start:position]) if position == len(key) - 1 else ()
    return ()


def type_of(urn: str) -> str:
    """The entity type of a URN."""
    return split(urn)[0]


def key_of(urn: str) -> Json:
    """The value of a URN's key aspect. Rejects a URN that does not fit its type."""
    entity_type, parts = split(urn)
    if registry.entity_type_named(entity_type) != entity_type:
        raise Rejected(f"Invalid urn: {urn}")
    fields = registry.aspect_schema(registry.key_aspect(entity_type))["fields"]
    if len(parts) != len(fields):
        raise Rejected(
            f"Failed to convert urn to entity key: urns parts and key fields do not have same "
            f"length for {urn}"
        )
    key = {}
    for field, part in zip(fields, parts, strict=True):
        if "Urn" in field:
            split(part)
        if part not in field["type"].get("symbols", [part]):
            raise Rejected(f"Invalid urn: {urn}: {part} is not a valid {field['name']}")
        key[field["name"]] = part
    return key


def check_storable(urn: str) -> None:
    """Reject a URN that the server would not write to."""
    key_of(urn)
    if urn != urn.strip():
        raise Rejected("Error: cannot provide an URN with leading or trailing whitespace")
    if UNIT_SEPARATOR in urn:
        raise Rejected(f"Error: URN cannot contain {UNIT_SEPARATOR} character")
    if type_of(urn) != "schemaField" and len(quote_plus(urn, errors="replace")) > MAX_ENCODED_BYTES:
        raise Rejected(
            f"Error: cannot provide an URN longer than {MAX_ENCODED_BYTES} bytes (when URL encoded)"
        )


def escape(part: str) -> str:
    """Encode the characters that would end a part of a URN."""
    return part.replace("(", "%28").replace(")", "%29").replace(",", "%2C")
