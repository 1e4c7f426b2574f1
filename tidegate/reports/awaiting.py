"""What a run of any kind still waits for."""

from typing import Protocol

from tidegate.change import rules as change
from tidegate.drift import rules
from tidegate.finops import rules as retirement
from tidegate.incident import rules as incident
from tidegate.runs.keys import Kind
from tidegate.runs.state import Run


class _Rules(Protocol):
    def waiting_for(self, run: Run) -> list[str]: ...

    def approval_awaited(self, run: Run) -> list[str]:
        """That part of `waiting_for`."""


_RULES: dict[Kind, _Rules] = {
    "drift": rules,
    "change": change,
    "finops": retirement,
    "incident": incident,
}


def waiting_for(run: Run) -> tuple[str, ...]:
    """Empty once the run, or the phase that it is in, can end."""
    if run.plan is None or run.ending:
        return ()
    return tuple(_RULES[run.key.kind].waiting_for(run))


def awaits_approval(run: Run) -> bool:
    return bool(waiting_for(run) and _RULES[run.key.kind].approval_awaited(run))
