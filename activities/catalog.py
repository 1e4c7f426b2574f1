"""Reading from and writing to DataHub."""

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from activities.resources import Resources
from tidegate.effects.writer import CatalogWriter
from tidegate.model.changes import Rename
from tidegate.model.plans import Observation, Survey
from tidegate.model.proposals import Examination
from tidegate.model.records import RunRecord
from tidegate.model.runs import Run
from tidegate.reports import notices
from tidegate.reports.story import story
from tidegate.runs.allowlist import may_write
from tidegate.runs.versions import columns_before


class CatalogActivities:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    @activity.defn
    async def observe_dataset(self, run: Run) -> Observation:
        catalog = self._resources.catalog
        dataset = await catalog.resolve(run.dataset.urn)
        impact = await catalog.downstream(dataset, _columns(run))
        schemas = dict(await catalog.schemas_near(dataset, impact))
        versions = await catalog.schema_versions(dataset)
        if columns := columns_before(versions, run.key.version, run.changes):
            schemas[dataset.table] = {column.name: column.type for column in columns}
        return Observation(
            dataset=dataset,
            survey=await self._resources.put(Survey(impact=impact, schemas=schemas)),
            may_write=may_write(dataset, self._resources.settings.datahub.write_allowlist),
        )

    @activity.defn
    async def walk_lineage_again(self, run: Run) -> str:
        """The address of a survey with today's lineage and the schemas as the run found them."""
        assert run.survey, "workflows observe first"
        survey = await self._resources.get(run.survey, Survey)
        impact = await self._resources.catalog.downstream(run.dataset, _columns(run))
        return await self._resources.put(survey.replace(impact=impact))

    @activity.defn
    async def flag_dataset(self, run: Run) -> None:
        writer = self._writer(run)
        await writer.hold_pending_tag()
        await writer.raise_incident(notices.incident_description(run))

    @activity.defn
    async def record_outcome(self, run: Run) -> None:
        assert run.ending, "workflows conclude before they record"
        resources, writer = self._resources, self._writer(run)
        if run.published:
            await writer.release_pending_tag(_is_open)
        if run.published or run.ending.repaired:
            await writer.settle_incident(run.ending, notices.incident_outcome(run, run.ending))
        merged = {
            each.repository: await resources.get(each.offered.examination, Examination)
            for each in run.proposals
            if each.is_merged and each.offered
        }
        told = story(run, run.ending, await resources.plan(run) if run.plan else None, merged)
        # Last, because the document is the done mark.
        await writer.publish_document(RunRecord.of(run, run.ending), told)

    def _writer(self, run: Run) -> CatalogWriter:
        resources = self._resources
        resources.require_live(run)
        return CatalogWriter(resources.datahub, resources.store, resources.settings.datahub, run)


def _columns(run: Run) -> list[str]:
    """New names too: lineage that was ingested since the change no longer has the old ones."""
    new_names = [change.new_name for change in run.changes if isinstance(change, Rename)]
    return list(dict.fromkeys([*(change.column for change in run.changes), *new_names]))


async def _is_open(run_id: str) -> bool:
    """A terminated run never lets go of its hold, so ask Temporal."""
    try:
        description = await activity.client().get_workflow_handle(run_id).describe()
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return False
        raise
    return description.status == WorkflowExecutionStatus.RUNNING
