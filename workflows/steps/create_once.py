"""Creates a thing that its service would happily create twice: find, create, settle."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import count
from typing import TypeVar

from temporalio import workflow
from temporalio.exceptions import ActivityError

from activities.runtime import DATA_LOST, LONG_WAIT, NEEDS_FIX, NOT_SENT
from tidegate.runs.state import Run
from workflows.context import A, Activity, R, RunContext
from workflows.retries import CREATE, asked_pause, explain, kind_of

F = TypeVar("F")

_QUIET_TRIES = 2
"""A passing fault is nothing to tell people about."""


async def create_once(
    context: RunContext[Run],
    *,
    find: tuple[Activity[F, list[R]], F],
    create: tuple[Activity[A, R], A],
    about: str,
    choose: Callable[[Sequence[R]], R] = lambda found: found[0],
) -> R:
    """Find the thing, or else create it. `find` and `create` are each an activity and its input.

    A create whose outcome is unknown is not repeated before it has had the time to show up.
    """
    timing, tries = context.run.policy.timing, count(1)
    found = await context.call(*find, about=about)
    with context.held_up() as trouble:
        while not found:
            try:
                return await context.attempt(*create, CREATE, about)
            except ActivityError as error:
                failure = error
            may_have_landed = kind_of(failure) not in (NEEDS_FIX, NOT_SENT, LONG_WAIT, DATA_LOST)
            if may_have_landed:
                context.update(in_doubt=True)
                context.log("outcome_unknown", about=about, reason=explain(failure))
            if next(tries) > _QUIET_TRIES or kind_of(failure) in (NEEDS_FIX, LONG_WAIT, DATA_LOST):
                unseen_for = timing.settle if may_have_landed else timedelta(0)
                context.abandon_if_due(trouble, failure, unseen_for)
                await context.report_trouble(trouble, explain(failure))
            pause = max(context.retry_interval(trouble), asked_pause(failure))
            if may_have_landed and not trouble.why:
                found = await _settle(context, find, about)
                continue
            if may_have_landed:
                pause = max(pause, timing.settle)
            await context.sleep(pause, "before retrying")
            found = await context.call(*find, about=about)
    return choose(found)


async def _settle(
    context: RunContext[Run], find: tuple[Activity[F, list[R]], F], about: str
) -> list[R]:
    """Give a create that may have landed the time to show up."""
    settle = context.run.policy.timing.settle
    until = workflow.now() + settle
    while not (found := await context.call(*find, about=about)) and workflow.now() < until:
        if context.deadlines.has_settling_timed_out():
            break
        await workflow.sleep(settle / 10, summary="for an unanswered create to show up")
    if not found:
        context.check_stop()
    return found
