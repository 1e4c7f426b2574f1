"""A run's steps in all its repositories, which are those that are configured now."""

from datetime import timedelta

from temporalio import workflow

from tidegate.runs.configured import with_repositories
from tidegate.runs.endings import ANALYZE
from tidegate.runs.state import Run, State
from workflows.context import RunContext, together
from workflows.retries import retry_interval
from workflows.steps.planning import read_policy
from workflows.steps.repository import RepositorySteps


async def analyze_all(context: RunContext[Run]) -> None:
    """Work out the edits to every configured repository.

    A drift run that has something to repair goes on without those that cannot be read. Any other
    plan would say too little without them, so it waits here.
    """
    context.check_stop()
    context.enter(State.PLANNING)
    run, began = context.run, workflow.now()
    may_go_on = run.key.kind == "drift" and not run.shadow and len(run.policy.repositories) > 1
    await _follow_configuration(context)
    while unread := _not_analyzed(context):
        # A single call that insists notices a fix sooner than another round of this loop.
        as_parts = may_go_on and not (len(unread) == 1 and context.run.faults)
        await together(each.take_up() if as_parts else each.analyze_base() for each in unread)
        has_work = any(each.latest.broken for each in context.run.proposals)
        if not _not_analyzed(context) or (as_parts and has_work):
            return
        held_for = workflow.now() - began if as_parts else timedelta(0)
        await context.sleep(retry_interval(held_for, run.policy.timing), "before retrying")
        await _follow_configuration(context)


async def reanalyze_all(context: RunContext[Run]) -> None:
    """Work out the edits to every repository again, keeping branches and pull requests."""
    await _follow_configuration(context)
    await together(steps.reanalyze() for steps in RepositorySteps.of(context))
    await _take_up_new(context)


async def offer_all(context: RunContext[Run]) -> None:
    """Push the latest edits, and open a pull request, wherever that is yet to be done."""
    await together(steps.offer() for steps in RepositorySteps.of(context))


async def follow_all(context: RunContext[Run]) -> None:
    """Catch up with the configuration, and with the forge in every repository."""
    if await _follow_configuration(context):
        await _take_up_new(context)
    await together(steps.follow() for steps in RepositorySteps.of(context))


async def delete_unused_branches(context: RunContext[Run]) -> None:
    """Delete our branches that were neither merged nor taken over."""
    await together(steps.delete_unused_branches() for steps in RepositorySteps.of(context))


async def _follow_configuration(context: RunContext[Run]) -> bool:
    """Read which repositories are configured, and set the work in any other aside.

    Returns False, having done nothing, for a run that does not follow the configuration.
    """
    if not (context.run.works_in_repositories and context.compatibility.time_limits.is_on()):
        return False
    today = await read_policy()
    run, names = context.run, today.repositories
    known = {*run.policy.repositories, *(each.repository for each in run.proposals)}
    # `retry` has renewed the policy already, so only its fault tells of one that was never read.
    known.update(each.part for each in run.faults if each.task == ANALYZE)
    context.run = with_repositories(run, known, names)
    if known != set(names):
        context.log("repositories_changed", repositories=names)
    for name in sorted(known.difference(names)):
        context.parts.clear_faults(name)
    return True


async def _take_up_new(context: RunContext[Run]) -> None:
    if not context.is_ending:
        await together(steps.take_up() for steps in _not_analyzed(context))


def _not_analyzed(context: RunContext[Run]) -> list[RepositorySteps]:
    analyzed = {each.repository for each in context.run.proposals}
    names = context.run.policy.repositories
    return [RepositorySteps(context, name) for name in names if name not in analyzed]
