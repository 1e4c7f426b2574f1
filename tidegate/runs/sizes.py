"""How large the values that a run hands to Temporal may be."""

import zlib

from tidegate.core.errors import BadInput
from tidegate.core.value import Value

LARGEST_MEMO = 24 * 1024
"""Temporal Cloud terminates a workflow whose memo passes 40 KB."""
LARGEST_PLAIN = LARGEST_MEMO
"""A larger payload is compressed. A smaller one stays readable in Temporal's web UI."""
LARGEST_PAYLOAD = 128 * 1024
"""A payload that is larger once compressed goes to the store."""
LARGEST_INPUT = 120 * 1024
"""Whoever starts or answers a run may have no store, so what they send must fit a payload."""
FOR_SHOWING = "tidegate-for-showing"
"""Marks a payload that always goes to the store, and that no run needs in order to go on."""


def fits(value: Value, limit: int) -> bool:
    """Whether the value takes at most `limit` bytes as a payload, before its envelope."""
    data = value.model_dump_json().encode()
    return len(data) <= limit or len(zlib.compress(data)) <= limit


def require_sendable(value: Value, remedy: str) -> None:
    """Refuse a request or a message that is too large for Temporal."""
    if not fits(value, LARGEST_INPUT):
        raise BadInput(
            f"That is too much for one run: over {LARGEST_INPUT // 1024} KiB when compressed.",
            remedy,
        )
