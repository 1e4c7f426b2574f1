"""Analyzes a proposed change, and follows its columns in DataHub."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from cachetools import TTLCache
from temporalio import activity

from activities.resources import Activities, Resources
from activities.runtime import is_open, opens_repositories
from tidegate.catalog.model import Dataset
from tidegate.catalog.usage import ColumnReads
from tidegate.change.analysis import (
    earlier_if_unchanged,
    keep_higher_risk,
    summarize_change_analysis,
    with_original_schema,
)
from tidegate.change.datahub import ColumnWriter
from tidegate.change.model import ChangeAnalysisSummary, ChangeRun, MigrationView, migration_of
from tidegate.change.rules import is_deployed, is_only_watching
from tidegate.change.service import AnalysisCache, analyze_change, ddl_by_phase
from tidegate.clients.datahub.snapshot import read_catalog_snapshot
from tidegate.clients.datahub.usage import column_reads
from tidegate.core.value import Value, digest_of
from tidegate.runs.limits import may_write
from tidegate.runs.state import ChangesView

# What `prepare` fetches, and the warehouse's rows, can change under the same commit.
_KEPT_FOR = timedelta(hours=6).total_seconds()
_MOST_RUNS = 50


class AnalysisResult(Value):
    """The dataset as DataHub has it now, and the analysis in brief."""

    dataset: Dataset
    may_write: bool
    outlook: ChangeAnalysisSummary


class Deployment(Value):
    """The table's latest schema version, and whether it shows the phase's work."""

    schema_version: int
    done: bool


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


class ChangeActivities(Activities):
    """What only a change run does, apart from evidence."""

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._caches = AnalysisCaches()

    @activity.defn(name="appraise_change")
    @opens_repositories
    async def analyze(self, run: ChangeRun) -> AnalysisResult:
        """Read DataHub, the code and the warehouse, and score the change."""
        resources, settings = self._resources, self._resources.settings
        dataset = await resources.catalog.resolve(run.dataset.urn)
        columns = [change.column for change in run.changes]
        seen = await read_catalog_snapshot(resources.datahub, settings.datahub, dataset, columns)
        earlier = await resources.analysis(run) if run.migration else None
        if earlier:
            seen = with_original_schema(seen, earlier.surroundings)
        known = self._caches.of(run)
        analysis = await analyze_change(
            settings, resources.http, seen, run.changes, run.probes, known
        )
        if earlier:
            analysis = earlier_if_unchanged(earlier, keep_higher_risk(earlier, analysis))
        ddl = ddl_by_phase(analysis, run.changes)
        return AnalysisResult(
            dataset=dataset,
            may_write=may_write(dataset, settings.datahub.write_allowlist),
            outlook=summarize_change_analysis(analysis, await resources.put(analysis), ddl),
        )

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
        """Take this run's deprecation off the old columns."""
        writer = ColumnWriter(self._resources.writer(run))
        for old in await self._moves(run):
            await writer.undo_deprecation(old)

    async def _moves(self, run: MigrationView) -> dict[str, str | None]:
        """Each column that is to go, and the one that takes its place."""
        new_names = await self._resources.successors(run)
        going = (change.column for change in run.changes if change.kind != "redefine")
        return {column: new_names.get(column) for column in going}
