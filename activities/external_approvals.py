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


class Canvass(Value):
    question: ApprovalRequest
    proposals: tuple[RepoChange, ...]
    """Those whose pull request, open or merged, holds the plan's edits."""
    ticket: Ticket | None


class AnswerActivities:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    @activity.defn
    async def collect_answers(self, canvass: Canvass) -> list[ExternalApproval]:
        """The new ones, oldest first, from accounts that belong to a DataHub user."""
        resources, question = self._resources, canvass.question
        identities = resources.settings.identities
        deeds = [found async for found in self._deeds(canvass)]
        answers = []
        for service, deed in sorted(deeds, key=lambda found: found[1].at):
            user = await identify(resources.datahub, identities, service, deed.account, deed.email)
            if user:
                answers.append(deed.as_answer(question, user))
        return answers

    async def _deeds(self, canvass: Canvass) -> AsyncIterator[tuple[IdentityService, Deed]]:
        settings, question = self._resources.settings, canvass.question
        for proposal in canvass.proposals:
            service = settings.repository(proposal.repository).forge
            forge = self._resources.forge(proposal.repository)
            deeds = by_merge(service, proposal) if settings.approval.accept_merges else []
            if settings.approval.accept_reviews and proposal.pull_request:
                reviews = await forge.approving_reviews(proposal.pull_request.number)
                deeds += by_review(service, question, proposal, reviews)
            for deed in deeds:
                if deed.answers(question):
                    by_email = settings.identities.needs_email(service, deed.account)
                    email = await forge.verified_email(deed.account) if by_email else None
                    yield service, deed._replace(email=email)
        ticket, jira = canvass.ticket, settings.jira
        if ticket and jira and (jira.approve_status or jira.reject_status):
            transitions = await self._resources.jira.transitions(ticket.id)
            for deed in by_transition(ticket, transitions, jira.approve_status, jira.reject_status):
                if deed.answers(question):
                    yield "jira", deed
