"""What every run needs: its policy, its plan and its journal."""

import asyncio

from temporalio import activity

from activities.burst_plans import compose_joint_plan
from activities.people import with_people
from activities.resources import Activities, Resources
from tidegate.catalog.impact.model import Assessment
from tidegate.catalog.lineage import Impact
from tidegate.change import carrying
from tidegate.change.evidence.model import EvidenceReport
from tidegate.change.model import ChangeRun, evidence_of, migration_of
from tidegate.config.settings import Timing
from tidegate.core.value import Value
from tidegate.drift.burst import BurstRun
from tidegate.kinds import AnyRun
from tidegate.runs.audit import AuditEntry
from tidegate.runs.forecast import Forecast, ForecastSummary
from tidegate.runs.plan import LineageSnapshot, Plan, PlanSummary
from tidegate.runs.planning import RepoAnalyses, compose_plan, summarize_plan, with_forecast
from tidegate.runs.repo_change import RepoAnalysis
from tidegate.runs.state import Policy, RepositoriesView, Run, RunHeader


class Checkpoint(Value):
    """A run, and the audit entries that the store may not have yet."""

    run: AnyRun
    entries: tuple[AuditEntry, ...]


class PlanView(RepositoriesView):
    """A run's plan, and the work in the repositories that it was made from."""

    plan: PlanSummary


class RunActivities(Activities):
    """What every kind of run does."""

    def __init__(self, resources: Resources, *, search_attributes: bool) -> None:
        super().__init__(resources)
        self._search_attributes = search_attributes

    @activity.defn(name="read_policy")
    async def read_policy(self) -> Policy:
        """Copy the part of the worker's configuration that a run keeps until it is retried."""
        settings = self._resources.settings
        return Policy(
            shadow=settings.shadow,
            timing=Timing(**settings.timing.model_dump()),
            repositories=tuple(repository.name for repository in settings.repositories),
            evidence=settings.evidence.policy,
            tickets=settings.jira is not None,
            follows_ticket=True,
            slack=settings.slack is not None,
            teams=settings.teams is not None,
            search_attributes=self._search_attributes,
            accept_claims=settings.approval.accept_claims,
            carries_approval=not settings.approval.each_phase,
            datahub_ui=settings.datahub.frontend_url,
            temporal_ui=settings.temporal.namespace_url,
        )

    @activity.defn(name="compose_plan")
    async def compose_plan(self, run: AnyRun) -> PlanSummary:
        """Put lineage, edits and waivers together into the plan, and store it."""
        resources = self._resources
        if isinstance(run, BurstRun):
            return await compose_joint_plan(resources, run, self.compose_plan)
        impact, assessment = await self._impact(run)
        addresses = {
            analysis.examination
            for repo in run.proposals
            for analysis in (repo.latest, repo.offered)
            if analysis
        }
        analyses = {address: await resources.get(address, RepoAnalysis) for address in addresses}
        earlier = await resources.plan_if_kept(run)
        plan = await asyncio.to_thread(compose_plan, run, impact, analyses, earlier, assessment)
        if isinstance(run, ChangeRun) and run.direct:
            direct = (await resources.analysis(run)).direct
            plan = plan.replace(boundaries=direct.boundaries if direct else ())
        if coverage := evidence_of(run).coverage:
            report = await resources.get(coverage.dossier, EvidenceReport)
            plan = plan.replace(dossier=report.model_dump(mode="json"))
        forecast = await self._forecast(run, plan, analyses)
        plan = with_forecast(plan, forecast)
        if not run.burst:  # which reads the names once for all its tables
            plan = await with_people(resources, run, plan)
        summary = summarize_plan(run.dataset, run.proposals, plan, await resources.put(plan))
        return summary.replace(forecast=forecast)

    @activity.defn(name="compare_with_forecast")
    async def compare_with_forecast(self, run: ChangeRun) -> str | None:
        """Say why an earlier phase's approval does not cover the plan, or None if it does."""
        resources, standing = self._resources, migration_of(run).standing
        assert standing, "only an approval that stands is carried"
        if resources.settings.approval.each_phase:
            return carrying.EACH_PHASE
        forecast = await resources.get_if_kept(standing.forecast.address, Forecast)
        if forecast is None:
            return carrying.FORECAST_LOST
        reports = {
            each.repository: (await resources.get(each.latest.examination, RepoAnalysis)).report
            for each in run.proposals
        }
        return carrying.why_not_carried(run, forecast, await resources.plan(run), reports)

    @activity.defn(name="drop_findings")
    async def drop_findings(self, run: PlanView) -> PlanSummary:
        plan = (await self._resources.get(run.plan.address, Plan)).replace(findings=())
        return summarize_plan(run.dataset, run.proposals, plan, await self._resources.put(plan))

    @activity.defn(name="check_services")
    async def check_may_write(self, run: RunHeader) -> None:
        """Check the mode and the allow-list, before the run has anything to tidy up."""
        self._resources.require_live(run)

    @activity.defn(name="find_lost_data")
    async def find_lost_data(self, run: AnyRun) -> list[str]:
        """List the addresses that the run refers to, and the store lacks."""
        blobs = self._resources.store.blobs
        return await asyncio.to_thread(blobs.missing, sorted(filter(None, run.addresses)))

    @activity.defn(name="save_run")
    async def save_run(self, checkpoint: Checkpoint) -> None:
        journal = self._resources.store.journal
        await asyncio.to_thread(journal.save, checkpoint.run, checkpoint.entries)

    async def _forecast(
        self, run: Run, plan: Plan, analyses: RepoAnalyses
    ) -> ForecastSummary | None:
        """An approved plan keeps the forecast that was shown, however the code moves on."""
        shown = run.plan
        is_same = shown and with_forecast(plan, shown.forecast).digest == shown.digest
        if shown and is_same and (run.approval or run.approvals):
            return shown.forecast
        if not (isinstance(run, ChangeRun) and run.phases_to_foresee):
            return None
        forecast = carrying.forecast_of(run, plan, analyses)
        return carrying.summarize_forecast(run, forecast, await self._resources.put(forecast))

    async def _impact(self, run: Run) -> tuple[Impact, Assessment | None]:
        if isinstance(run, ChangeRun):
            analysis = await self._resources.analysis(run)
            return analysis.surroundings.impact, analysis.assessment
        assert run.survey, "workflows observe before they plan"
        return (await self._resources.get(run.survey, LineageSnapshot)).impact, None
