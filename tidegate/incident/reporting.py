"""Which reports of an incident are answered, and what makes one well formed."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, get_args

from tidegate.core.errors import BadInput, did_you_mean
from tidegate.core.urns import parse_dataset, parse_field, user_urn
from tidegate.incident.model import IncidentReport, Severity, Window

_LONGEST_ID = 500


def is_critical(severity: str) -> bool:
    """A misspelt severity is refused, since ignoring it could ignore a critical incident."""
    word, known = severity.strip().lower(), get_args(Severity)
    if word not in known:
        choices = f"Choose from: {', '.join(known)}."
        raise BadInput(
            f"There is no severity {severity[:40]!r}.", did_you_mean(word, known, choices)
        )
    return word == "critical"


def alarm_of(
    incident_id: str,
    since: datetime | None,
    until: datetime | None,
    *,
    needs_approval: bool = False,
) -> IncidentReport:
    """A time without a zone is in UTC."""
    incident_id = incident_id.strip()
    if not 0 < len(incident_id) <= _LONGEST_ID or not incident_id.isprintable():
        raise BadInput(
            f"{incident_id[:40]!r} cannot be an incident's id.",
            f"Give 1 to {_LONGEST_ID} printable characters.",
        )
    try:
        since, until = (
            each and each.replace(tzinfo=each.tzinfo or UTC).astimezone(UTC)
            for each in (since, until)
        )
    except OverflowError:
        raise BadInput(
            "The bad-data window lies outside the calendar.", "Check the year."
        ) from None
    if since and until and until < since:
        raise BadInput("The bad-data window ends before it begins.", "Swap --since and --until.")
    window = Window(since=since, until=until)
    return IncidentReport(incident_id=incident_id, window=window, needs_approval=needs_approval)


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
