"""What an incident's document keeps across replays, since it outlives every store."""

from collections.abc import Iterable, Mapping

from pydantic import ValidationError

from tidegate.audit.chain import AuditEntry
from tidegate.errors import SetupError
from tidegate.model.decisions import Answer
from tidegate.model.incidents import Receipt

_RECEIPT = "tidegate.receipt."


def receipt_properties(incident_id: str, receipts: Iterable[Receipt]) -> dict[str, str]:
    held = {_RECEIPT + each.idempotency_key: each.model_dump_json() for each in receipts}
    return {"tidegate.incident_id": incident_id, **held}


def receipts_in(urn: str, properties: Mapping[str, str]) -> dict[str, Receipt]:
    """By idempotency key. One that cannot be read must not pass for a control never sent."""
    held = (text for name, text in properties.items() if name.startswith(_RECEIPT))
    try:
        return {each.idempotency_key: each for each in map(Receipt.model_validate_json, held)}
    except ValidationError:
        raise SetupError(
            f"A receipt in {urn} was edited, so what was sent before is unknown.",
            "Restore the document's earlier version.",
        ) from None


def answers_in(chain: Iterable[AuditEntry]) -> tuple[Answer, ...]:
    """Those of every execution: a replay must not hide who approved what was sent before it."""
    actions = {"approve_accepted": "approve", "reject_accepted": "reject"}
    return tuple(
        Answer.model_validate(entry.facts | {"action": actions[entry.event], "at": entry.at})
        for entry in chain
        if entry.event in actions
    )
