"""Approvals: who may give one, which were given elsewhere, and whether one still holds."""

import asyncio
from collections.abc import AsyncIterator

from temporalio import activity

from activities.resources import Activities
from tidegate.catalog.fingerprints.computing import describe_differences
from tidegate.catalog.fingerprints.model import CatalogFingerprint, FactName
from tidegate.change.model import ChangeRun
from tidegate.clients.datahub.reader import identify
from tidegate.clients.datahub.snapshot import read_fingerprint
from tidegate.config.integrations import IdentityService
from tidegate.core.changes import Rename
from tidegate.core.value import Value, digest_of
from tidegate.kinds import AnyRun
from tidegate.runs.approval import (
    AccountAction,
    approver_urns,
    authorize_owner,
    merge_actions,
    required_approvals,
    review_actions,
    select_findings,
    transition_actions,
    voucher_digest,
)
from tidegate.runs.approval_baseline import (
    Successors,
    next_baseline,
    unexpected_differences,
    watched_columns,
)
from tidegate.runs.forge import Ticket
from tidegate.runs.messages import Action, ApprovalRequest, Authorization, ExternalApproval, Message
from tidegate.runs.repo_change import RepoChange
from tidegate.runs.state import Run


class AuthorizationRequest(Value):
    """A message that somebody sent to a run."""

    run: AnyRun
    action: Action
    message: Message


class ApprovalSources(Value):
    """A plan, and the pull requests and ticket on which people may have answered it."""

    question: ApprovalRequest
    proposals: tuple[RepoChange, ...]
    """Those whose pull request, open or merged, holds the plan's edits."""
    ticket: Ticket | None


class BaselineCheck(Value):
    """How the catalog differs from the baseline, if it does."""

    facts: str
    """The address of the fingerprint to compare with next time."""
    changed: tuple[FactName, ...] = ()
    how: str | None = None


class ApprovalActivities(Activities):
    """Checks and collects people's answers to a plan."""

    @activity.defn(name="check_standing")
    async def authorize(self, request: AuthorizationRequest) -> Authorization:
        """Say whether the sender is who they claim to be, and may send this message."""
        run, resources = request.run, self._resources
        via = await asyncio.to_thread(
            resources.store.vouchers.spend,
            voucher_digest(run.id, request.action, request.message),
            digest_of([run.started_at, run.chain]),
        )
        if request.message.claimed and not (via or resources.settings.approval.accept_claims):
            return Authorization(refusal="Claimed identities are refused (approval.accept_claims).")
        return (await self._entitlement(request)).replace(via=via)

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

    @activity.defn(name="look_at_facts")
    async def compare_with_baseline(self, run: AnyRun) -> BaselineCheck:
        """Read the catalog again, and name the differences that the plan does not predict."""
        resources, moves = self._resources, await self._successors(run)
        now = await read_fingerprint(
            resources.datahub,
            resources.settings.datahub,
            run.dataset.urn,
            watched_columns(moves),
            bounded=False,
        )
        if run.footing is None:
            return BaselineCheck(facts=await resources.put(now))
        before = await resources.get(run.footing.facts, CatalogFingerprint)
        found = await asyncio.to_thread(unexpected_differences, run, moves, before, now)
        return BaselineCheck(
            facts=await resources.put(next_baseline(before, now, surprised=bool(found))),
            changed=tuple(dict.fromkeys(each.fact for each in found)),
            how=describe_differences(found) if found else None,
        )

    async def _entitlement(self, request: AuthorizationRequest) -> Authorization:
        policy, message = self._resources.settings.approval, request.message
        if request.action == "evidence":  # it is judged by its bindings, whoever brings it
            return Authorization()
        commands = self._resources.settings.evidence
        if message.command and (objection := commands.objection_to(message.command)):
            return Authorization(refusal=objection)
        if request.action == "reject" and request.run.is_own_request(message):
            return Authorization()
        catalog, plan = self._resources.catalog, await self._resources.plan(request.run)
        finding_ids = select_findings(plan.findings, message.finding)
        if message.principal in await catalog.members(approver_urns(policy.approvers)):
            return Authorization(finding_ids=finding_ids)
        # By today's owners, since a run can wait for weeks.
        required = required_approvals(request.run, plan)
        owners = await asyncio.gather(*(catalog.owners(e.assets) for e in required))
        users = await asyncio.gather(*map(catalog.members, owners))
        found = authorize_owner(request.run, message.principal, owners, users)
        return found if found.refusal else found.replace(finding_ids=finding_ids)

    async def _actions(
        self, sources: ApprovalSources
    ) -> AsyncIterator[tuple[IdentityService, AccountAction]]:
        settings, question = self._resources.settings, sources.question
        for repo in sources.proposals:
            service = settings.repository(repo.repository).forge
            forge = self._resources.forge(repo.repository)
            actions = merge_actions(service, repo) if settings.approval.accept_merges else []
            if settings.approval.accept_reviews and repo.pull_request:
                reviews = await forge.approving_reviews(repo.pull_request.number)
                actions += review_actions(service, question, repo, reviews)
            for action in actions:
                if action.answers(question):
                    by_email = settings.identities.needs_email(service, action.account)
                    email = await forge.verified_email(action.account) if by_email else None
                    yield service, action._replace(email=email)
        ticket, jira = sources.ticket, settings.jira
        if ticket and jira and (jira.approve_status or jira.reject_status):
            transitions = await self._resources.jira.transitions(ticket.id)
            for action in transition_actions(
                ticket, transitions, jira.approve_status, jira.reject_status
            ):
                if action.answers(question):
                    yield "jira", action

    async def _successors(self, run: Run) -> Successors:
        names = {each.column: each.new_name for each in run.changes if isinstance(each, Rename)}
        if isinstance(run, ChangeRun):
            names = await self._resources.successors(run)
        return {change.column: names.get(change.column) for change in run.changes}
