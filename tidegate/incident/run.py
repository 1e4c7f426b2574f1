"""An incident run's state, and what it waits for."""

from collections.abc import Iterable
from typing import Self

from tidegate.core.wording import count
from tidegate.incident.model import Control, ControlStep, IncidentState
from tidegate.runs.messages import JudgedMessage
from tidegate.runs.state import Run, RunHeader


class ControlsView(RunHeader):
    """The part of an incident run that sending controls and taking receipts need."""

    response: IncidentState
    approval: JudgedMessage | None = None

    @property
    def ready_steps(self) -> tuple[ControlStep, ...]:
        """The controls that are to be sent now."""
        return tuple(s for s in self.response.steps if s.due and not self.is_held(s.control))

    def needs_approval(self, control: Control) -> bool:
        """Whether its grant, or the report of the incident, asks for a person's approval."""
        return control.requires_approval or self.response.alarm.needs_approval

    def is_held(self, control: Control) -> bool:
        """Whether the control needs an approval that nobody has given yet."""
        return self.needs_approval(control) and self.approval is None


class IncidentRun(Run, ControlsView):
    """A run that undoes what the systems downstream did with bad data."""

    @property
    def title(self) -> str:
        return f"{self.dataset.table}: incident {self.response.alarm.incident_id}"

    def approval_terms(self, edits: object) -> list[object]:
        return [*self.response.terms, edits]

    def with_steps(self, changed: Iterable[ControlStep]) -> Self:
        """Put these steps in the place of those with the same keys."""
        by_key = {step.key: step for step in (*self.response.steps, *changed)}
        return self.replace(response=self.response.replace(steps=tuple(by_key.values())))

    def _awaited(self) -> list[str]:
        awaited = self._awaited_approval()
        if ready := len(self.ready_steps):
            awaited.append(f"the sending of {count(ready, 'control')}")
        if receipts := sum(step.awaited_until is not None for step in self.response.steps):
            awaited.append(count(receipts, "final receipt"))
        return awaited

    def _awaited_approval(self) -> list[str]:
        held = sum(step.due and self.is_held(step.control) for step in self.response.steps)
        return [f"approval of {count(held, 'control')}"] if held else []
