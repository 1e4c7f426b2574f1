"""Receipts as the custom properties of an incident's document, which outlives every store."""

from collections.abc import Iterable, Mapping

from pydantic import ValidationError

from tidegate.errors import SetupError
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
