"""What every run needs: its policy, its plan, its journal, and who may send it messages."""

import asyncio
from collections.abc import Iterable

from temporalio import activity

from activities.repositories import RepositoriesView
from activities.resources import Resources
from tidegate.catalog.impact.model import Assessment
from tidegate.catalog.lineage import Impact
from tidegate.change.evidence.state import EvidenceReport
from tidegate.change.run import ChangeRun
from tidegate.config.settings import Timing
from tidegate.core.value import Value, digest_of
from tidegate.kinds import AnyRun
from tidegate.runs.approval import (
    approver_urns,
    authorize_owner,
    seats_of,
    select_findings,
    voucher_digest,
)
from tidegate.runs.audit import AuditEntry
from tidegate.runs.messages import Action, Authorization, Message
from tidegate.runs.plan import LineageSnapshot, Plan, PlanSummary
from tidegate.runs.planning import compose, summarise
from tidegate.runs.repo_change import RepoAnalysis
from tidegate.runs.state import Policy, Run


class Checkpoint(Value):
    """A run, and the audit entries that the store may not have yet."""

    run: AnyRun
    entries: tuple[AuditEntry, ...]


class PlanView(RepositoriesView):
    """A run's plan, and the work in the repositories that it was made from."""

    plan: PlanSummary


class AuthorizationRequest(Value):
    """A message that somebody sent to a run."""

    run: AnyRun
    action: Action
    message: Message


class RunActivities:
    """What every kind of run does."""

    def __init__(self, resources: Resources, *, search_attributes: bool) -> None:
        self._resources = resources
        self._search_attributes = search_attributes

    @activity.defn(name="read_policy")
    async def read_policy(self) -> Policy:
        """Copy the part of the worker's configuration that a run keeps for its whole life."""
        settings = self._resources.settings
        return Policy(
            shadow=settings.shadow,
            timing=Timing(**settings.timing.model_dump()),
            repositories=tuple(repository.name for repository in settings.repositories),
            evidence=settings.evidence.policy,
            tickets=settings.jira is not None,
            slack=settings.slack is not None,
            teams=settings.teams is not None,
            search_attributes=self._search_attributes,
            datahub_ui=settings.datahub.frontend_url,
            temporal_ui=settings.temporal.namespace_url,
        )

    @activity.defn(name="compose_plan")
    async def compose_plan(self, run: AnyRun) -> PlanSummary:
        """Put lineage, edits and waivers together into the plan, and store it."""
        resources = self._resources
        impact, assessment = await self._impact(run)
        addresses = {
            analysis.examination
            for proposal in run.proposals
            for analysis in (proposal.latest, proposal.offered)
            if analysis
        }
        analyses = {address: await resources.get(address, RepoAnalysis) for address in addresses}
        earlier = await resources.plan(run) if run.plan else None
        plan = await asyncio.to_thread(compose, run, impact, analyses, earlier, assessment)
        if isinstance(run, ChangeRun) and (coverage := run.evidence.coverage):
            report = await resources.get(coverage.dossier, EvidenceReport)
            plan = plan.replace(dossier=report.model_dump(mode="json"))
        return summarise(run.dataset, run.proposals, plan, await resources.put(plan))

    @activity.defn(name="drop_findings")
    async def drop_findings(self, run: PlanView) -> PlanSummary:
        """Store the plan again without its findings."""
        plan = (await self._resources.get(run.plan.address, Plan)).replace(findings=())
        return summarise(run.dataset, run.proposals, plan, await self._resources.put(plan))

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

    @activity.defn(name="check_services")
    async def check_services(self, run: RepositoriesView) -> None:
        """Try the forges and Jira, to find a bad token before the first write, not between two."""
        resources = self._resources
        checks = [resources.forge(e.repository).check() for e in run.proposals if e.needs_push]
        await asyncio.gather(*checks, *([resources.jira.check()] if run.policy.tickets else []))

    @activity.defn(name="save_run")
    async def save_run(self, checkpoint: Checkpoint) -> None:
        """Write the run's state and its new audit entries to the store."""
        journal = self._resources.store.journal
        await asyncio.to_thread(journal.save, checkpoint.run, checkpoint.entries)

    async def _entitlement(self, request: AuthorizationRequest) -> Authorization:
        policy, message = self._resources.settings.approval, request.message
        if request.action == "evidence":  # it is judged by its bindings, whoever brings it
            return Authorization()
        commands = self._resources.settings.evidence
        if message.command and (objection := commands.objection_to(message.command)):
            return Authorization(refusal=objection)
        if request.action == "reject" and request.run.is_own_request(message):
            return Authorization()
        plan = await self._resources.plan(request.run)
        finding_ids = select_findings(plan.findings, message.finding)
        if message.principal in await self._members(approver_urns(policy.approvers)):
            return Authorization(finding_ids=finding_ids)
        # By today's owners, since a run can wait for weeks.
        required = seats_of(request.run, plan)
        owners = await asyncio.gather(*(self._resources.catalog.owners(e.assets) for e in required))
        users = await asyncio.gather(*map(self._members, owners))
        found = authorize_owner(request.run, message.principal, owners, users)
        return found if found.refusal else found.replace(finding_ids=finding_ids)

    async def _members(self, principals: Iterable[str]) -> frozenset[str]:
        return await self._resources.catalog.members(principals)

    async def _impact(self, run: Run) -> tuple[Impact, Assessment | None]:
        if isinstance(run, ChangeRun):
            analysis = await self._resources.analysis(run)
            return analysis.surroundings.impact, analysis.assessment
        assert run.survey, "workflows observe before they plan"
        return (await self._resources.get(run.survey, LineageSnapshot)).impact, None
