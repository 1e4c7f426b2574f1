"""What activities need from Temporal and the worker: names, a queue, a deadline, other runs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import TypeVar

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from tidegate.core.errors import OutcomeUnknown, Unavailable

F = TypeVar("F", bound=Callable[..., object])

_MARK = "opens_repositories"


def opens_repositories(method: F) -> F:
    """Mark an activity that parses or runs a repository's code, and may get workers of its own.

    No other activity is given a checkout.
    """
    setattr(method, _MARK, True)
    return method


def may_open_repositories(method: Callable[..., object]) -> bool:
    """Whether the activity is marked with `opens_repositories`."""
    return hasattr(method, _MARK)


def name_of(method: Callable[..., object]) -> str:
    """The name under which histories, routing and metrics know the activity."""
    name = activity._Definition.must_from_callable(method).name
    assert name, "no activity is dynamic"
    return name


@asynccontextmanager
async def before_deadline() -> AsyncIterator[None]:
    """Keep a create from being sent after Temporal has given up on its attempt."""
    info = activity.info()
    assert info.start_to_close_timeout, "every profile sets one"
    # The margin allows for clocks that differ between the worker and the server.
    deadline = info.started_time + info.start_to_close_timeout * 0.75
    remaining = (deadline - datetime.now(UTC)).total_seconds()
    if remaining <= 0:
        raise Unavailable("The attempt began too late to send anything.", "Check the clock.")
    try:
        async with asyncio.timeout(remaining):
            yield
    except TimeoutError:
        raise OutcomeUnknown("No answer came before the attempt's deadline.") from None


async def is_open(run_id: str) -> bool:
    """Ask Temporal whether a run is still going. A terminated one never lets go of its holds."""
    try:
        description = await activity.client().get_workflow_handle(run_id).describe()
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return False
        raise
    return description.status == WorkflowExecutionStatus.RUNNING
