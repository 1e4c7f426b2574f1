"""Creates a thing that its service would happily create twice: find, create, settle."""

from collections.abc import Callable, Sequence
from datetime import timedelta

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError

from activities.failures import NEEDS_FIX, NOT_SENT
from workflows.context import A, Activity, R, RunContext, explain
from workflows.profiles import CREATE

# Each round adds to the history, so a fault that lasts for weeks must be tried rarely.
_LONGEST_PAUSE = timedelta(hours=1)


async def ensure_one(
    context: RunContext,
    find: Activity[A, list[R]],
    create: Activity[A, R],
    argument: A,
    about: str,
    choose: Callable[[Sequence[R]], R] = lambda found: found[0],
) -> R:
    timing = context.run.policy.timing
    pause = min(timing.poll, timedelta(seconds=5))
    found = await context.call(find, argument, about)
    while not found:
        try:
            return await context.attempt(create, argument, about, CREATE)
        except ActivityError as error:
            cause, why = error.cause, explain(error)
        if isinstance(cause, ApplicationError) and cause.type in (NEEDS_FIX, NOT_SENT):
            with context.in_trouble(why):
                await context.pause(max(pause, cause.next_retry_delay or pause), "before retrying")
            pause = min(pause * 2, timing.poll_max * 4, _LONGEST_PAUSE)
            found = await context.call(find, argument, about)
        else:
            context.update(in_doubt=True)
            context.log("outcome_unknown", about=about, reason=why)
            found = await _settle(context, find, argument, about)
    return choose(found)


async def _settle(
    context: RunContext, find: Activity[A, list[R]], argument: A, about: str
) -> list[R]:
    """Give a create that may have landed the time to show up."""
    settle = context.run.policy.timing.settle
    until = workflow.now() + settle
    while not (found := await context.call(find, argument, about)) and workflow.now() < until:
        await workflow.sleep(settle / 10, summary="for an unanswered create to show up")
    if not found:
        context.check_stop()
    return found
