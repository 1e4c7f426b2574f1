"""What a run of any kind still waits for."""

from collections.abc import Callable

from tidegate.model.keys import Kind
from tidegate.model.runs import Run
from tidegate.runs import change, drift, incident, retirement

_RULES: dict[Kind, Callable[[Run], list[str]]] = {
    "drift": drift.waiting_for,
    "change": change.waiting_for,
    "finops": retirement.waiting_for,
    "incident": incident.waiting_for,
}


def waiting_for(run: Run) -> tuple[str, ...]:
    """Empty once the run, or the phase that it is in, can end."""
    if run.plan is None or run.ending:
        return ()
    return tuple(_RULES[run.key.kind](run))


def awaits_approval(run: Run) -> bool:
    return any(each.startswith("approval") for each in waiting_for(run))
