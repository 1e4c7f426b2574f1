"""A final receipt that comes after the request: proved by a token that it does not carry."""

import hmac
from collections.abc import Sequence

from pydantic import ValidationError

from tidegate.config.incidents import Grant
from tidegate.core.errors import BadInput
from tidegate.core.value import canonical_json
from tidegate.incident.grants import grant_for
from tidegate.incident.model import Delivery, Receipt
from tidegate.incident.receipts import late_receipt, token_matches
from tidegate.incident.run import ControlsView


def proof_of(run: ControlsView, delivery: Delivery, token: str) -> str:
    """It holds for this receipt in this execution, so one read from a history proves no other."""
    said = [run.id, run.started_at, delivery.key, delivery.status, delivery.receipt_id]
    return hmac.new(token.encode(errors="replace"), canonical_json(said), "sha256").hexdigest()


def read_delivery(sent: Sequence[object]) -> Delivery:
    """What cannot be read has no proof, and is refused for that."""
    try:
        return Delivery.model_validate(sent[0]) if len(sent) == 1 else Delivery()
    except ValidationError:
        return Delivery()


def admit(run: ControlsView, delivery: Delivery, grants: Sequence[Grant]) -> Receipt:
    """The control's receipt after this delivery. Raises `BadInput` to refuse it."""
    step = run.response.step(delivery.key)
    grant = step and grant_for(step.control, grants)
    token = grant.receipt_token.read() if grant and grant.receipt_token else None
    if not (step and token and token_matches(delivery.proof, proof_of(run, delivery, token))):
        raise BadInput("That is not the receipt token of this control's grant.")
    if step.receipt is None:
        raise BadInput("This control has not been sent.")
    body = {"receipt_version": 1, **delivery.model_dump(include={"status", "receipt_id"})}
    return late_receipt(step.receipt, canonical_json(body))
