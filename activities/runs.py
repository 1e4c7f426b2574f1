"""A run's own affairs: its policy, its plan, its journal, and who may speak for it."""

import asyncio
from collections.abc import Iterable

from temporalio import activity

from activities.resources import Resources
from tidegate.catalog.impact.model import Assessment
from tidegate.catalog.lineage import Impact
from tidegate.change.evidence.gate import evidence_of
from tidegate.change.evidence.state import EvidenceReport
from tidegate.config.settings import Timing
from tidegate.core.urns import short_name
from tidegate.core.value import Value, digest_of
from tidegate.runs.approval import (
    approver_urns,
    is_own_request,
    name_the_missing,
    seats_of,
    select_findings,
    voucher_digest,
)
from tidegate.runs.audit import AuditEntry
from tidegate.runs.messages import Action, Authorization, Message
from tidegate.runs.plan import LineageSnapshot, PlanSummary
from tidegate.runs.planning import compose, summarise
from tidegate.runs.repo_change import RepoAnalysis
from tidegate.runs.state import Policy, Run


class Checkpoint(Value):
    run: Run
    entries: tuple[AuditEntry, ...]


class AuthorizationRequest(Value):
    run: Run
    action: Action
    message: Message


class RunActivities:
    def __init__(self, resources: Resources, *, search_attributes: bool) -> None:
        self._resources = resources
        self._search_attributes = search_attributes

    @activity.defn
    async def read_policy(self) -> Policy:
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

    @activity.defn
    async def compose_plan(self, run: Run) -> PlanSummary:
        resources = self._resources
        impact, assessment = await self._impact(run)
        addresses = {
            analysis.examination
            for proposal in run.proposals
            for analysis in (proposal.latest, proposal.offered)
            if analysis
        }
        examinations = {
            address: await resources.get(address, RepoAnalysis) for address in addresses
        }
        earlier = await resources.plan(run) if run.plan else None
        plan = await asyncio.to_thread(compose, run, impact, examinations, earlier, assessment)
        if coverage := evidence_of(run).coverage:
            plan = plan.replace(dossier=await resources.get(coverage.dossier, EvidenceReport))
        return summarise(run, plan, await resources.put(plan))

    @activity.defn
    async def check_standing(self, hearing: AuthorizationRequest) -> Authorization:
        run, resources = hearing.run, self._resources
        via = await asyncio.to_thread(
            resources.store.vouchers.spend,
            voucher_digest(run.id, hearing.action, hearing.message),
            digest_of([run.started_at, run.chain]),
        )
        if hearing.message.claimed and not (via or resources.settings.approval.accept_claims):
            return Authorization(refusal="Claimed identities are refused (approval.accept_claims).")
        return (await self._entitlement(hearing)).replace(via=via)

    async def _entitlement(self, hearing: AuthorizationRequest) -> Authorization:
        policy, message = self._resources.settings.approval, hearing.message
        if hearing.action == "evidence":  # it is judged by its bindings, whoever brings it
            return Authorization()
        commands = self._resources.settings.evidence
        if message.command and (objection := commands.objection_to(message.command)):
            return Authorization(refusal=objection)
        if hearing.action == "reject" and is_own_request(hearing.run, message):
            return Authorization()
        plan = await self._resources.plan(hearing.run)
        finding_ids = select_findings(plan.findings, message.finding)
        if message.principal in await self._members(approver_urns(policy.approvers)):
            return Authorization(finding_ids=finding_ids)
        # By today's owners, since a run can wait for weeks.
        seats = seats_of(hearing.run, plan)
        owners = await asyncio.gather(*(self._resources.catalog.owners(s.assets) for s in seats))
        holders = await asyncio.gather(*map(self._members, owners))
        if not any(message.principal in each for each in holders):
            return Authorization(
                refusal=f"{short_name(message.principal)} is neither an owner, in "
                "DataHub, of the dataset or what is downstream, nor in approval.approvers."
            )
        heard = {message.principal, *(each.message.principal for each in hearing.run.approvals)}
        lacking = [each for each, users in zip(owners, holders, strict=True) if not users & heard]
        return Authorization(finding_ids=finding_ids, still_needed=name_the_missing(lacking))

    @activity.defn
    async def check_services(self, run: Run) -> None:
        """Find a bad token before the first write, not between two."""
        resources = self._resources
        checks = [resources.forge(e.repository).check() for e in run.proposals if e.needs_push]
        await asyncio.gather(*checks, *([resources.jira.check()] if run.policy.tickets else []))

    @activity.defn
    async def save_run(self, checkpoint: Checkpoint) -> None:
        journal = self._resources.store.journal
        await asyncio.to_thread(journal.save, checkpoint.run, checkpoint.entries)

    async def _members(self, principals: Iterable[str]) -> frozenset[str]:
        return await self._resources.catalog.members(principals)

    async def _impact(self, run: Run) -> tuple[Impact, Assessment | None]:
        if run.migration:
            appraisal = await self._resources.appraisal(run)
            return appraisal.surroundings.impact, appraisal.assessment
        assert run.survey, "workflows observe before they plan"
        return (await self._resources.get(run.survey, LineageSnapshot)).impact, None
