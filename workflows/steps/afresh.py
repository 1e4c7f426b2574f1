"""Reads again what a plan is made from: after `tidegate retry`, or when the store has lost it."""

from collections.abc import Collection
from datetime import timedelta
from functools import partial

from temporalio import workflow

from activities.approvals import ApprovalActivities
from activities.repositories import RepositoryActivities, RepositoryTask
from activities.runs import RunActivities
from tidegate.runs.faults import FOLLOW
from tidegate.runs.repo_change import RepoChange
from tidegate.runs.state import Policy, Run
from workflows.context import RunContext, together
from workflows.retries import LONG
from workflows.steps import repositories


async def read_policy() -> Policy:
    """Read the policy from the configuration of the worker that runs this."""
    return await workflow.execute_local_activity_method(
        RunActivities.read_policy, start_to_close_timeout=timedelta(seconds=10)
    )


async def find_lost_data(context: RunContext[Run]) -> list[str]:
    """List the addresses that the run refers to, and the store lacks."""
    lost = await context.call(RunActivities.find_lost_data, context.run)
    if lost:
        context.log("data_lost", addresses=lost)
    return lost


async def analyze_again(context: RunContext[Run], lost: Collection[str]) -> None:
    """Work out each repository's edits, and also those on its branch if they are lost."""
    for repo in context.run.proposals:
        if repo.latest.lessons in lost:
            latest = repo.latest.replace(lessons=None)
            context.run = context.run.with_repo_change(repo.replace(latest=latest))
    await together(
        context.in_part(each.repository, FOLLOW, partial(_recover_offer, context, each))
        for each in context.run.proposals
        if each.offered and each.offered.examination in lost
    )
    await repositories.reanalyze_all(context)


async def renew_lost_baseline(context: RunContext[Run], lost: Collection[str]) -> None:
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
