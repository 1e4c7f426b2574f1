"""Approvals: who may give one, which were given elsewhere, and whether one still holds."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from temporalio import activity

from activities.burst_plans import Baselines, with_baselines
from activities.bursts import for_each
from activities.entitlement import Entitlement
from activities.people import names_of
from activities.resources import Activities
from tidegate.catalog.fingerprints.computing import describe_differences
from tidegate.catalog.fingerprints.model import CatalogFingerprint, FactName
from tidegate.change.model import ChangeRun
from tidegate.change.overrides import why_other_blocks
from tidegate.clients.datahub.reader import identify
from tidegate.clients.datahub.snapshot import read_fingerprint
from tidegate.clients.datahub.users import why_barred
from tidegate.code.sql.dialects import rules_to_try
from tidegate.core.changes import Rename, Supersede
from tidegate.core.errors import BadInput, Refused, SetupError, Unavailable
from tidegate.core.value import Value, digest_of
from tidegate.drift.burst import BurstRun
from tidegate.drift.burst_plan import NAME_THE_TABLE
from tidegate.drift.choices import why_not_chosen
from tidegate.drift.rules import choices_of
from tidegate.kinds import AnyRun
from tidegate.patching.fills import typed_fill
from tidegate.runs.approval import (
    CLAIM_REFUSED,
    UNPROVED_REQUESTER,
    request_voucher_digest,
    voucher_digest,
    why_unbound,
)
from tidegate.runs.approval_baseline import (
    Successors,
    next_baseline,
    unexpected_differences,
    watched_columns,
)
from tidegate.runs.external_approvals import (
    AccountAction,
    merge_actions,
    review_actions,
    reviews_in,
    transition_actions,
    withdrawals,
)
from tidegate.runs.forge import Ticket
from tidegate.runs.keys import RunKey
from tidegate.runs.messages import Action, ApprovalRequest, Authorization, ExternalApproval, Message
from tidegate.runs.plan import LineageSnapshot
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
    revocable: tuple[Message, ...] = ()
    """The approvals that count, and may be taken back there."""
    is_approved: bool = False
    """No approval is awaited, so only what takes one back matters."""


class Requester(Value):
    """Whom a change's input names as having asked for it."""

    key: RunKey
    urn: str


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
        action, message, jira = request.action, request.message, resources.settings.jira
        if via or not message.claimed:
            refusal = await why_barred(resources.datahub, message.principal)
        else:
            refusal = None if resources.settings.approval.accept_claims else CLAIM_REFUSED
        if action == "override":
            refusal = refusal or why_other_blocks(run, message)
        if action == "choose":
            refusal = refusal or await self._why_not_chosen(run, message)
        if refusal := refusal or why_unbound(run, action, message):
            return Authorization(refusal=refusal, via=via)
        is_review = any(reviews_in(repo, [message]) for repo in run.proposals)
        revocable = is_review or bool(jira and jira.reject_status)
        entitlement = Entitlement(run, resources.settings, resources.catalog, resources.get)
        found = await entitlement.of(action, message)
        name = (await names_of(resources, run, [message.principal])).get(message.principal, "")
        return found.replace(via=via, revocable=revocable, name=name)

    @activity.defn(name="check_requester")
    async def check_requester(self, requester: Requester) -> str | None:
        """Say why a change's requester is not believed, or return None if they are."""
        resources, digest = self._resources, request_voucher_digest(requester.key, requester.urn)
        # Spent on itself, the voucher serves every attempt at this change.
        if not await asyncio.to_thread(resources.store.vouchers.spend, digest, digest):
            return UNPROVED_REQUESTER
        return await why_barred(resources.datahub, requester.urn)

    @activity.defn(name="collect_answers")
    async def collect_external_approvals(self, sources: ApprovalSources) -> list[ExternalApproval]:
        """Find withdrawn reviews, and then new reviews, merges and transitions, oldest first.

        An answer whose account cannot be looked up is left for the next poll.
        """
        question, withdrawn = sources.question, []
        actions: list[tuple[AccountAction, str | None]] = []
        for repo in sources.proposals:
            with _unless_unreadable(repo.repository):
                gone, given = await self._actions_in(repo, sources)
                withdrawn += gone
                actions += ((each, repo.repository) for each in given)
        with _unless_unreadable("the ticket"):
            actions += ((each, None) for each in await self._actions_on_ticket(sources))
        answers, outage = withdrawn, None
        for action, repository in sorted(actions, key=lambda found: found[0].at):
            try:
                with _unless_unreadable(f"the account {action.account} on {action.service}"):
                    answer = action.as_answer(question, await self._user_of(action, repository))
                    if answer.message.id not in question.heard:
                        answers.append(answer)
            except Unavailable as error:
                if not action.can_wait:
                    raise
                outage = error
        if outage and not answers:
            raise outage
        return answers

    @activity.defn(name="look_at_facts")
    async def compare_with_baseline(self, run: AnyRun) -> BaselineCheck:
        """Read the catalog again, and name the differences that the plan does not predict."""
        if isinstance(run, BurstRun):
            return await self._compare_tables(run)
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

    async def _compare_tables(self, burst: BurstRun) -> BaselineCheck:
        tables = await with_baselines(self._resources, burst)
        checks = await for_each(tables, self.compare_with_baseline)
        hows = [f"{e.dataset.table}: {checks[e.id].how}" for e in tables if checks[e.id].how]
        facts = Baselines(facts={run_id: each.facts for run_id, each in checks.items()})
        return BaselineCheck(
            facts=await self._resources.put(facts),
            changed=tuple(dict.fromkeys(fact for e in checks.values() for fact in e.changed)),
            how=" ".join(hows[:3]) or None,
        )

    async def _why_not_chosen(self, run: Run, message: Message) -> str | None:
        """Whoever can signal can send any text, so the value is checked here too."""
        resources = self._resources
        if isinstance(run, BurstRun):
            if not (meant := run.choice_in(message)):
                return NAME_THE_TABLE
            run, message = meant
        if (refusal := why_not_chosen(run, choices_of(run), message)) or not message.fill:
            return refusal
        assert run.survey, "messages wait for a plan"
        survey = await resources.get(run.survey, LineageSnapshot)
        columns = survey.past[0].columns if survey.past else survey.schemas.get(run.dataset.table)
        types = {name.lower(): kind for name, kind in (columns or {}).items()}
        using = {each.repository for each in run.proposals if each.latest.options}
        dialects = [each.dialect for each in resources.settings.repositories if each.name in using]
        try:
            for dialect in dialects or [None]:
                old_type = types.get(message.finding.lower())
                typed_fill(message.finding, message.fill, old_type, rules_to_try(dialect)[0])
        except BadInput as unfit:
            return str(unfit)
        return None

    async def _actions_in(
        self, repo: RepoChange, sources: ApprovalSources
    ) -> tuple[list[ExternalApproval], list[AccountAction]]:
        """The withdrawn reviews of one pull request, and the actions on it that are unjudged."""
        settings, question, pull = self._resources.settings, sources.question, repo.pull_request
        if pull is None or (sources.is_approved and not reviews_in(repo, sources.revocable)):
            return [], []
        service, policy = settings.repository(repo.repository).forge, settings.approval
        forge = self._resources.forge(repo.repository)
        reviews = await forge.approving_reviews(pull.number)
        withdrawn = withdrawals(repo, sources.revocable, reviews)
        if sources.is_approved and not withdrawn:
            return [], []
        actions = (
            *review_actions(service, question, repo, reviews, accepted=policy.accept_reviews),
            *merge_actions(service, repo, accepted=policy.accept_merges),
        )
        return withdrawn, [each for each in actions if each.id not in question.heard]

    async def _actions_on_ticket(self, sources: ApprovalSources) -> list[AccountAction]:
        ticket, jira, question = sources.ticket, self._resources.settings.jira, sources.question
        approve = None if sources.is_approved or not jira else jira.approve_status
        if not (ticket and jira and (approve or jira.reject_status)):
            return []
        transitions = await self._resources.jira.transitions(ticket.id)
        actions = transition_actions(ticket, transitions, approve, jira.reject_status)
        return [each for each in actions if each.answers(question)]

    async def _user_of(self, action: AccountAction, repository: str | None) -> str | None:
        """Find the DataHub user who acted on the ticket, or in this repository."""
        resources, service, account = self._resources, action.service, action.account
        identities, email = resources.settings.identities, action.email
        if repository and not action.objection and identities.needs_email(service, account):
            email = await resources.forge(repository).verified_email(account)
        return await identify(resources.datahub, identities, service, account, email)

    async def _successors(self, run: Run) -> Successors:
        names = {e.column: e.new_name for e in run.changes if isinstance(e, Rename | Supersede)}
        if isinstance(run, ChangeRun):
            names = await self._resources.successors(run)
        return {change.column: names.get(change.column) for change in run.changes}


@contextmanager
def _unless_unreadable(source: str) -> Iterator[None]:
    """Pass over a repository, ticket or account that is gone or shut, and hear the others."""
    try:
        yield
    except (SetupError, Refused) as error:
        structlog.get_logger().warning("answers_unreadable", source=source, reason=str(error))
