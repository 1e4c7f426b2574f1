"""Wraps every activity: heartbeats, its limits, one closing log event, and errors as failures."""

import asyncio
import time
from contextlib import nullcontext
from datetime import timedelta
from typing import Any

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from activities.runtime import may_open_repositories
from tidegate.clients.processes import barred_from_repositories, children_end_on_cancellation
from tidegate.core.errors import BadInput, OutcomeUnknown, Refused, TidegateError, Unavailable

NEEDS_FIX = "NeedsFix"
"""Trying again is of no use until a person has changed something."""
NOT_SENT = "NotSent"
"""The service was not reached, or asked us to wait. Nothing was written."""
LONG_WAIT = "LongWait"
"""As NOT_SENT, but the wait is too long to sit out without a word."""
IN_DOUBT = "InDoubt"
"""A request was sent and no answer came, so it may have been carried out."""

_QUIET_WAIT_SECONDS = 60

log = structlog.get_logger()


class ActivityGuard(Interceptor):
    """The interceptor that a worker puts around every activity."""

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:  # noqa: A002
        """Wrap one activity."""
        return _Guarded(next)


class _Guarded(ActivityInboundInterceptor):
    async def execute_activity(self, input: ExecuteActivityInput) -> Any:  # noqa: A002
        info = activity.info()
        name, event = info.activity_type, log.bind(attempt=info.attempt)
        # Each activity has a context of its own, which its threads inherit.
        structlog.contextvars.bind_contextvars(run_id=info.workflow_id)
        bar = nullcontext() if may_open_repositories(input.fn) else barred_from_repositories(name)
        heartbeats = asyncio.create_task(_beat(info.heartbeat_timeout))
        started = time.monotonic()
        try:
            with bar, children_end_on_cancellation():
                result = await self.next.execute_activity(input)
        except TidegateError as error:
            event.warning(name, error=str(error))
            raise _as_failure(error) from None
        except asyncio.CancelledError:
            event.warning(name, error=_why_cancelled())
            raise
        except Exception:
            event.exception(name)
            raise
        finally:
            heartbeats.cancel()
        event.info(name, seconds=round(time.monotonic() - started, 3))
        return result


def _why_cancelled() -> str:
    if activity.is_worker_shutdown():
        return "It outlasted worker.drain, and is left to another worker."
    return "It was cancelled, or Temporal has given up on this attempt."


async def _beat(allowance: timedelta | None) -> None:
    while allowance:
        await asyncio.sleep(allowance.total_seconds() / 4)
        activity.heartbeat()


def _as_failure(error: TidegateError) -> ApplicationError:
    if isinstance(error, BadInput | Refused):
        return ApplicationError(str(error), type=NEEDS_FIX)
    pause = error.retry_after if isinstance(error, Unavailable) else None
    unsent = LONG_WAIT if pause and pause > _QUIET_WAIT_SECONDS else NOT_SENT
    return ApplicationError(
        str(error),
        type=IN_DOUBT if isinstance(error, OutcomeUnknown) else unsent,
        next_retry_delay=timedelta(seconds=pause) if pause else None,
    )
