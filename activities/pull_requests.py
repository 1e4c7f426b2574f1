"""Pull requests. Finding and creating are apart, because only finding may be retried freely."""

from temporalio import activity

from activities.repositories import BranchTask, RepositoryTask
from activities.resources import Activities
from activities.runtime import before_deadline
from tidegate.core.prose import Prose, paragraph
from tidegate.core.value import Value
from tidegate.reports import notices
from tidegate.runs.forge import PullRequest
from tidegate.runs.repo_change import RepoAnalysis
from tidegate.runs.state import RunHeader


class Closure(Value):
    """A pull request to close, and why."""

    run: RunHeader
    repository: str
    number: int
    reason: str


class PullRequestActivities(Activities):
    """Opens, describes and closes a run's pull requests."""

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
        title, body = notices.pull_request_title(task.run), await self._body(task)
        async with self._resources.limiter(task.repository).to_create(), before_deadline():
            return await forge.create_pull_request(repo.branch, repo.latest.base, title, body)

    @activity.defn(name="describe_pull_request")
    async def describe_pull_request(self, task: RepositoryTask) -> None:
        """Bring the title and the body up to date."""
        self._resources.require_live(task.run)
        if pull := task.repo_change.pull_request:
            await self._resources.forge(task.repository).ensure_description(
                pull.number, notices.pull_request_title(task.run), await self._body(task)
            )

    @activity.defn(name="remind_on_pull_request")
    async def remind_on_pull_request(self, task: RepositoryTask) -> None:
        """Comment on what the run still waits for."""
        self._resources.require_live(task.run)
        if pull := task.repo_change.pull_request:
            await self._resources.forge(task.repository).ensure_comment(
                pull.number, f"reminder-{task.run.reminders_sent + 1}", notices.reminder(task.run)
            )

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

    async def _body(self, task: RepositoryTask) -> Prose:
        assert task.repo_change.offered, "a pull request follows a push"
        offered = await self._resources.get(task.repo_change.offered.examination, RepoAnalysis)
        plan = await self._resources.plan(task.run)
        return notices.pull_request_body(task.run, plan, task.repository, offered)
