"""What an incident exposed, and what was done about it.

These values enter histories, the store and DataHub, so none holds a secret or a URL's query.
"""

from datetime import datetime
from typing import Literal

from tidegate.model.base import Value

Severity = Literal["critical", "high", "medium", "low"]
Status = Literal["succeeded", "accepted", "failed", "skipped", "outcome_unknown"]


class Window(Value):
    """When the data was bad. Either end may be unknown."""

    since: datetime | None = None
    until: datetime | None = None


class Playbook(Value):
    """What an asset's structured properties say to do when it has read bad data."""

    holder: str
    """The sibling that carries it."""
    business_action: str
    endpoint: str
    """For showing: without user info, query or fragment."""
    digest: str
    """Of the action and the whole endpoint. Grants are matched by it."""
    fault: str | None = None
    """Why no grant can cover it."""


class ExposedAsset(Value):
    """One downstream system. Siblings are one."""

    urn: str
    name: str
    siblings: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    playbooks: tuple[Playbook, ...] = ()
    """More than one only where its siblings disagree."""

    @property
    def urns(self) -> tuple[str, ...]:
        return (self.urn, *self.siblings)


class Exposure(Value):
    assets: tuple[ExposedAsset, ...] = ()
    gaps: tuple[str, ...] = ()
    """Why there may be more, one sentence each."""

    @property
    def complete(self) -> bool:
        return not self.gaps


class Control(Value):
    """A playbook, judged against the grants."""

    target_urn: str
    entity_type: str
    """As grants spell it: `DATA_JOB`."""
    business_action: str
    endpoint: str
    playbook_digest: str
    objection: str | None = None
    """Why it is skipped. Without one, a grant covers it."""
    requires_approval: bool = False
    honours_key: bool = False
    reports_late: bool = False
    """Its receiver has a token with which to report the final receipt later."""

    @property
    def granted(self) -> bool:
        return self.objection is None


class Receipt(Value):
    """What is known of one control's outcome."""

    target_urn: str
    business_action: str
    endpoint: str
    idempotency_key: str
    status: Status
    reason: str
    """One sentence, in our words and never the receiver's."""
    receipt_id: str | None = None
    http_status: int | None = None
    terminal: bool = False
    """The receiver itself said that the control succeeded or failed."""

    @property
    def unsettled(self) -> bool:
        """The receiver may have acted, or may yet."""
        return self.status in ("accepted", "outcome_unknown")
