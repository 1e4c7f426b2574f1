"""One repository's part of a run: analyze, push, open the pull request, follow it, tidy up."""

from collections.abc import Sequence
from typing import Self

from temporalio import workflow

from activities.repositories import (
    BranchTask,
    Closure,
    LearningTask,
    LearningView,
    RepositoryActivities,
    RepositoryTask,
)
from tidegate.runs.forge import PullRequest
from tidegate.runs.repo_change import RepoAnalysisSummary, RepoChange
from tidegate.runs.state import RepositoriesView, Run, RunHeader, State
from workflows.context import A, Activity, R, RunContext, together
from workflows.retries import CALL, LONG, Profile
from workflows.steps.create_once import create_once


async def analyze_all(context: RunContext[Run]) -> None:
    """Work out the edits to every configured repository."""
    context.check_stop()
    context.enter(State.PLANNING)
    names = context.run.policy.repositories
    await together(RepositorySteps(context, name).analyze_base() for name in names)


async def reanalyze_all(context: RunContext[Run]) -> None:
    """Work out the edits to every repository again, keeping branches and pull requests."""
    await together(steps.reanalyze() for steps in RepositorySteps.of(context))


async def offer_all(context: RunContext[Run]) -> None:
    """Push the latest edits, and open a pull request, wherever that is yet to be done."""
    await together(steps.offer() for steps in RepositorySteps.of(context))


async def follow_all(context: RunContext[Run]) -> None:
    """Catch up with the forge in every repository."""
    await together(steps.follow() for steps in RepositorySteps.of(context))


async def delete_unused_branches(context: RunContext[Run]) -> None:
    """Delete our branches that were neither merged nor taken over."""
    await together(steps.delete_unused_branch() for steps in RepositorySteps.of(context))


class RepositorySteps:
    """The steps of a run in one repository."""

    def __init__(self, context: RunContext[Run], repository: str) -> None:
        self._context = context
        self._repository = repository

    @classmethod
    def of(cls, context: RunContext[Run]) -> list[Self]:
        return [cls(context, repo.repository) for repo in context.run.proposals]

    async def analyze_base(self) -> None:
        """Work out the edits to the head of the base branch, as the start of a new branch."""
        latest = await self._analyze()
        branch = self._context.run.branch
        self._set(RepoChange(repository=self._repository, branch=branch, latest=latest))

    async def reanalyze(self) -> None:
        """Work out the edits again, whether or not the base has moved. `offer` pushes them."""
        latest = await self._analyze()
        self._set(self._repo.replace(latest=latest))

    async def offer(self) -> None:
        """Put the latest edits on our branch, behind one pull request."""
        if not self._repo.needs_push:
            return
        head = await self._call(RepositoryActivities.push_patch, self._task)
        if head is None:
            self._set_and_log(self._repo.replace(taken_over=True))
            return
        self._set(self._repo.replace(head=head, offered=self._repo.latest))
        self._log("pushed", branch=self._repo.branch, commit=head)
        if self._repo.pull_request is None:
            pull = await create_once(
                self._context,
                find=(RepositoryActivities.find_pull_requests, self._branch_task),
                create=(RepositoryActivities.create_pull_request, self._task),
                about=self._repository,
                choose=_one_to_keep,
            )
            self._set_and_log(self._repo.replace(pull_request=pull))

    async def follow(self) -> None:
        """Catch up with the forge: the pull request, our branch and the base branch."""
        before = self._repo
        polled = await self._call(RepositoryActivities.poll_repository, before)
        self._set_and_log(self._repo.with_poll(polled))
        if self._repo.is_merged and not self._repo.landed:
            self._context.enter(State.RECONCILING)
        if polled.base_commit != self._repo.latest.commit:
            await self.reanalyze()
        await self._withdraw_if_superseded()
        if self._repo.is_merged and not self._repo.landed:
            landed = await self._call(RepositoryActivities.compare_merge, self._repo)
            self._set(self._repo.replace(landed=landed))
            self._log("reconciled", landed=landed, still_broken=self._repo.latest.broken)
        if self._repo.latest.lessons:
            await self._learn(since=before)

    async def describe(self) -> None:
        """Bring an open pull request's title and body up to date."""
        if self._repo.is_open:
            await self._call(RepositoryActivities.describe_pull_request, self._task)

    async def remind(self) -> None:
        """Say on an open pull request what the run still waits for."""
        if self._repo.is_open:
            await self._call(RepositoryActivities.remind_on_pull_request, self._task)

    async def withdraw(self, reason: str) -> None:
        """Close the pull request, if it is open."""
        if self._repo.is_open and (pull := self._repo.pull_request):
            closed = await self._close(pull, reason)
            self._set_and_log(self._repo.replace(pull_request=closed))

    async def close_duplicates(self) -> None:
        """Keep one pull request of those on our branch, and close the others."""
        if self._repo.head is None:
            return
        found = await self._call(RepositoryActivities.find_pull_requests, self._branch_task)
        if not found:
            return
        kept = _one_to_keep(found, self._repo.pull_request)
        self._set_and_log(self._repo.replace(pull_request=kept))
        for pull in found:
            if pull.state == "open" and pull.number != kept.number:
                await self._close(pull, f"It is a duplicate of number {kept.number}.")
                self._log("duplicate_closed", number=pull.number)

    async def delete_unused_branch(self) -> None:
        """Delete our branch, unless it was merged or taken over."""
        if self._repo.head and not (self._repo.is_merged or self._repo.taken_over):
            await self._call(RepositoryActivities.delete_branch, self._branch_task)

    @property
    def _repo(self) -> RepoChange:
        return self._context.run.repo_change(self._repository)

    @property
    def _task(self) -> RepositoryTask:
        return RepositoryTask(run=self._context.run, repository=self._repository)

    @property
    def _branch_task(self) -> BranchTask:
        return BranchTask(run=RepositoriesView.of(self._context.run), repository=self._repository)

    async def _analyze(self) -> RepoAnalysisSummary:
        analysis = await self._call(RepositoryActivities.analyze_repository, self._task, LONG)
        self._log("analysed", **analysis.model_dump(exclude={"offer", "basis"}))
        return analysis

    async def _learn(self, since: RepoChange) -> None:
        """Keep the edits that people made, and retire the learned ones that they took back."""
        now = self._repo
        before = (since.latest, since.their_head, since.landed)
        moved = (now.latest, now.their_head, now.landed) != before
        if not moved or not (since.latest.broken or now.offered):
            return
        run = LearningView.of(self._context.run)
        task = LearningTask(run=run, repository=self._repository, earlier=since.latest)
        learned = await self._call(RepositoryActivities.learn_from_edits, task, LONG)
        if learned.taught or learned.reverted:
            self._log("learned", **learned.model_dump())

    async def _withdraw_if_superseded(self) -> None:
        """Only after a while: a merge reaches the base before the forge calls it merged."""
        now, since = workflow.now(), self._repo.superseded_since
        if not self._repo.superseded:
            self._set(self._repo.replace(superseded_since=None))
        elif since is None:
            self._set(self._repo.replace(superseded_since=now))
        elif now - since >= self._context.run.policy.timing.settle:
            await self.withdraw("The base branch no longer needs these edits.")

    async def _close(self, pull: PullRequest, reason: str) -> PullRequest:
        run = RunHeader.of(self._context.run)
        closure = Closure(run=run, repository=self._repository, number=pull.number, reason=reason)
        return await self._call(RepositoryActivities.close_pull_request, closure)

    async def _call(self, activity: Activity[A, R], argument: A, profile: Profile = CALL) -> R:
        return await self._context.call(activity, argument, profile, self._repository)

    def _set(self, repo: RepoChange) -> None:
        self._context.run = self._context.run.with_repo_change(repo)

    def _set_and_log(self, seen: RepoChange) -> None:
        before = self._repo
        self._set(seen)
        if seen.taken_over and not before.taken_over:
            self._log("branch_taken_over", branch=seen.branch)
        if (pull := seen.pull_request) and pull != before.pull_request:
            self._log(f"pull_request_{pull.state}", **pull.model_dump(exclude={"state"}))

    def _log(self, event: str, **facts: object) -> None:
        self._context.log(event, repository=self._repository, **facts)


def _one_to_keep(found: Sequence[PullRequest], recorded: PullRequest | None = None) -> PullRequest:
    """A copy that a person has merged wins; then the one on record; then the oldest."""
    number = recorded.number if recorded else None
    return min(found, key=lambda pull: (pull.state != "merged", pull.number != number, pull.number))
