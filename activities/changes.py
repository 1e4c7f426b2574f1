"""Analyzes a proposed change, follows its columns in DataHub, and judges its evidence."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from cachetools import TTLCache
from temporalio import activity

from activities.resources import Activities, Resources
from activities.runtime import is_open, opens_repositories
from tidegate.catalog.model import Dataset, may_write
from tidegate.catalog.snapshot import CatalogSnapshot
from tidegate.catalog.usage import ColumnReads
from tidegate.change import rules
from tidegate.change.analysis import (
    ChangeAnalysis,
    at_schema_version,
    earlier_if_unchanged,
    keep_higher_risk,
    keep_tables,
    summarize_change_analysis,
    with_original_schema,
)
from tidegate.change.datahub import ColumnWriter, ReadinessWriter
from tidegate.change.direct.datahub import follow_table
from tidegate.change.direct.model import DirectSummary, Intent, StrategyChoice
from tidegate.change.direct.rules import late_readers, summarize_direct_plan
from tidegate.change.evidence.model import EvidenceReport, EvidenceSummary, SubmissionSummary
from tidegate.change.model import (
    ChangeAnalysisSummary,
    ChangeRun,
    EvidenceView,
    MigrationView,
    migration_of,
)
from tidegate.change.rules import is_deployed, is_only_watching, is_past_analysis
from tidegate.change.service import AnalysisCache, EvidenceService, analyze_change, ddl_by_phase
from tidegate.clients.datahub.column_reads import column_reads
from tidegate.clients.datahub.snapshot import read_catalog_snapshot
from tidegate.core.errors import BadInput, SetupError
from tidegate.core.value import Value, digest_of
from tidegate.reports.evidence import status_line
from tidegate.runs.forge import CommitStatus
from tidegate.runs.messages import JudgedMessage
from tidegate.runs.state import ChangesView

# What `prepare` fetches, and the warehouse's rows, can change under the same commit.
_KEPT_FOR = timedelta(hours=6).total_seconds()
_MOST_RUNS = 50
STATUS_CONTEXT = "tidegate/readiness"


class AnalysisResult(Value):
    """The dataset as DataHub has it now, and the analysis in brief."""

    dataset: Dataset
    may_write: bool
    outlook: ChangeAnalysisSummary
    choice: StrategyChoice | None = None
    direct: DirectSummary | None = None


class Deployment(Value):
    """The table's latest schema version, and whether it shows the phase's work."""

    schema_version: int
    done: bool


class EvidenceTask(Value):
    """A run, and the accepted message that brings evidence or unlocks a test command."""

    run: EvidenceView
    verdict: JudgedMessage


class AnalysisCaches:
    """Spares a change that is analyzed at every poll from reading all its code and data each time.

    They are in one worker's memory, so no other version or configuration can have made them.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._by_run = TTLCache[tuple[str, datetime], AnalysisCache](_MOST_RUNS, _KEPT_FOR, clock)

    def of(self, run: ChangeRun) -> AnalysisCache:
        """The run's cache. A run that is about to act on the analysis gets an empty one."""
        key = (run.id, run.started_at)
        if is_only_watching(run):
            return self._by_run.setdefault(key, AnalysisCache())
        self._by_run.pop(key, None)
        return AnalysisCache()


def _intent_of(run: ChangeRun) -> Intent:
    """What was asked for, with the strategy that the first analysis has settled."""
    if run.migration is None:
        return run.intent
    return run.intent.replace(strategy="direct" if run.direct else "staged")


class ChangeActivities(Activities):
    """What only a change run does."""

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._caches = AnalysisCaches()

    @activity.defn(name="appraise_change")
    @opens_repositories
    async def analyze(self, run: ChangeRun) -> AnalysisResult:
        """Read DataHub, the code and the warehouse, and score the change."""
        resources, settings = self._resources, self._resources.settings
        address = run.migration.outlook.appraisal if run.migration else None
        earlier = await resources.get_if_kept(address, ChangeAnalysis)
        if earlier and is_past_analysis(run):  # and no block can hold it back any more
            outlook = migration_of(run).outlook.replace(blocks=(), causes=())
            direct = run.direct
            if direct and direct.late_readers is None:
                direct = direct.replace(late_readers=await self._late_readers(run, earlier))
            return AnalysisResult(
                dataset=run.dataset, may_write=run.may_write, outlook=outlook, direct=direct
            )
        dataset = await resources.catalog.resolve(run.dataset.urn, as_key=True)
        seen = await self._snapshot(run, dataset)
        if earlier:
            seen = with_original_schema(seen, earlier.surroundings)
        elif address:
            versions = await resources.catalog.schema_versions(dataset)
            seen = at_schema_version(seen, versions, run.key.version)
        known = self._caches.of(run)
        analysis = await analyze_change(
            settings,
            resources.http,
            seen,
            run.changes,
            run.probes,
            known,
            intent=_intent_of(run),
            datahub=resources.datahub,
        )
        if earlier:
            analysis = keep_tables(earlier, analysis.replace(choice=earlier.choice))
            analysis = earlier_if_unchanged(earlier, keep_higher_risk(earlier, analysis))
        ddl = ddl_by_phase(analysis, run.changes)
        return AnalysisResult(
            dataset=dataset,
            may_write=may_write(dataset, settings.datahub.write_allowlist),
            outlook=summarize_change_analysis(analysis, await resources.put(analysis), ddl),
            choice=analysis.choice,
            direct=analysis.direct and summarize_direct_plan(analysis.direct),
        )

    async def _late_readers(self, run: ChangeRun, earlier: ChangeAnalysis) -> tuple[str, ...]:
        """Plan the commit before the merge again, with today's catalog and other repositories."""
        resources, planned = self._resources, earlier.direct
        if not (planned and planned.repository):
            return ()
        try:
            dataset = await resources.catalog.resolve(run.dataset.urn, as_key=True)
        except SetupError:
            raise
        except BadInput:  # it has moved already, and DataHub has dropped its lineage
            return ()
        now = await analyze_change(
            resources.settings.model_copy(update={"warehouse": None}),
            resources.http,
            with_original_schema(await self._snapshot(run, dataset), earlier.surroundings),
            run.changes,
            run.probes,
            intent=_intent_of(run),
            datahub=resources.datahub,
            commits={planned.repository: planned.commit},
        )
        return late_readers(planned, now.direct or planned)

    async def _snapshot(self, run: ChangeRun, dataset: Dataset) -> CatalogSnapshot:
        client, settings = self._resources.datahub, self._resources.settings.datahub
        columns = [change.column for change in run.changes]
        return await read_catalog_snapshot(client, settings, dataset, columns)

    @activity.defn(name="claim_columns")
    async def claim_columns(self, run: ChangesView) -> str | None:
        """Claim the changed columns. Returns the id of an open run that has one of them already."""
        claim = self._resources.store.claims.claim
        for column in sorted(run.columns):
            subject = digest_of([run.dataset.urn, column])
            claimant = await asyncio.to_thread(claim, subject, run.id)
            if claimant != run.id and not await is_open(claimant):
                claimant = await asyncio.to_thread(claim, subject, run.id, instead_of=claimant)
            if claimant != run.id:
                return claimant
        return None

    @activity.defn(name="look_for_deployment")
    async def check_deployment(self, run: MigrationView) -> Deployment:
        """Ask DataHub whether the table has been altered as this phase intends."""
        versions = await self._resources.catalog.schema_versions(run.dataset, most=1)
        if not versions:
            return Deployment(schema_version=migration_of(run).schema_version, done=False)
        done = is_deployed(migration_of(run).phase, await self._moves(run), versions[-1])
        return Deployment(schema_version=versions[-1].version, done=done)

    @activity.defn(name="follow_tables")
    async def follow_tables(self, run: MigrationView) -> DirectSummary:
        """Find the tables that DataHub now shows changed, and carry their tags and terms over."""
        direct, plan = migration_of(run).direct, (await self._resources.analysis(run)).direct
        assert direct, "only a direct run follows several tables"
        assert plan, "its summary is made from it"
        writer = self._resources.writer(run)
        tables = [
            each if each.shown_in is not None else await follow_table(writer, table, each)
            for table, each in zip(plan.tables, direct.tables, strict=True)
        ]
        return direct.replace(tables=tuple(tables))

    @activity.defn(name="look_for_reads")
    async def check_reads(self, run: MigrationView) -> ColumnReads:
        """Ask DataHub whether anybody has read the old columns within the notice period."""
        settings, now = self._resources.settings.datahub, datetime.now(UTC)
        return await column_reads(
            self._resources.datahub,
            run.dataset,
            list(await self._moves(run)),
            since=now - run.policy.timing.notice,
            until=now,
            ignoring=(settings.actor, *settings.service_accounts),
        )

    @activity.defn(name="deprecate_old_columns")
    async def deprecate_old_columns(self, run: MigrationView) -> None:
        """Give the new columns the old ones' tags and terms, and mark the old ones deprecated."""
        until = migration_of(run).notice_ends
        assert until, "the date is fixed in history first"
        writer = ColumnWriter(self._resources.writer(run))
        for old, new in (await self._moves(run)).items():
            if new:
                await writer.carry_labels(old, new)
            await writer.deprecate(old, successor=new, until=until)

    @activity.defn(name="withdraw_deprecation")
    async def withdraw_deprecation(self, run: MigrationView) -> None:
        writer = ColumnWriter(self._resources.writer(run))
        for old in await self._moves(run):
            await writer.undo_deprecation(old)

    @activity.defn(name="review_obligations")
    async def review_obligations(self, run: EvidenceView) -> EvidenceSummary:
        """Work out what the phase must prove, and where each obligation stands."""
        return await asyncio.to_thread(self._evidence(run).review_obligations)

    @activity.defn(name="weigh_submission")
    async def judge_submission(self, task: EvidenceTask) -> SubmissionSummary:
        service = self._evidence(task.run)
        is_attestation = task.verdict.action == "attest"
        judge = service.judge_attestation if is_attestation else service.judge_submission
        return await asyncio.to_thread(judge, task.verdict.message)

    @activity.defn(name="run_command")
    @opens_repositories
    async def run_test_command(self, task: EvidenceTask) -> SubmissionSummary:
        """Run the configured command that an approval named, and judge its reports."""
        resources, approval = self._resources, task.verdict.message
        resources.require_live(task.run)
        if objection := resources.settings.evidence.objection_to(approval.command):
            raise SetupError(objection, "Approve again once the worker has it.")
        command = resources.settings.evidence.commands[approval.command]
        service = self._evidence(task.run)
        return await service.run_command(command, approval.principal, resources.analyzer)

    @activity.defn(name="set_commit_statuses")
    async def set_commit_statuses(self, run: EvidenceView) -> None:
        """Show the readiness as a status on each open pull request."""
        self._resources.require_live(run)
        now = rules.evidence_summary_of(run).readiness
        status = CommitStatus(
            context=STATUS_CONTEXT,
            state="success" if now.ready else "failure" if now.failed else "pending",
            description=status_line(now),
            url=run.ticket.url if run.ticket else run.temporal_url,
        )
        for each in run.proposals:
            if each.is_open and each.last_commit:
                await self._resources.forge(each.repository).ensure_status(each.last_commit, status)

    @activity.defn(name="record_readiness")
    async def record_readiness(self, run: EvidenceView) -> None:
        """Write each obligation to DataHub as an assertion, and the readiness as properties."""
        resources, now = self._resources, rules.evidence_summary_of(run)
        earlier = run.submissions.announced
        await ReadinessWriter(resources.writer(run), run).record(
            now.readiness,
            (await resources.get(now.dossier, EvidenceReport)).standings,
            before=(await resources.get(earlier, EvidenceReport)).standings if earlier else (),
        )

    async def _moves(self, run: MigrationView) -> dict[str, str | None]:
        """Each column that is to go, and the one that takes its place."""
        new_names = await self._resources.successors(run)
        going = (change.column for change in run.changes if change.kind != "redefine")
        return {column: new_names.get(column) for column in going}

    def _evidence(self, run: EvidenceView) -> EvidenceService:
        return EvidenceService(self._resources.store.blobs, run)
