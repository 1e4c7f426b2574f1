"""What a reply proves. An HTTP status alone never proves success."""

import hmac
import json
from collections.abc import Iterable
from typing import NamedTuple

from tidegate.core.errors import BadInput
from tidegate.core.value import digest_of
from tidegate.core.wording import clipped
from tidegate.incident.model import Control, Receipt, ReceiptStatus
from tidegate.incident.requests import idempotency_key

MOST_REPLY_BYTES = 64 * 1024
_LONGEST_ID = 256
_SHORTEST_SECRET = 4
"""A shorter value, such as the 2 of `?v=2`, is in many an id by chance."""


class _Statement(NamedTuple):
    """What the receiver says of a control."""

    status: ReceiptStatus
    receipt_id: str | None


def receipt_for(incident_id: str, control: Control, status: ReceiptStatus, reason: str) -> Receipt:
    return Receipt(
        target_urn=control.target_urn,
        business_action=control.business_action,
        endpoint=control.endpoint,
        idempotency_key=idempotency_key(incident_id, control),
        status=status,
        reason=reason,
    )


def in_doubt(incident_id: str, control: Control) -> Receipt:
    """What holds from just before a control is sent until a reply says more."""
    reason = "It may have been sent, and no reply was recorded."
    return receipt_for(incident_id, control, "outcome_unknown", reason)


def classify(sent: Receipt, http_status: int, body: bytes, secrets: Iterable[str] = ()) -> Receipt:
    """The receipt after a reply. `secrets` are struck from an id that echoes them."""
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
    """What holds after another attempt. One that is refused says nothing of the one before."""
    if earlier is None:
        return new
    proves_more = new.terminal or new.status == "accepted"
    stands = earlier.status == "succeeded" or (earlier.unsettled and not proves_more)
    return earlier if stands else new


def token_matches(presented: str | None, expected: str | None) -> bool:
    """In constant time. Comparing digests hides the length too."""
    if not presented or not expected:
        return False
    return hmac.compare_digest(digest_of(presented), digest_of(expected))


def late_receipt(earlier: Receipt, body: bytes, secrets: Iterable[str] = ()) -> Receipt:
    """The receipt after the receiver's own report. Reporting the same again changes nothing."""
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
