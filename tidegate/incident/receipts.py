"""The protocol with a receiver: the request, and what a reply or a late receipt proves.

An HTTP status alone never proves success.
"""

import hmac
import json
from collections.abc import Iterable, Sequence
from datetime import UTC
from typing import NamedTuple

from pydantic import ValidationError

from tidegate.config.incidents import Grant
from tidegate.core.errors import BadInput
from tidegate.core.value import canonical_json, digest_of
from tidegate.core.wording import clipped
from tidegate.incident.model import Control, ControlsView, Delivery, Receipt, ReceiptStatus, Window
from tidegate.incident.playbooks import grant_for

MOST_REPLY_BYTES = 64 * 1024
_LONGEST_ID = 256
_SHORTEST_SECRET = 4
"""A shorter value, such as the 2 of `?v=2`, is in many an id by chance."""


class _Statement(NamedTuple):
    """What the receiver says of a control."""

    status: ReceiptStatus
    receipt_id: str | None


def idempotency_key(incident_id: str, control: Control) -> str:
    """Make a control's key. Receivers store it, so no attempt, run or release may change it."""
    return digest_of([incident_id, control.target_urn, control.business_action])


def request_body(
    incident_id: str, control: Control, window: Window | None = None
) -> dict[str, object]:
    """Build the JSON body that is sent for a control."""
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


def receipt_for(incident_id: str, control: Control, status: ReceiptStatus, reason: str) -> Receipt:
    """Make a receipt for a control, with this status."""
    return Receipt(
        target_urn=control.target_urn,
        business_action=control.business_action,
        endpoint=control.endpoint,
        idempotency_key=idempotency_key(incident_id, control),
        status=status,
        reason=reason,
    )


def in_doubt(incident_id: str, control: Control) -> Receipt:
    """Make the receipt that holds from just before a control is sent until a reply says more."""
    reason = "It may have been sent, and no reply was recorded."
    return receipt_for(incident_id, control, "outcome_unknown", reason)


def classify(sent: Receipt, http_status: int, body: bytes, secrets: Iterable[str] = ()) -> Receipt:
    """Turn a reply into a receipt. `secrets` are struck from an id that echoes them."""
    sent = sent.replace(http_status=http_status)
    said = _statement(body, secrets)
    answered = f"The receiver answered {http_status}"
    refused = 300 <= http_status < 500 and http_status != 408
    if said and (said.status == "failed" or (said.status == "succeeded" and not refused)):
        return _settled(sent, said, "The receiver reported that it")
    if refused:
        why = "a redirect, which is never followed" if http_status < 400 else "a refusal"
        return sent.replace(status="failed", reason=f"{answered}, {why}.")
    if http_status == 202 or (said and 200 <= http_status < 300):
        return sent.replace(
            status="accepted",
            reason="The receiver accepted it, and has not reported the result.",
            receipt_id=said.receipt_id if said else None,
        )
    return sent.replace(status="outcome_unknown", reason=f"{answered} without a terminal receipt.")


def may_send(control: Control, earlier: Receipt | None) -> bool:
    """Whether sending now cannot make the receiver act twice."""
    if not control.granted or (earlier and earlier.status == "succeeded"):
        return False
    return earlier is None or not earlier.unsettled or control.honours_key


def latest(earlier: Receipt | None, new: Receipt) -> Receipt:
    """Choose the receipt that holds after a retry. A refusal says nothing of the try before.

    Nor does skipping a control undo what an earlier try came to.
    """
    if earlier is None:
        return new
    if new.status == "skipped" and earlier.status != "skipped":
        return earlier
    proves_more = new.terminal or new.status == "accepted"
    stands = earlier.status == "succeeded" or (earlier.unsettled and not proves_more)
    return earlier if stands else new


def token_matches(presented: str | None, expected: str | None) -> bool:
    """Compare two tokens in constant time. Comparing their digests hides the length too."""
    if not presented or not expected:
        return False
    return hmac.compare_digest(digest_of(presented), digest_of(expected))


def late_receipt(earlier: Receipt, body: bytes, secrets: Iterable[str] = ()) -> Receipt:
    """Apply a receiver's later report to a receipt. Reporting the same again changes nothing."""
    said = _statement(body, secrets)
    if said is None or said.status == "accepted":
        raise BadInput(
            "That is not a terminal receipt.",
            'Send {"receipt_version": 1, "status": "succeeded" or "failed", "receipt_id": "..."}, '
            "in 64 KiB at most.",
        )
    if earlier.unsettled:
        return _settled(earlier, said, "The receiver reported later that it")
    if (earlier.status, earlier.receipt_id) == said:
        return earlier
    raise BadInput(f"This control awaits no receipt: it is recorded as {earlier.status}.")


def proof_of(run: ControlsView, delivery: Delivery, token: str) -> str:
    """Sign a delivery, for this receipt and execution only, so that a copy proves no other."""
    said = [run.id, run.started_at, delivery.key, delivery.status, delivery.receipt_id]
    return hmac.new(token.encode(errors="replace"), canonical_json(said), "sha256").hexdigest()


def read_delivery(sent: Sequence[object]) -> Delivery:
    """Read a `receipt` signal. One that is unreadable has no proof, and is refused for that."""
    try:
        return Delivery.model_validate(sent[0]) if len(sent) == 1 else Delivery()
    except ValidationError:
        return Delivery()


def admit_delivery(run: ControlsView, delivery: Delivery, grants: Sequence[Grant]) -> Receipt:
    """Check a delivery's proof and return the new receipt. Raises `BadInput` to refuse it."""
    step = run.response.step(delivery.key)
    grant = step and grant_for(step.control, grants)
    token = grant.receipt_token.read() if grant and grant.receipt_token else None
    if not (step and token and token_matches(delivery.proof, proof_of(run, delivery, token))):
        raise BadInput("That is not the receipt token of this control's grant.")
    if step.receipt is None:
        raise BadInput("This control has not been sent.")
    body = {"receipt_version": 1, **delivery.model_dump(include={"status", "receipt_id"})}
    return late_receipt(step.receipt, canonical_json(body))


def _settled(receipt: Receipt, said: _Statement, lead: str) -> Receipt:
    return receipt.replace(**said._asdict(), terminal=True, reason=f"{lead} {said.status}.")


def _statement(body: bytes, secrets: Iterable[str]) -> _Statement | None:
    try:
        fields = len(body) <= MOST_REPLY_BYTES and json.loads(body, object_pairs_hook=_unambiguous)
    except (ValueError, RecursionError):
        return None
    if not isinstance(fields, dict):
        return None
    version, status = fields.get("receipt_version"), fields.get("status")
    if version != 1 or isinstance(version, bool):
        return None
    receipt_id = _storable(fields.get("receipt_id"), secrets)
    if status in ("accepted", "pending"):
        return _Statement("accepted", receipt_id)
    if receipt_id and status in ("succeeded", "failed"):
        return _Statement("succeeded" if status == "succeeded" else "failed", receipt_id)
    return None


def _unambiguous(pairs: list[tuple[str, object]]) -> dict[str, object] | None:
    """An object that gives a field twice says nothing."""
    fields = dict(pairs)
    return fields if len(fields) == len(pairs) else None


def _storable(receipt_id: object, secrets: Iterable[str]) -> str | None:
    if not isinstance(receipt_id, str):
        return None
    text = "".join(filter(str.isprintable, receipt_id)).strip()
    for secret in sorted(secrets, key=lambda each: (-len(each), each)):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "…")
    return clipped(text, _LONGEST_ID) or None
