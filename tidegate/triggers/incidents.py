"""Which of DataHub's incidents call for a run, and which may be acted on unasked."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from tidegate.model.urns import parse_dataset, parse_field, user_urn

_CRITICAL = 0
_OURS = "urn:li:incident:tidegate-"


def endangered(incident_urn: str, info: Mapping[str, Any]) -> frozenset[str]:
    """The datasets of an incident that is critical, active and not ours; otherwise none."""
    active = info.get("status", {}).get("state") == "ACTIVE"
    if not active or info.get("priority") != _CRITICAL or incident_urn.startswith(_OURS):
        return frozenset()
    assets = (field.parent if (field := parse_field(urn)) else urn for urn in info["entities"])
    return frozenset(filter(parse_dataset, assets))


def is_recent(info: Mapping[str, Any], since: datetime) -> bool:
    """Raised since then, or given a new status."""
    stamps = (info.get("created", {}), info.get("status", {}).get("lastUpdated", {}))
    return any(stamp.get("time", 0) >= since.timestamp() * 1000 for stamp in stamps)


def needs_approval(actor: str | None, trusted_actors: Iterable[str]) -> bool:
    return actor not in set(map(user_urn, trusted_actors))
