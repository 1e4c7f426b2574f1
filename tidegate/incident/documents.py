"""What an incident's document keeps across replays, since it outlives every store."""

from collections.abc import Iterable, Mapping

from pydantic import ValidationError

from tidegate.core.errors import SetupError
from tidegate.incident.model import IncidentReport, Receipt, Window
from tidegate.runs.audit import AuditEntry
from tidegate.runs.decisions.model import RecordedAnswer

_RECEIPT = "tidegate.receipt."
_WINDOW = "tidegate.window"
_RESTORE = "Restore the document's earlier version."


def receipt_properties(alarm: IncidentReport, receipts: Iterable[Receipt]) -> dict[str, str]:
    held = {_RECEIPT + each.idempotency_key: each.model_dump_json() for each in receipts}
    window = alarm.window.model_dump_json()
    return {"tidegate.incident_id": alarm.incident_id, _WINDOW: window, **held}


def with_recorded_window(
    alarm: IncidentReport, urn: str, properties: Mapping[str, str]
) -> IncidentReport:
    """A control without an end of its window asks the receiver to undo more, so each is kept."""
    try:
        recorded = Window.model_validate_json(properties.get(_WINDOW, "{}"))
    except ValidationError:
        raise SetupError(f"The bad-data window in {urn} was edited.", _RESTORE) from None
    since, until = alarm.window.since or recorded.since, alarm.window.until or recorded.until
    if since and until and until < since:
        return alarm
    return alarm.replace(window=Window(since=since, until=until))


def receipts_in(urn: str, properties: Mapping[str, str]) -> dict[str, Receipt]:
    """By idempotency key. One that cannot be read must not pass for a control never sent."""
    held = (text for name, text in properties.items() if name.startswith(_RECEIPT))
    try:
        return {each.idempotency_key: each for each in map(Receipt.model_validate_json, held)}
    except ValidationError:
        raise SetupError(
            f"A receipt in {urn} was edited, so what was sent before is unknown.",
            _RESTORE,
        ) from None


def answers_in(chain: Iterable[AuditEntry]) -> tuple[RecordedAnswer, ...]:
    """Those of every execution: a replay must not hide who approved what was sent before it."""
    actions = {"approve_accepted": "approve", "reject_accepted": "reject"}
    return tuple(
        RecordedAnswer.model_validate(
            entry.facts | {"action": actions[entry.event], "at": entry.at}
        )
        for entry in chain
        if entry.event in actions
    )
