"""A fault that holds a run up, and what Temporal tells of it."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError

from tidegate.core.wording import clipped


@dataclass(eq=False)
class Trouble:
    """One fault, for as long as it lasts."""

    why: str | None = None
    """None until the run has reported it."""
    since: datetime = field(default_factory=workflow.now)


def explain(error: ActivityError) -> str:
    """Why the activity failed, in words for people."""
    if isinstance(error.cause, ApplicationError):
        return clipped(error.cause.message, 600)
    return f"The worker stopped answering during {error.activity_type}. Check its log."


def kind_of(error: ActivityError) -> str | None:
    """The failure's type: one in `activities.failures`, unless the worker died or met a bug."""
    return error.cause.type if isinstance(error.cause, ApplicationError) else None


def asked_pause(error: ActivityError) -> timedelta:
    """How long the service asked us to wait, by Retry-After."""
    asked = error.cause.next_retry_delay if isinstance(error.cause, ApplicationError) else None
    return asked or timedelta(0)
