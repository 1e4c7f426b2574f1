"""Words an incident's controls as what they are: requests that a system undo what it did."""

from tidegate.catalog.naming import asset_label
from tidegate.incident.model import Control, IncidentState, Receipt

PURPOSE = (
    "Systems downstream may have acted on the bad data. "
    "Each request asks one of them to undo what it did, and does not repeat the action."
)
# The worst first.
OUTCOMES = {
    "failed": "not undone",
    "outcome_unknown": "unknown whether undone",
    "skipped": "not sent",
    "accepted": "undo not yet confirmed",
    "succeeded": "undone",
}


def target_name(state: IncidentState, urn: str) -> str:
    """Find the display name of a control's target; empty if the run has none."""
    return next((each.name for each in state.exposed if each.urn == urn), "")


def request_words(state: IncidentState, of: Control | Receipt) -> str:
    """Say what is asked of whom: `Undo ISSUE_PO in buying.orders (Airflow job)`.

    A request that is yet to be sent goes by its URN, since an edited title could fool an approver.
    """
    title = target_name(state, of.target_urn) if isinstance(of, Receipt) else ""
    target = asset_label(of.target_urn, title)
    return f"Undo {of.business_action or 'an unnamed action'} in {target}"


def outcome_words(receipt: Receipt) -> str:
    """Say whether the action was undone, and how that is known."""
    proof = f" Receipt {receipt.receipt_id}." if receipt.receipt_id else ""
    return f"{OUTCOMES[receipt.status]}. {receipt.reason}{proof}"


def worst_first(state: IncidentState) -> list[Receipt]:
    """List the receipts, those that need a person first."""
    return sorted(state.receipts, key=lambda each: list(OUTCOMES).index(each.status))
