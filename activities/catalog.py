"""Reading from and writing to DataHub."""

from collections.abc import Awaitable, Callable

from temporalio import activity

from activities.other_runs import is_open
from activities.records import chain_of, facts_of
from activities.resources import Resources
from tidegate.catalog.impact.model import Check
from tidegate.catalog.model import Dataset
from tidegate.clients.datahub.decisions import read_decisions
from tidegate.clients.datahub.writing.decisions import DecisionWriter
from tidegate.clients.warehouse.validation import confirm_renames
from tidegate.core.changes import Rename
from tidegate.core.prose import paragraph
from tidegate.drift.detection import columns_before
from tidegate.reports import notices
from tidegate.reports.decision import decision_of
from tidegate.reports.story import story
from tidegate.runs.allowlist import may_write
from tidegate.runs.decisions.documents import keeps
from tidegate.runs.decisions.done_mark import RunRecord
from tidegate.runs.decisions.model import Advisory, Decision
from tidegate.runs.decisions.precedents import terms_of
from tidegate.runs.plan import LineageSnapshot, Observation, Plan
from tidegate.runs.repo_change import RepoAnalysis
from tidegate.runs.state import Run, State

Advise = Callable[[Decision, Plan | None], Awaitable[Advisory | None]]
"""Words a decision's rationale. It must answer soon and never raise."""


class CatalogActivities:
    def __init__(self, resources: Resources, advise: Advise | None = None) -> None:
        self._resources = resources
        self._advise = advise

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
            survey=await self._resources.put(LineageSnapshot(impact=impact, schemas=schemas)),
            may_write=may_write(dataset, self._resources.settings.datahub.write_allowlist),
            confirmations=await self._confirmations(dataset, run),
        )

    @activity.defn
    async def walk_lineage_again(self, run: Run) -> str:
        """The address of a survey with today's lineage and the schemas as the run found them."""
        assert run.survey, "workflows observe first"
        survey = await self._resources.get(run.survey, LineageSnapshot)
        impact = await self._resources.catalog.downstream(run.dataset, _columns(run))
        return await self._resources.put(survey.replace(impact=impact))

    @activity.defn
    async def tag_dataset(self, run: Run) -> None:
        await self._resources.writer(run).hold_pending_tag()

    @activity.defn
    async def raise_incident(self, run: Run) -> None:
        await self._resources.writer(run).raise_incident(notices.incident_description(run))

    @activity.defn
    async def record_outcome(self, run: Run) -> None:
        assert run.ending, "workflows conclude before they record"
        writer = self._resources.writer(run)
        if run.published:
            await writer.release_pending_tag(is_open)
        # The incident of an earlier attempt that was blocked is no breakage for this one to report.
        if (run.published or run.ending.repaired) and not run.migration:
            await writer.settle_incident(run.ending, notices.incident_outcome(run, run.ending))
        await self.record_decision(run)

    @activity.defn
    async def record_decision(self, run: Run) -> None:
        resources, ending = self._resources, run.ending
        assert ending, "workflows conclude before they record"
        plan = await resources.plan(run) if run.plan else None
        merged = [
            (each.label, await resources.get(each.offered.examination, RepoAnalysis))
            for each in run.all_proposals
            if each.is_merged and each.offered
        ]
        terms = terms_of((await resources.appraisal(run)).surroundings) if run.migration else {}
        decision = decision_of(run, ending, plan, merged, await facts_of(resources, run), terms)
        if self._advise:
            decision = decision.replace(advisory=await self._advise(decision, plan))
        writer = DecisionWriter(resources.writer(run), decision)
        await writer.raise_block((paragraph(ending.reason), *notices.incident_description(run)))
        if ending.state == State.COMPLETED:
            await writer.resolve_blocks(
                (await read_decisions(resources.datahub, run.dataset)).found
            )
        await writer.mark_assets()
        chain = await chain_of(resources, run)
        told = story(run, ending, plan, merged, decision, chained=keeps(chain))
        # Last, because the document is the done mark.
        await writer.publish(RunRecord.of(run, ending), chain, told)

    async def _confirmations(self, dataset: Dataset, run: Run) -> dict[str, Check]:
        warehouse = self._resources.settings.warehouse
        return {
            change.column: check
            for change in run.changes
            if warehouse and isinstance(change, Rename) and change.inferred_because
            for check in await confirm_renames(warehouse, dataset, [change])
        }


def _columns(run: Run) -> list[str]:
    """New names too: lineage that was ingested since the change no longer has the old ones."""
    new_names = [change.new_name for change in run.changes if isinstance(change, Rename)]
    return list(dict.fromkeys([*(change.column for change in run.changes), *new_names]))
