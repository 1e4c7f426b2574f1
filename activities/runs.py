"""A run's own affairs: its policy, its plan, its journal, and who may speak for it."""

import asyncio

from temporalio import activity

from activities.resources import Resources
from tidegate.audit.chain import AuditEntry
from tidegate.model.approvals import Message, Standing
from tidegate.model.base import Value
from tidegate.model.plans import Plan, PlanSummary, Survey
from tidegate.model.proposals import Examination
from tidegate.model.runs import Policy, Run, Timing
from tidegate.model.urns import short_name
from tidegate.runs.approval import approver_urns, select_findings
from tidegate.runs.planning import compose, summarise


class Checkpoint(Value):
    run: Run
    entries: tuple[AuditEntry, ...]


class Hearing(Value):
    run: Run
    message: Message


class RunActivities:
    def __init__(self, resources: Resources, *, search_attributes: bool) -> None:
        self._resources = resources
        self._search_attributes = search_attributes

    @activity.defn
    async def read_policy(self) -> Policy:
        settings = self._resources.settings
        return Policy(
            shadow=settings.mode == "shadow",
            timing=Timing(**settings.timing.model_dump()),
            repositories=tuple(repository.name for repository in settings.repositories),
            tickets=settings.jira is not None,
            search_attributes=self._search_attributes,
            datahub_ui=settings.datahub.frontend_url,
            temporal_ui=settings.temporal.namespace_url,
        )

    @activity.defn
    async def compose_plan(self, run: Run) -> PlanSummary:
        resources = self._resources
        assert run.survey, "workflows observe before they plan"
        survey = await resources.get(run.survey, Survey)
        addresses = {
            analysis.examination
            for proposal in run.proposals
            for analysis in (proposal.latest, proposal.offered)
            if analysis
        }
        examinations = {address: await resources.get(address, Examination) for address in addresses}
        earlier = await resources.plan(run) if run.plan else None
        plan = await asyncio.to_thread(compose, run, survey.impact, examinations, earlier)
        return summarise(run, plan, await resources.put(plan))

    @activity.defn
    async def check_standing(self, hearing: Hearing) -> Standing:
        policy = self._resources.settings.approval
        message = hearing.message
        if message.claimed and not policy.accept_claims:
            return Standing(refusal="Claimed identities are refused (approval.accept_claims).")
        plan = await self._resources.plan(hearing.run)
        if not await self._is_entitled(message.principal, hearing.run, plan):
            return Standing(
                refusal=f"{short_name(message.principal)} is neither an owner, in "
                "DataHub, of the dataset or what is downstream, nor in approval.approvers."
            )
        return Standing(finding_ids=select_findings(plan.findings, message.finding))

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

    async def _is_entitled(self, principal: str, run: Run, plan: Plan) -> bool:
        """By today's owners, since a run can wait for weeks. The cheaper question comes first."""
        catalog = self._resources.catalog
        approvers = approver_urns(self._resources.settings.approval.approvers)
        if principal in await catalog.members(approvers):
            return True
        downstream = (urn for each in plan.impact.consumers for urn in (each.urn, *each.siblings))
        owners = await catalog.owners({*run.dataset.urns, *downstream})
        return principal in await catalog.members(owners)
