"""Appraising a proposed change, and following its columns in DataHub."""

import asyncio
from datetime import UTC, datetime

from temporalio import activity

from activities.analysis_cache import AnalysisCaches
from activities.marks import opens_repositories
from activities.other_runs import is_open
from activities.resources import Resources
from tidegate.catalog.model import Dataset
from tidegate.catalog.usage import ColumnReads
from tidegate.change.datahub import ColumnWriter
from tidegate.change.model import ChangeAnalysisSummary
from tidegate.change.reanalysis import graver, outlook_of, unless_same, with_original_schema
from tidegate.change.rules import migration_of
from tidegate.change.service import analyze_change, ddl_by_phase
from tidegate.clients.datahub.snapshot import read_catalog_snapshot
from tidegate.clients.datahub.usage import column_reads
from tidegate.core.value import Value, digest_of
from tidegate.runs.allowlist import may_write
from tidegate.runs.state import Run


class Appraised(Value):
    dataset: Dataset
    may_write: bool
    outlook: ChangeAnalysisSummary


class Deployment(Value):
    schema_version: int
    done: bool


class ChangeActivities:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._groundwork = AnalysisCaches()

    @activity.defn
    @opens_repositories
    async def appraise_change(self, run: Run) -> Appraised:
        resources, settings = self._resources, self._resources.settings
        dataset = await resources.catalog.resolve(run.dataset.urn)
        columns = [change.column for change in run.changes]
        seen = await read_catalog_snapshot(resources.datahub, settings.datahub, dataset, columns)
        earlier = await resources.appraisal(run) if run.migration else None
        if earlier:
            seen = with_original_schema(seen, earlier.surroundings)
        known = self._groundwork.of(run, seen.taken_at)
        appraisal = await analyze_change(
            settings, resources.http, seen, run.changes, run.probes, known
        )
        if earlier:
            appraisal = unless_same(earlier, graver(earlier, appraisal))
        ddl = ddl_by_phase(appraisal, run.changes)
        return Appraised(
            dataset=dataset,
            may_write=may_write(dataset, settings.datahub.write_allowlist),
            outlook=outlook_of(appraisal, await resources.put(appraisal), ddl),
        )

    @activity.defn
    async def claim_columns(self, run: Run) -> str | None:
        """The open run that is already changing one of the columns, if there is one."""
        claim = self._resources.store.claims.claim
        for column in sorted(run.columns):
            subject = digest_of([run.dataset.urn, column])
            claimant = await asyncio.to_thread(claim, subject, run.id)
            if claimant != run.id and not await is_open(claimant):
                claimant = await asyncio.to_thread(claim, subject, run.id, instead_of=claimant)
            if claimant != run.id:
                return claimant
        return None

    @activity.defn
    async def look_for_deployment(self, run: Run) -> Deployment:
        versions = await self._resources.catalog.schema_versions(run.dataset, most=1)
        if not versions:
            return Deployment(schema_version=migration_of(run).schema_version, done=False)
        present = {column.name.casefold() for column in versions[-1].columns}
        moves = await self._moves(run)
        if migration_of(run).phase == "expand":
            done = all(new.casefold() in present for new in moves.values() if new)
        else:
            done = present.isdisjoint(old.casefold() for old in moves)
        return Deployment(schema_version=versions[-1].version, done=done)

    @activity.defn
    async def look_for_reads(self, run: Run) -> ColumnReads:
        resources, now = self._resources, datetime.now(UTC)
        return await column_reads(
            resources.datahub,
            run.dataset,
            list(await self._moves(run)),
            since=now - run.policy.timing.notice,
            until=now,
            ignoring=(
                resources.settings.datahub.actor,
                *resources.settings.datahub.service_accounts,
            ),
        )

    @activity.defn
    async def deprecate_old_columns(self, run: Run) -> None:
        until = migration_of(run).notice_ends
        assert until, "the date is fixed in history first"
        writer = ColumnWriter(self._resources.writer(run))
        for old, new in (await self._moves(run)).items():
            if new:
                await writer.carry_labels(old, new)
            await writer.deprecate(old, successor=new, until=until)

    @activity.defn
    async def withdraw_deprecation(self, run: Run) -> None:
        writer = ColumnWriter(self._resources.writer(run))
        for old in await self._moves(run):
            await writer.undo_deprecation(old)

    async def _moves(self, run: Run) -> dict[str, str | None]:
        """Each column that is to go, and the one that takes its place."""
        new_names = await self._resources.successors(run)
        going = (change.column for change in run.changes if change.kind != "redefine")
        return {column: new_names.get(column) for column in going}
