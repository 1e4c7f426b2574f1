"""Reports how each request to an outside service ended, for the metrics."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from tidegate.core.errors import BadInput, Conflict, OutcomeUnknown, Refused, Unavailable

Outcome = Literal["ok", "needs_fix", "unavailable", "in_doubt", "conflict", "cancelled", "error"]

listeners: list[Callable[[str, Outcome], None]] = []


@contextmanager
def counted(service: str) -> Iterator[None]:
    """Count the block as one request. `service` is a kind, such as "jira", never an address."""
    outcome: Outcome = "ok"
    try:
        yield
    except BaseException as error:
        outcome = outcome_of(error)
        raise
    finally:
        for listener in listeners:
            listener(service.lower(), outcome)


def outcome_of(error: BaseException) -> Outcome:
    """Return the outcome under which an error is counted."""
    match error:
        case BadInput() | Refused():
            return "needs_fix"
        case OutcomeUnknown():
            return "in_doubt"
        case Unavailable():
            return "unavailable"
        case Conflict():
            return "conflict"
        case Exception():
            return "error"
    return "cancelled"
