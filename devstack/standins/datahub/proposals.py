"""A proposed write, and the checks that need no stored state."""

from dataclasses import dataclass
from typing import Any

from devstack.standins.datahub import registry, urns
from devstack.standins.datahub.patches import Patch, parse_patch
from devstack.standins.datahub.registry import Json
from devstack.standins.datahub.rejections import Invalid, Rejected
from devstack.standins.datahub.validation import validated

_CHANGE_TYPES = ("UPSERT", "UPDATE", "CREATE", "CREATE_ENTITY", "PATCH")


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
