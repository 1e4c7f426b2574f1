"""Reads, patches and pushes code, and keeps the pull requests that offer it."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import structlog
from temporalio import activity

from activities.catalog import LineageView
from activities.resources import Activities, Resources
from activities.runtime import before_deadline, opens_repositories
from tidegate.change.analysis import PackageRequest
from tidegate.change.migration.package import edit_phase
from tidegate.change.model import ChangeRun, migration_of
from tidegate.clients.git.analyzer import PrepareFailed
from tidegate.core.errors import SetupError
from tidegate.core.prose import Prose, paragraph
from tidegate.core.value import Value
from tidegate.drift.service import LessonRecorder
from tidegate.finops.disabling import disable_producer
from tidegate.finops.model import FinOpsRun, retirement_of
from tidegate.kinds import AnyRun
from tidegate.patching.lessons import LearningResult, Lessons
from tidegate.patching.model import PatchRequest
from tidegate.reports import notices
from tidegate.reports.notices import commit_message
from tidegate.runs.forge import PullRequest
from tidegate.runs.plan import LineageSnapshot
from tidegate.runs.planning import summarize_repo_analysis
from tidegate.runs.repo_change import (
    Landing,
    PollResult,
    RepoAnalysis,
    RepoAnalysisSummary,
    RepoChange,
)
from tidegate.runs.state import RepositoriesView, RunHeader

_ANALYSES_AT_ONCE = 2

log = structlog.get_logger()


class LearningView(RepositoriesView, LineageView):
    """The part of a drift run that learning from people's edits needs."""


class BranchTask(Value):
    """One repository of a run."""

    run: RepositoriesView
    repository: str

    @property
    def repo_change(self) -> RepoChange:
        return self.run.repo_change(self.repository)


class LearningTask(BranchTask):
    """One repository of a drift run, in which people may have edited something."""

    run: LearningView
    earlier: RepoAnalysisSummary
    """The analysis before the latest."""


class RepositoryTask(BranchTask):
    """One repository, with the whole run: its kind decides the edits and the words."""

    run: AnyRun


class Closure(Value):
    """A pull request to close, and why."""

    run: RunHeader
    repository: str
    number: int
    reason: str


class RepositoryActivities(Activities):
    """Works in one repository. Finding and creating are apart: only finding is retried freely."""

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._cpu = asyncio.Semaphore(_ANALYSES_AT_ONCE)

    @activity.defn(name="analyse_repository")
    @opens_repositories
    async def analyze_repository(self, task: RepositoryTask) -> RepoAnalysisSummary:
        """Work out the run's edits to one repository, and what is left for people.

        It reads the base branch's head, so that a retry gets past a commit that cannot be prepared.
        """
        resources, run = self._resources, task.run
        repo = next((p for p in run.proposals if p.repository == task.repository), None)
        base = repo.latest.base if repo else await resources.forge(task.repository).base_branch()
        commit = (await self._heads(task.repository, base))[base]
        verify = not (run.shadow or run.stop) and (repo is None or repo.is_ours)
        lessons = None
        try:
            async with self._cpu:
                if isinstance(run, ChangeRun | FinOpsRun):
                    edit = await self._editor(run, task.repository)
                    analyzer = resources.analyzer(task.repository)
                    found = await asyncio.to_thread(analyzer.examine, commit, edit, verify=verify)
                else:
                    lessons = await self._lessons(repo)
                    found = await self._repair(task, repo, commit, lessons, verify)
        except PrepareFailed:
            if run.stop and repo:  # a run that is told to end does so on what it last knew
                return repo.latest
            raise
        summary = summarize_repo_analysis(found, await resources.put(found), base, commit)
        return summary.replace(lessons=lessons)

    @activity.defn(name="learn_from_people")
    @opens_repositories
    async def learn_from_edits(self, task: LearningTask) -> LearningResult:
        """Keep the repairs that people made as lessons, and retire those that they took back.

        It never fails: a run's outcome does not depend on what it teaches.
        """
        repo = task.repo_change
        try:
            teacher = LessonRecorder(
                self._resources.git(task.repository), self._resources.store.lessons, task.run
            )
            analyses = filter(None, (task.earlier, repo.latest, repo.offered))
            reports = {a.examination: (await self._analysis(a)).report for a in analyses}
            request = await self._request(task.run, task.repository)
            return await asyncio.to_thread(teacher.review, repo, task.earlier, reports, request)
        except Exception:
            log.exception("nothing_learned", run_id=task.run.id, repository=task.repository)
            return LearningResult()

    @activity.defn(name="push_patch")
    async def push_patch(self, task: RepositoryTask) -> str | None:
        """Commit and push the edits. Returns the commit, or None if somebody moved the branch."""
        self._resources.require_live(task.run)
        repo, git = task.repo_change, self._resources.git(task.repository)
        report = (await self._analysis(repo.latest)).report
        commit = await asyncio.to_thread(
            git.commit,
            repo.latest.commit,
            {file.path: file.content_after for file in report.patched},
            commit_message(task.run),
            task.run.updated_at,
        )
        async with self._resources.limiter(task.repository).to_push():
            pushed = await asyncio.to_thread(git.push, repo.branch, commit, repo.head)
        return commit if pushed else None

    @activity.defn(name="poll_repository")
    async def poll_repository(self, repo: RepoChange) -> PollResult:
        """Read the pull request, and the heads of its branch and of the base."""
        pull, base = repo.pull_request, repo.latest.base
        if pull and not repo.is_merged:
            pull = await self._resources.forge(repo.repository).pull_request(pull.number)
        # Read last, so that a merge seen above is part of the base.
        heads = await self._heads(repo.repository, base, repo.branch)
        branch_head = heads.get(repo.branch) if pull and pull.state == "open" else None
        return PollResult(base_commit=heads[base], branch_head=branch_head, pull_request=pull)

    @activity.defn(name="read_what_landed")
    async def compare_merge(self, repo: RepoChange) -> Landing:
        """Say whether our edits were merged as we offered them."""
        assert repo.pull_request, "only a pull request is merged"
        assert repo.offered, "a pull request follows a push"
        commit = repo.pull_request.merge_commit or repo.latest.commit
        report = (await self._analysis(repo.offered)).report
        analyzer = self._resources.analyzer(repo.repository)
        return await asyncio.to_thread(analyzer.landing, commit, report)

    @activity.defn(name="delete_branch")
    async def delete_branch(self, task: BranchTask) -> None:
        """Delete the run's branch, if it is still as we pushed it."""
        self._resources.require_live(task.run)
        if head := task.repo_change.head:
            git = self._resources.git(task.repository)
            await asyncio.to_thread(git.delete_branch, task.repo_change.branch, head)

    @activity.defn(name="find_pull_requests")
    async def find_pull_requests(self, task: BranchTask) -> list[PullRequest]:
        """Find every pull request from the run's branch, in whatever state."""
        forge, repo = self._resources.forge(task.repository), task.repo_change
        return list(await forge.find_pull_requests(repo.branch, repo.latest.base))

    @activity.defn(name="create_pull_request")
    async def create_pull_request(self, task: RepositoryTask) -> PullRequest:
        """Open a pull request. Calling it twice may open two."""
        self._resources.require_live(task.run)
        forge, repo = self._resources.forge(task.repository), task.repo_change
        title, body = await self._description(task)
        async with self._resources.limiter(task.repository).to_create(), before_deadline():
            return await forge.create_pull_request(repo.branch, repo.latest.base, title, body)

    @activity.defn(name="describe_pull_request")
    async def describe_pull_request(self, task: RepositoryTask) -> None:
        """Bring the title and the body up to date."""
        self._resources.require_live(task.run)
        if pull := task.repo_change.pull_request:
            forge = self._resources.forge(task.repository)
            await forge.ensure_description(pull.number, *await self._description(task))

    @activity.defn(name="remind_on_pull_request")
    async def remind_on_pull_request(self, task: RepositoryTask) -> None:
        """Comment on what the run still waits for."""
        self._resources.require_live(task.run)
        if pull := task.repo_change.pull_request:
            forge, topic = (
                self._resources.forge(task.repository),
                f"reminder-{task.run.reminders_sent + 1}",
            )
            await forge.ensure_comment(pull.number, topic, notices.reminder(task.run))

    @activity.defn(name="close_pull_request")
    async def close_pull_request(self, closure: Closure) -> PullRequest:
        """Close a pull request and say why. One that was merged meanwhile comes back as merged."""
        self._resources.require_live(closure.run)
        forge = self._resources.forge(closure.repository)
        pull = await forge.ensure_closed(closure.number)
        if pull.state == "closed":
            why = paragraph(f"Closed by tidegate. {closure.reason}")
            await forge.ensure_comment(pull.number, "closed", (why,))
        return pull

    async def _editor(
        self, run: ChangeRun | FinOpsRun, repository: str
    ) -> Callable[[Path], RepoAnalysis]:
        settings = self._resources.settings.repository(repository)
        prepared = bool(settings.prepare)
        if isinstance(run, FinOpsRun):
            table, producer = run.dataset.table, retirement_of(run).producer
            return lambda folder: RepoAnalysis(
                report=disable_producer(folder, table, producer, honour_ignores=prepared)
            )
        seen = (await self._resources.analysis(run)).surroundings
        request, phase = (
            PackageRequest.of(seen, run.changes, settings.dialect),
            migration_of(run).phase,
        )

        def migrate(folder: Path) -> RepoAnalysis:
            package = edit_phase(folder, request, phase, honour_ignores=prepared)
            return RepoAnalysis(report=package.report, checks=package.checks)

        return migrate

    async def _lessons(self, repo: RepoChange | None) -> str:
        """Fixed at the first analysis: what other runs teach meanwhile would change the plan."""
        return (repo and repo.latest.lessons) or await self._resources.put(
            await asyncio.to_thread(self._resources.store.lessons.on_offer)
        )

    async def _repair(
        self, task: RepositoryTask, repo: RepoChange | None, commit: str, lessons: str, verify: bool
    ) -> RepoAnalysis:
        offered = repo and repo.offered
        return await asyncio.to_thread(
            self._resources.analyzer(task.repository).repair,
            commit,
            await self._request(LineageView.of(task.run), task.repository),
            (await self._resources.get(lessons, Lessons)).lessons,
            offered=(await self._analysis(offered)).report if offered else None,
            verify=verify,
        )

    async def _request(self, run: LineageView, repository: str) -> PatchRequest:
        return PatchRequest(
            table=run.dataset.table,
            changes=run.changes,
            dialect=self._resources.settings.repository(repository).dialect,
            schemas=(await self._resources.get(run.survey, LineageSnapshot)).schemas,
        )

    async def _analysis(self, summary: RepoAnalysisSummary) -> RepoAnalysis:
        return await self._resources.get(summary.examination, RepoAnalysis)

    async def _heads(self, repository: str, base: str, *others: str) -> dict[str, str]:
        heads = await asyncio.to_thread(self._resources.git(repository).heads, base, *others)
        if base in heads:
            return heads
        raise SetupError(
            f"{repository} has no branch {base}.", "Push one, or correct the repository's `branch`."
        )

    async def _description(self, task: RepositoryTask) -> tuple[str, Prose]:
        assert task.repo_change.offered, "a pull request follows a push"
        run, offered = task.run, await self._analysis(task.repo_change.offered)
        body = notices.pull_request_body(
            run, await self._resources.plan(run), task.repository, offered
        )
        return notices.pull_request_title(run), body
