"""One repository's part of a run: analyse, push, open the pull request, follow it, tidy up."""

from collections.abc import Sequence

from temporalio import workflow

from activities.pull_requests import Closure, PullRequestActivities
from activities.repositories import LearningTask, RepositoryActivities, RepositoryTask
from tidegate.runs.forge import PullRequest
from tidegate.runs.keys import branch_name
from tidegate.runs.repo_change import RepoAnalysisSummary, RepoChange
from tidegate.runs.state import State
from workflows.context import RunContext, together
from workflows.profiles import LONG
from workflows.steps.once import ensure_one


class ProposalSteps:
    def __init__(self, context: RunContext, repository: str) -> None:
        self._context = context
        self._repository = repository

    @classmethod
    def of(cls, context: RunContext) -> list["ProposalSteps"]:
        return [cls(context, proposal.repository) for proposal in context.run.proposals]

    @classmethod
    async def analyse_all(cls, context: RunContext) -> None:
        context.check_stop()
        context.enter(State.PLANNING)
        names = context.run.policy.repositories
        await together(cls(context, name).analyse_base() for name in names)

    @classmethod
    async def offer_all(cls, context: RunContext) -> None:
        await together(steps.offer() for steps in cls.of(context))

    async def analyse_base(self) -> None:
        context = self._context
        latest = await self._analyse()
        migration = context.run.migration
        branch = branch_name(context.run.id, migration.phase if migration else None)
        proposal = RepoChange(repository=self._repository, branch=branch, latest=latest)
        context.run = context.run.with_proposal(proposal)

    async def offer(self) -> None:
        """Put the latest edits on our branch, behind one pull request."""
        if not self._proposal.needs_push:
            return
        head = await self._context.call(RepositoryActivities.push_patch, *self._task)
        if head is None:
            self._take_note_of(self._proposal.replace(taken_over=True))
            return
        self._update(head=head, offered=self._proposal.latest)
        self._log("pushed", branch=self._proposal.branch, commit=head)
        if self._proposal.pull_request is None:
            pull = await ensure_one(
                self._context,
                PullRequestActivities.find_pull_requests,
                PullRequestActivities.create_pull_request,
                *self._task,
                choose=_keeper,
            )
            self._take_note_of(self._proposal.replace(pull_request=pull))

    async def follow(self) -> None:
        """Catch up with the forge: the pull request, our branch and the base branch."""
        context, before = self._context, self._proposal
        sighting = await context.call(
            RepositoryActivities.poll_repository, self._proposal, self._repository
        )
        self._take_note_of(self._proposal.sighted(sighting))
        just_merged = self._proposal.is_merged and not self._proposal.landed
        if just_merged:
            context.enter(State.RECONCILING)
        if sighting.base_commit != self._proposal.latest.commit:
            self._update(latest=await self._analyse())
        await self._withdraw_if_superseded()
        if self._proposal.is_merged and not self._proposal.landed:
            landed = await context.call(
                RepositoryActivities.read_what_landed, self._proposal, self._repository
            )
            self._update(landed=landed)
            self._log("reconciled", landed=landed, still_broken=self._proposal.latest.broken)
        if self._proposal.latest.lessons:
            await self._learn(since=before)

    async def describe(self) -> None:
        if self._proposal.is_open:
            await self._context.call(PullRequestActivities.describe_pull_request, *self._task)

    async def remind(self) -> None:
        if self._proposal.is_open:
            await self._context.call(PullRequestActivities.remind_on_pull_request, *self._task)

    async def withdraw(self, reason: str) -> None:
        if self._proposal.is_open and (pull := self._proposal.pull_request):
            closed = await self._close(pull, reason)
            self._take_note_of(self._proposal.replace(pull_request=closed))

    async def sweep(self) -> None:
        """Keep one pull request of those on our branch, and close the others."""
        if self._proposal.head is None:
            return
        found = await self._context.call(PullRequestActivities.find_pull_requests, *self._task)
        if not found:
            return
        kept = _keeper(found, self._proposal.pull_request)
        self._take_note_of(self._proposal.replace(pull_request=kept))
        for pull in found:
            if pull.state == "open" and pull.number != kept.number:
                await self._close(pull, f"It is a duplicate of number {kept.number}.")
                self._log("duplicate_closed", number=pull.number)

    async def delete_unused_branch(self) -> None:
        proposal = self._proposal
        if proposal.head and not (proposal.is_merged or proposal.taken_over):
            await self._context.call(RepositoryActivities.delete_branch, *self._task)

    @property
    def _proposal(self) -> RepoChange:
        return self._context.run.proposal(self._repository)

    @property
    def _task(self) -> tuple[RepositoryTask, str]:
        """An activity's argument, and its summary for the web UI."""
        return RepositoryTask(run=self._context.run, repository=self._repository), self._repository

    async def _analyse(self) -> RepoAnalysisSummary:
        analysis = await self._context.call(
            RepositoryActivities.analyse_repository, *self._task, LONG
        )
        self._log("analysed", **analysis.model_dump(exclude={"offer"}))
        return analysis

    async def _learn(self, since: RepoChange) -> None:
        """Keep the edits that people made, and retire the learned ones that they took back."""
        now = self._proposal
        moved = (now.latest, now.their_head, now.landed) != (
            since.latest,
            since.their_head,
            since.landed,
        )
        if not moved or not (since.latest.broken or now.offered):
            return
        task = LearningTask(
            run=self._context.run, repository=self._repository, earlier=since.latest
        )
        learned = await self._context.call(
            RepositoryActivities.learn_from_people, task, self._repository, LONG
        )
        if learned.taught or learned.reverted:
            self._log("learned", **learned.model_dump())

    async def _withdraw_if_superseded(self) -> None:
        """Only after a while: a merge reaches the base before the forge calls it merged."""
        now, since = workflow.now(), self._proposal.superseded_since
        if not self._proposal.superseded:
            self._update(superseded_since=None)
        elif since is None:
            self._update(superseded_since=now)
        elif now - since >= self._context.run.policy.timing.settle:
            await self.withdraw("The base branch no longer needs these edits.")

    async def _close(self, pull: PullRequest, reason: str) -> PullRequest:
        closure = Closure(
            run=self._context.run, repository=self._repository, number=pull.number, reason=reason
        )
        return await self._context.call(
            PullRequestActivities.close_pull_request, closure, self._repository
        )

    def _take_note_of(self, seen: RepoChange) -> None:
        before = self._proposal
        self._context.run = self._context.run.with_proposal(seen)
        if seen.taken_over and not before.taken_over:
            self._log("branch_taken_over", branch=seen.branch)
        if (pull := seen.pull_request) and pull != before.pull_request:
            self._log(f"pull_request_{pull.state}", **pull.model_dump(exclude={"state"}))

    def _update(self, **fields: object) -> None:
        self._context.update_proposal(self._repository, **fields)

    def _log(self, event: str, **facts: object) -> None:
        self._context.log(event, repository=self._repository, **facts)


def _keeper(found: Sequence[PullRequest], recorded: PullRequest | None = None) -> PullRequest:
    """A copy that a person has merged wins; then the one on record; then the oldest."""
    number = recorded.number if recorded else None
    return min(found, key=lambda pull: (pull.state != "merged", pull.number != number, pull.number))
