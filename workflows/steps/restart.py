"""Replans and restarts a run: after `tidegate retry`, or when the store has lost its data."""

from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial

from activities.approvals import ApprovalActivities
from activities.repositories import RepositoryActivities, RepositoryTask
from activities.runs import RunActivities
from tidegate.runs.faults import FOLLOW, JIRA
from tidegate.runs.repo_change import RepoChange
from tidegate.runs.state import Ending, Run, State
from workflows.context import RunContext, together
from workflows.errors import Restart
from workflows.retries import LONG
from workflows.steps import planning, repositories
from workflows.steps.waiting import describe_everywhere

Process = Callable[[], Awaitable[Ending | None]]
"""A kind's `run`."""
ReadAgain = Callable[[Collection[str]], Awaitable[None]]

_MOST_REBUILDS = 4
_BEYOND_REBUILDING = Ending(
    state=State.FAILED,
    reason="The store lacks this run's data, and the run could not work it out again. "
    "Give all workers the same store, and start the next attempt with `tidegate retry RUN`.",
)


async def run_with_restarts(
    context: RunContext[Run], process: Process, read_again: ReadAgain
) -> Ending | None:
    """Run the process. Whenever it raises `Restart`, replan and run it again from its top."""
    with suppress(Restart):
        return await process()
    rebuilds = 0
    while True:
        rebuilds += context.has_lost_data
        if rebuilds > _MOST_REBUILDS:
            context.stop(_BEYOND_REBUILDING)
        context.check_stop()
        with suppress(Restart):
            await _replan(context, read_again)
            return await process()


async def analyze_again(context: RunContext[Run], lost: Collection[str]) -> None:
    """Work out each repository's edits, and also those on its branch if they are lost."""
    for repo in context.run.proposals:
        if repo.latest.lessons in lost:
            latest = repo.latest.replace(lessons=None)
            context.run = context.run.with_repo_change(repo.replace(latest=latest))
    await together(
        context.parts.run(each.repository, FOLLOW, partial(_recover_offer, context, each))
        for each in context.run.proposals
        if each.offered and each.offered.examination in lost
    )
    await repositories.reanalyze_all(context)


async def _replan(context: RunContext[Run], read_again: ReadAgain) -> None:
    if is_retry := context.is_retry_asked:
        await _renew_policy(context)
    context.enter(State.PLANNING)
    try:
        if lost := await context.call(RunActivities.find_lost_data, context.run):
            context.log("data_lost", addresses=lost)
        await read_again(lost)
        await _renew_lost_baseline(context, lost)
        await planning.replan(context)
    finally:
        context.update(retries=context.run.retries + is_retry)
    context.has_lost_data = False
    await describe_everywhere(context)
    context.wake()


async def _renew_policy(context: RunContext[Run]) -> None:
    context.is_retry_asked, context.needs_new_history = False, True
    policy = await planning.read_policy()
    context.run = context.run.with_policy(policy)
    context.log("retried")
    if not context.run.policy.tickets:
        context.parts.clear_faults(JIRA)


async def _renew_lost_baseline(context: RunContext[Run], lost: Collection[str]) -> None:
    """Let today's catalog stand for a lost baseline, since nothing is left to compare it with."""
    if (baseline := context.run.footing) and baseline.facts in lost:
        run = context.run.replace(footing=None)
        check = await context.call(ApprovalActivities.compare_with_baseline, run, LONG)
        context.update(footing=baseline.replace(facts=check.facts))


async def _recover_offer(context: RunContext[Run], repo: RepoChange) -> None:
    """The same commit gives the same edits, so the plan keeps its digest and its approvals."""
    name, offered = repo.repository, repo.offered
    assert offered, "only what was offered is recovered"
    run = context.run.with_repo_change(repo.replace(offered=None))
    task = RepositoryTask(run=run, repository=name, commit=offered.commit)
    found = await context.call(RepositoryActivities.analyze_repository, task, LONG, name)
    assert found, "only a first analysis is skipped"
    offered = offered.replace(examination=found.examination)
    context.run = context.run.with_repo_change(repo.replace(offered=offered))
