"""Keeps a create from being sent after Temporal has given up on its attempt."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from temporalio import activity

from tidegate.core.errors import OutcomeUnknown, Unavailable


@asynccontextmanager
async def before_deadline() -> AsyncIterator[None]:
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
