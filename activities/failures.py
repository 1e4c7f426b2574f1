"""Wraps every activity: heartbeats, one closing log event, and errors as Temporal failures."""

import asyncio
import time
from datetime import timedelta
from typing import Any

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from tidegate.errors import BadInput, OutcomeUnknown, Refused, TidegateError, Unavailable

NEEDS_FIX = "NeedsFix"
"""Trying again is of no use until a person has changed something."""
NOT_SENT = "NotSent"
"""The service was not reached, or asked us to wait. Nothing was written."""
IN_DOUBT = "InDoubt"

log = structlog.get_logger()


class ActivityGuard(Interceptor):
    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:  # noqa: A002
        return _Guarded(next)


class _Guarded(ActivityInboundInterceptor):
    async def execute_activity(self, input: ExecuteActivityInput) -> Any:  # noqa: A002
        info = activity.info()
        event = log.bind(run_id=info.workflow_id, attempt=info.attempt)
        heartbeats = asyncio.create_task(_beat(info.heartbeat_timeout))
        started = time.monotonic()
        try:
            result = await self.next.execute_activity(input)
        except TidegateError as error:
            event.warning(info.activity_type, error=str(error))
            raise _as_failure(error) from None
        except Exception:
            event.exception(info.activity_type)
            raise
        finally:
            heartbeats.cancel()
        event.info(info.activity_type, seconds=round(time.monotonic() - started, 3))
        return result


async def _beat(allowance: timedelta | None) -> None:
    while allowance:
        await asyncio.sleep(allowance.total_seconds() / 4)
        activity.heartbeat()


def _as_failure(error: TidegateError) -> ApplicationError:
    if isinstance(error, BadInput | Refused):
        return ApplicationError(str(error), type=NEEDS_FIX)
    pause = error.retry_after if isinstance(error, Unavailable) else None
    return ApplicationError(
        str(error),
        type=IN_DOUBT if isinstance(error, OutcomeUnknown) else NOT_SENT,
        next_retry_delay=timedelta(seconds=pause) if pause else None,
    )
