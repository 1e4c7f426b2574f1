"""What an incident exposed, and what was done about it.

These values enter histories, the store and DataHub, so none holds a secret or a URL's query.
"""

from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import StringConstraints

from tidegate.core.value import Value

Severity = Literal["critical", "high", "medium", "low"]
ReceiptStatus = Literal["succeeded", "accepted", "failed", "skipped", "outcome_unknown"]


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
    status: ReceiptStatus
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


Short = Annotated[str, StringConstraints(max_length=256)]


class IncidentReport(Value):
    """A critical incident, as it was reported."""

    incident_id: str
    window: Window = Window()
    needs_approval: bool = False
    """Every control waits for a person. Input can ask for that, and never for less."""


class ExposedAssetSummary(Value):
    urn: str
    name: str
    has_playbook: bool


class ControlStep(Value):
    """One control, in one execution of the run."""

    control: Control
    key: str
    """Its idempotency key."""
    receipt: Receipt | None = None
    """While the step is due, what an earlier execution left."""
    due: bool = False
    awaited_until: datetime | None = None
    """Set while the run waits for the final receipt."""


class Delivery(Value):
    """The body of the `receipt` signal."""

    id: Short = ""
    key: Short = ""
    status: Literal["succeeded", "failed"] = "failed"
    receipt_id: Short = ""
    proof: Short = ""
    """Made with the grant's receipt token, which itself stays out of the history."""


class Acknowledgement(Value):
    delivery: str
    refusal: str | None = None


class IncidentState(Value):
    alarm: IncidentReport
    steps: tuple[ControlStep, ...] = ()
    unlisted_controls: int = 0
    """Skipped ones, past the number that a run lists."""
    former: tuple[Receipt, ...] = ()
    """Of controls that were sent, and whose playbook or lineage has gone since."""
    exposed: tuple[ExposedAssetSummary, ...] = ()
    """The first ones. The plan has them all."""
    receipt_wait: timedelta | None = None
    acknowledgements: tuple[Acknowledgement, ...] = ()
    """The most recent ones."""

    @property
    def receipts(self) -> tuple[Receipt, ...]:
        return (*(step.receipt for step in self.steps if step.receipt), *self.former)

    @property
    def terms(self) -> list[object]:
        """What an approval agrees to."""
        return [self.alarm, [step.control for step in self.steps if step.control.granted]]

    def step(self, key: str) -> ControlStep | None:
        return next((step for step in self.steps if step.key == key), None)
