"""Reading, patching and pushing code."""

import asyncio

import structlog
from temporalio import activity

from activities.editors import editor_for
from activities.marks import opens_repositories
from activities.resources import Resources
from tidegate.clients.git.analyzer import PrepareFailed, RepoAnalyzer
from tidegate.clients.git.refs import read_heads
from tidegate.core.changes import for_the_patcher
from tidegate.core.errors import SetupError
from tidegate.core.value import Value
from tidegate.drift.service import Teacher
from tidegate.patching.lessons import Learned, Lessons
from tidegate.patching.model import PatchRequest
from tidegate.reports.pull_request import commit_message
from tidegate.runs.plan import LineageSnapshot
from tidegate.runs.planning import brief
from tidegate.runs.repo_change import (
    Landing,
    PollResult,
    RepoAnalysis,
    RepoAnalysisSummary,
    RepoChange,
)
from tidegate.runs.state import Run

_ANALYSES_AT_ONCE = 2

log = structlog.get_logger()


class RepositoryTask(Value):
    run: Run
    repository: str

    @property
    def proposal(self) -> RepoChange:
        return self.run.proposal(self.repository)


class LearningTask(RepositoryTask):
    earlier: RepoAnalysisSummary
    """The analysis before the proposal's latest."""


def examiner_for(resources: Resources, repository: str) -> RepoAnalyzer:
    settings = resources.settings
    secrets = [secret.variable for secret in settings.secrets]
    return RepoAnalyzer(resources.git(repository), settings.repository(repository), secrets)


class RepositoryActivities:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._cpu = asyncio.Semaphore(_ANALYSES_AT_ONCE)

    @activity.defn
    @opens_repositories
    async def analyse_repository(self, task: RepositoryTask) -> RepoAnalysisSummary:
        """At the base branch's head, so that a retry gets past a commit that cannot be prepared."""
        resources, run = self._resources, task.run
        proposal = next((p for p in run.proposals if p.repository == task.repository), None)
        base = proposal.latest.base if proposal else await self._base(task.repository)
        commit = (await self._heads(task.repository, base))[base]
        verify = not (run.shadow or run.stop) and (proposal is None or proposal.is_ours)
        lessons = None
        try:
            async with self._cpu:
                if run.key.kind == "drift":
                    lessons = await self._lessons(proposal)
                    examination = await self._repair(task, proposal, commit, lessons, verify)
                else:
                    examine = self._examiner(task.repository).examine
                    edit = await editor_for(resources, run, task.repository)
                    examination = await asyncio.to_thread(examine, commit, edit, verify=verify)
        except PrepareFailed:
            if run.stop and proposal:  # a run that is told to end does so on what it last knew
                return proposal.latest
            raise
        analysis = brief(examination, await resources.put(examination), base, commit)
        return analysis.replace(lessons=lessons)

    @activity.defn
    @opens_repositories
    async def learn_from_people(self, task: LearningTask) -> Learned:
        """Never fails: a run's outcome does not depend on what it teaches."""
        proposal = task.proposal
        try:
            teacher = Teacher(
                self._resources.git(task.repository), self._resources.store.lessons, task.run
            )
            analyses = filter(None, (task.earlier, proposal.latest, proposal.offered))
            reports = {a.examination: (await self._examination(a)).report for a in analyses}
            request = await self._request(task)
            return await asyncio.to_thread(teacher.review, proposal, task.earlier, reports, request)
        except Exception:
            log.exception("nothing_learned", run_id=task.run.id, repository=task.repository)
            return Learned()

    @activity.defn
    async def push_patch(self, task: RepositoryTask) -> str | None:
        """The new head of our branch, or None if the branch is not where we left it."""
        self._resources.require_live(task.run)
        proposal, git = task.proposal, self._resources.git(task.repository)
        report = (await self._examination(proposal.latest)).report
        commit = await asyncio.to_thread(
            git.commit,
            proposal.latest.commit,
            {file.path: file.content_after for file in report.patched},
            commit_message(task.run),
            task.run.updated_at,
        )
        async with self._resources.turns(task.repository).to_push():
            pushed = await asyncio.to_thread(git.push, proposal.branch, commit, proposal.head)
        return commit if pushed else None

    @activity.defn
    async def poll_repository(self, proposal: RepoChange) -> PollResult:
        pull, base = proposal.pull_request, proposal.latest.base
        if pull and not proposal.is_merged:
            pull = await self._resources.forge(proposal.repository).pull_request(pull.number)
        # Read last, so that a merge seen above is part of the base.
        heads = await self._heads(proposal.repository, base, proposal.branch)
        branch_head = heads.get(proposal.branch) if pull and pull.state == "open" else None
        return PollResult(base_commit=heads[base], branch_head=branch_head, pull_request=pull)

    @activity.defn
    async def read_what_landed(self, proposal: RepoChange) -> Landing:
        assert proposal.pull_request, "only a pull request is merged"
        assert proposal.offered, "a pull request follows a push"
        commit = proposal.pull_request.merge_commit or proposal.latest.commit
        report = (await self._examination(proposal.offered)).report
        return await asyncio.to_thread(self._examiner(proposal.repository).landing, commit, report)

    @activity.defn
    async def delete_branch(self, task: RepositoryTask) -> None:
        """Only if the branch is still as we pushed it."""
        self._resources.require_live(task.run)
        if head := task.proposal.head:
            git = self._resources.git(task.repository)
            await asyncio.to_thread(git.delete_branch, task.proposal.branch, head)

    async def _lessons(self, proposal: RepoChange | None) -> str:
        """Fixed at the first analysis: what other runs teach meanwhile would change the plan."""
        return (proposal and proposal.latest.lessons) or await self._resources.put(
            await asyncio.to_thread(self._resources.store.lessons.on_offer)
        )

    async def _repair(
        self,
        task: RepositoryTask,
        proposal: RepoChange | None,
        commit: str,
        lessons: str,
        verify: bool,
    ) -> RepoAnalysis:
        offered = proposal and proposal.offered
        return await asyncio.to_thread(
            self._examiner(task.repository).repair,
            commit,
            await self._request(task),
            (await self._resources.get(lessons, Lessons)).lessons,
            offered=(await self._examination(offered)).report if offered else None,
            verify=verify,
        )

    async def _request(self, task: RepositoryTask) -> PatchRequest:
        assert task.run.survey, "workflows observe before they plan"
        return PatchRequest(
            table=task.run.dataset.table,
            changes=for_the_patcher(task.run.changes),
            dialect=self._resources.settings.repository(task.repository).dialect,
            schemas=(await self._resources.get(task.run.survey, LineageSnapshot)).schemas,
        )

    def _examiner(self, repository: str) -> RepoAnalyzer:
        return examiner_for(self._resources, repository)

    async def _examination(self, analysis: RepoAnalysisSummary) -> RepoAnalysis:
        return await self._resources.get(analysis.examination, RepoAnalysis)

    async def _base(self, repository: str) -> str:
        return await self._resources.forge(repository).base_branch()

    async def _heads(self, repository: str, base: str, *others: str) -> dict[str, str]:
        resources, branches = self._resources, (base, *others)
        heads = await read_heads(resources.http, resources.forge(repository), branches)
        if heads is None:  # git copes with more servers, and says what is wrong
            heads = await asyncio.to_thread(resources.git(repository).heads, *branches)
        if base in heads:
            return heads
        raise SetupError(
            f"{repository} has no branch {base}.", "Push one, or correct the repository's `branch`."
        )
