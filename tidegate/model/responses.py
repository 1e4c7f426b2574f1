"""An incident run's own state: what was reported, and where each control stands."""

from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import StringConstraints

from tidegate.model.base import Value
from tidegate.model.incidents import Control, Receipt, Window

Short = Annotated[str, StringConstraints(max_length=256)]


class Alarm(Value):
    """A critical incident, as it was reported."""

    incident_id: str
    window: Window = Window()
    needs_approval: bool = False
    """Every control waits for a person. Input can ask for that, and never for less."""


class Exposed(Value):
    urn: str
    name: str
    has_playbook: bool


class Step(Value):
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


class Response(Value):
    alarm: Alarm
    steps: tuple[Step, ...] = ()
    unlisted_controls: int = 0
    """Skipped ones, past the number that a run lists."""
    former: tuple[Receipt, ...] = ()
    """Of controls that were sent, and whose playbook or lineage has gone since."""
    exposed: tuple[Exposed, ...] = ()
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

    def step(self, key: str) -> Step | None:
        return next((step for step in self.steps if step.key == key), None)
