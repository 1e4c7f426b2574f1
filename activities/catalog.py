"""Reads a dataset and its lineage from DataHub, and flags the dataset there."""

from temporalio import activity

from activities.resources import Activities
from tidegate.catalog.impact.model import ValidationCheck
from tidegate.catalog.model import Dataset, may_write
from tidegate.clients.warehouse.validation import confirm_renames
from tidegate.core.changes import Rename
from tidegate.drift.detection import columns_before, is_reverted
from tidegate.drift.rules import DriftRun
from tidegate.reports import notices
from tidegate.runs.plan import LineageSnapshot, Observation
from tidegate.runs.state import ChangesView, RunHeader


class LineageView(ChangesView):
    """A run's changes, and the address of the lineage that it last read."""

    survey: str


class CatalogActivities(Activities):
    """Reads from DataHub, and writes what shows there that a run is under way."""

    @activity.defn(name="observe_dataset")
    async def observe_dataset(self, run: ChangesView) -> Observation:
        """Read the dataset, all that is downstream, and the schemas from before the change."""
        catalog = self._resources.catalog
        dataset = await catalog.resolve(run.dataset.urn)
        impact = await catalog.downstream(dataset, _columns(run))
        schemas = dict(await catalog.schemas_near(dataset, impact))
        versions = await catalog.schema_versions(dataset)
        if columns := columns_before(versions, run.key.version, run.changes):
            schemas[dataset.table] = {column.name: column.type for column in columns}
        return Observation(
            dataset=dataset,
            survey=await self._resources.put(LineageSnapshot(impact=impact, schemas=schemas)),
            may_write=may_write(dataset, self._resources.settings.datahub.write_allowlist),
            confirmations=await self._confirmations(dataset, run),
        )

    @activity.defn(name="walk_lineage_again")
    async def refresh_lineage(self, run: LineageView) -> str:
        """Store today's lineage with the schemas as the run found them, and give the address."""
        snapshot = await self._resources.get(run.survey, LineageSnapshot)
        impact = await self._resources.catalog.downstream(run.dataset, _columns(run))
        return await self._resources.put(snapshot.replace(impact=impact))

    @activity.defn(name="is_cause_reverted")
    async def is_change_reverted(self, run: ChangesView) -> bool:
        """Whether DataHub shows the changed columns as they were before."""
        return is_reverted(run, await self._resources.catalog.schema_versions(run.dataset))

    @activity.defn(name="tag_dataset")
    async def tag_dataset(self, run: RunHeader) -> None:
        """Put the pending tag on the dataset, and hold it there for this run."""
        await self._resources.writer(run).hold_pending_tag()

    @activity.defn(name="raise_incident")
    async def raise_incident(self, run: DriftRun) -> None:
        description = notices.incident_description(run)
        await self._resources.writer(run).raise_incident(run.title, description)

    async def _confirmations(
        self, dataset: Dataset, run: ChangesView
    ) -> dict[str, ValidationCheck]:
        warehouse = self._resources.settings.warehouse
        return {
            change.column: check
            for change in run.changes
            if warehouse and isinstance(change, Rename) and change.inferred_because
            for check in await confirm_renames(warehouse, dataset, [change])
        }


def _columns(run: ChangesView) -> list[str]:
    """New names too: lineage that was ingested since the change no longer has the old ones."""
    new_names = [change.new_name for change in run.changes if isinstance(change, Rename)]
    return list(dict.fromkeys([*(change.column for change in run.changes), *new_names]))
