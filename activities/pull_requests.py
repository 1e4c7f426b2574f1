"""Pull requests. Finding and creating are apart, because only finding may be retried freely."""

from temporalio import activity

from activities.deadlines import before_deadline
from activities.repositories import RepositoryTask
from activities.resources import Resources
from tidegate.core.prose import Prose, paragraph
from tidegate.reports import notices, pull_request
from tidegate.runs.forge import PullRequest
from tidegate.runs.repo_change import RepoAnalysis


class Closure(RepositoryTask):
    number: int
    reason: str


class PullRequestActivities:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    @activity.defn
    async def find_pull_requests(self, task: RepositoryTask) -> list[PullRequest]:
        forge, proposal = self._resources.forge(task.repository), task.proposal
        return list(await forge.find_pull_requests(proposal.branch, proposal.latest.base))

    @activity.defn
    async def create_pull_request(self, task: RepositoryTask) -> PullRequest:
        self._resources.require_live(task.run)
        forge, proposal = self._resources.forge(task.repository), task.proposal
        title, body = pull_request.title(task.run), await self._body(task)
        async with self._resources.turns(task.repository).to_create(), before_deadline():
            return await forge.create_pull_request(
                proposal.branch, proposal.latest.base, title, body
            )

    @activity.defn
    async def describe_pull_request(self, task: RepositoryTask) -> None:
        self._resources.require_live(task.run)
        if pull := task.proposal.pull_request:
            await self._resources.forge(task.repository).ensure_description(
                pull.number, pull_request.title(task.run), await self._body(task)
            )

    @activity.defn
    async def remind_on_pull_request(self, task: RepositoryTask) -> None:
        self._resources.require_live(task.run)
        if pull := task.proposal.pull_request:
            await self._resources.forge(task.repository).ensure_comment(
                pull.number, f"reminder-{task.run.reminders_sent + 1}", notices.reminder(task.run)
            )

    @activity.defn
    async def close_pull_request(self, closure: Closure) -> PullRequest:
        """A pull request that was merged meanwhile comes back as merged."""
        self._resources.require_live(closure.run)
        forge = self._resources.forge(closure.repository)
        pull = await forge.ensure_closed(closure.number)
        if pull.state == "closed":
            why = paragraph(f"Closed by tidegate. {closure.reason}")
            await forge.ensure_comment(pull.number, "closed", (why,))
        return pull

    async def _body(self, task: RepositoryTask) -> Prose:
        assert task.proposal.offered, "a pull request follows a push"
        offered = await self._resources.get(task.proposal.offered.examination, RepoAnalysis)
        plan = await self._resources.plan(task.run)
        return pull_request.body(task.run, plan, task.repository, offered)
