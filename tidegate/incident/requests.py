"""What is sent for a control."""

from datetime import UTC

from tidegate.core.value import digest_of
from tidegate.incident.model import Control, Window


def idempotency_key(incident_id: str, control: Control) -> str:
    """The same in every attempt, run and release. Receivers store it, so it must never change."""
    return digest_of([incident_id, control.target_urn, control.business_action])


def request_body(
    incident_id: str, control: Control, window: Window | None = None
) -> dict[str, object]:
    body: dict[str, object] = {
        "incident_id": incident_id,
        "target_urn": control.target_urn,
        "action": "REVERT_STATE",
        "business_action": control.business_action,
    }
    ends = {
        end: moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
        for end, moment in window or ()
        if moment
    }
    return body | {"window": ends} if ends else body


def preview(incident_id: str, control: Control, window: Window | None = None) -> dict[str, object]:
    """What a dry run shows: the request less its query and credential, or why there is none."""
    request = {
        "method": "POST",
        "url": control.endpoint,
        "headers": {"Idempotency-Key": idempotency_key(incident_id, control)},
        "body": request_body(incident_id, control, window),
    }
    return {
        "target_urn": control.target_urn,
        "business_action": control.business_action,
        "would_send": control.granted,
        "requires_approval": control.requires_approval,
        "reason": control.objection,
        "request": request if control.granted else None,
    }
