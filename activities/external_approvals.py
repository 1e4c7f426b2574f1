"""Asks the forges and Jira who has answered a plan there."""

from collections.abc import AsyncIterator

from temporalio import activity

from activities.resources import Resources
from tidegate.clients.datahub.identities import identify
from tidegate.config.identities import IdentityService
from tidegate.core.value import Value
from tidegate.runs.external_approvals import Deed, by_merge, by_review, by_transition
from tidegate.runs.forge import Ticket
from tidegate.runs.messages import ApprovalRequest, ExternalApproval
from tidegate.runs.repo_change import RepoChange


class ApprovalSources(Value):
    """A plan, and the pull requests and ticket on which people may have answered it."""

    question: ApprovalRequest
    proposals: tuple[RepoChange, ...]
    """Those whose pull request, open or merged, holds the plan's edits."""
    ticket: Ticket | None


class ExternalApprovalActivities:
    """Reads approvals and rejections that were given outside tidegate."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    @activity.defn(name="collect_answers")
    async def collect_external_approvals(self, sources: ApprovalSources) -> list[ExternalApproval]:
        """Find new reviews, merges and transitions by DataHub users, oldest first."""
        resources, question = self._resources, sources.question
        identities = resources.settings.identities
        actions = [found async for found in self._actions(sources)]
        answers = []
        for service, action in sorted(actions, key=lambda found: found[1].at):
            user = await identify(
                resources.datahub, identities, service, action.account, action.email
            )
            if user:
                answers.append(action.as_answer(question, user))
        return answers

    async def _actions(
        self, sources: ApprovalSources
    ) -> AsyncIterator[tuple[IdentityService, Deed]]:
        settings, question = self._resources.settings, sources.question
        for proposal in sources.proposals:
            service = settings.repository(proposal.repository).forge
            forge = self._resources.forge(proposal.repository)
            actions = by_merge(service, proposal) if settings.approval.accept_merges else []
            if settings.approval.accept_reviews and proposal.pull_request:
                reviews = await forge.approving_reviews(proposal.pull_request.number)
                actions += by_review(service, question, proposal, reviews)
            for action in actions:
                if action.answers(question):
                    by_email = settings.identities.needs_email(service, action.account)
                    email = await forge.verified_email(action.account) if by_email else None
                    yield service, action._replace(email=email)
        ticket, jira = sources.ticket, settings.jira
        if ticket and jira and (jira.approve_status or jira.reject_status):
            transitions = await self._resources.jira.transitions(ticket.id)
            for action in by_transition(
                ticket, transitions, jira.approve_status, jira.reject_status
            ):
                if action.answers(question):
                    yield "jira", action
