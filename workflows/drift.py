"""A column has already changed: repair what reads it."""

from contextlib import suppress

from pydantic import ValidationError
from temporalio import workflow

from activities.catalog import CatalogActivities
from tidegate.catalog.model import Dataset, Drift
from tidegate.drift import conclusion, rules
from tidegate.drift.burst import BurstRun, early_endings, is_reverted, last_endings
from tidegate.drift.rules import DriftRun
from tidegate.kinds import RunRequest
from tidegate.runs import endings
from tidegate.runs.state import Ending, RunHeader
from workflows.base import BaseRunWorkflow, with_lifecycle
from workflows.context import RunContext
from workflows.errors import Abandoned
from workflows.steps import burst, doubts, planning, repositories, schema, ticket, waiting
from workflows.steps.waiting import Event, wait_for_people


@workflow.defn(name="drift")
class DriftWorkflow(BaseRunWorkflow[DriftRun]):
    """Opens pull requests that repair the readers, and waits until nothing is broken."""

    @workflow.signal(name="reconsider")
    def reconsider(self, *sent: object) -> None:
        """Read the schema now. Flags that come with the signal count where DataHub allows them."""
        context = self.context
        context.compatibility.was_asked_to_reconsider = True
        with suppress(ValidationError):
            told = tuple(map(Drift.model_validate, sent[:1]))
            if not isinstance(context.run, BurstRun):
                context.run = context.run.replace(told=(*context.run.told, *told))
            elif sent[1:]:
                context.run = context.run.with_statement(Dataset.model_validate(sent[1]), *told)
        context.wake()

    @workflow.signal(name="choose")
    def choose(self, *sent: object) -> None:
        """Fill a dropped column with a value, or remove it downstream."""
        self.inbox.receive("choose", sent)

    @workflow.run
    @with_lifecycle
    async def run(self, request: RunRequest) -> Ending | None:
        """Observe, plan and publish, then keep the repair current until people have finished.

        A burst takes the same steps, for all of its tables at once.
        """
        context = self.context
        if parent := workflow.info().parent:
            context.run = context.run.replace(set_aside_by=parent.workflow_id)
        if not context.run.published:
            if ending := await self._plan(stated=request.stated_in is not None):
                return ending
            if not rules.needs_people(context.run):
                return None
            await self._publish()
        async for event in wait_for_people(context, self.inbox):
            match event:
                case Event.CATALOG_CHANGED:
                    await planning.refresh_lineage(context)
                case Event.POLLED:
                    await self._keep_repair_current()
                    # That takes time, so the schema gets a last look before the end.
                    while not context.run.waiting_for and await schema.has_moved(context):
                        await self._keep_repair_current()
                    if tables := burst.of(context):
                        await burst.flag_latecomers(tables)
                        await self._end_finished(tables)
                    await doubts.keep_people_told(context)
        return None

    async def conclude(self) -> Ending:
        """Close what is still open, and say whether anything is still broken."""
        context = self.context
        if context.run.published:
            await waiting.withdraw_everything(context)
        await context.compatibility.drop_findings_if_reverted(context)
        ending = conclusion.conclude(context.run)
        try:
            # Tidying up takes time, and a run that was stopped may not have polled for long.
            if ending.repaired and context.run.published and await schema.has_moved(context):
                await planning.observe(context)
        except Abandoned:
            return conclusion.unconfirmed(ending)
        return conclusion.conclude(context.run)

    async def write_back(self) -> bool:
        """Record the outcome, and close the tickets of earlier runs whose work this one did."""
        if tables := burst.of(self.context):
            await burst.record(tables, last_endings(tables.run))
        recorded = not tables and await super().write_back()
        await ticket.close_earlier(self.context, self.context.run.settles)
        await doubts.close_earlier_questions(self.context)
        return recorded

    async def _plan(self, *, stated: bool) -> Ending | None:
        """Plan, and again if the schema moves meanwhile. Returns an ending that cuts in."""
        context = self.context
        await planning.observe(context)
        if tables := burst.of(context):
            if none_left := await burst.part_with_others(tables, self._request.tables):
                return none_left
        elif joined := await schema.join_open_run(context, stated=stated):
            return joined
        if blocked := rules.blocked_before_planning(context.run):
            if context.run.told:  # flags that have come meanwhile may settle the doubt
                return await self._plan(stated=stated)
            await doubts.ask_before_ending(context)
            return blocked
        await repositories.analyze_all(context)
        context.run = rules.with_analysis_noted(context.run)
        await planning.replan(context)
        if context.run.shadow:
            return endings.shadow_ending(context.run)
        return await self._plan(stated=stated) if await schema.has_moved(context) else None

    async def _publish(self) -> None:
        context = self.context
        await context.compatibility.stop_if_reverted(context)
        await self.begin_publishing()
        if tables := burst.of(context):
            burst.note_published(tables)
        await repositories.offer_all(context)
        await ticket.open_ticket(context)
        if tables:
            await burst.flag(tables)
        else:
            await context.call(CatalogActivities.tag_dataset, RunHeader.of(context.run))
            await context.call(CatalogActivities.raise_incident, context.run)
            context.log("flagged", incident=context.run.key.incident_urn)
        if any(each.taken_over for each in context.run.proposals):
            await planning.replan(context)
        await waiting.describe_everywhere(context)
        await doubts.close_earlier_questions(context)

    async def _end_finished(self, context: RunContext[BurstRun]) -> None:
        """Record the tables that are repaired or reverted, while the burst waits for the rest."""
        if context.run.waiting_for and early_endings(context.run):
            # The same last looks that a run takes before its end.
            await planning.refresh_lineage(context)
            await planning.replan_if_outdated(context)
            if not await burst.has_moved(context):
                await burst.record(context, early_endings(context.run))
        if is_reverted(context.run):
            context.stop(rules.REVERTED)
            context.check_stop()

    async def _keep_repair_current(self) -> None:
        context = self.context
        if context.run.progress or context.compatibility.follows_schema.is_on():
            await schema.follow(context)
        else:
            await context.compatibility.stop_if_reverted(context)
        if not context.run.ambiguities:
            await repositories.offer_all(context)
        await planning.replan_if_outdated(context)
        plan = context.run.plan
        # Only lineage can clear a finding of its own, and it gets a last look before the end.
        if (plan and plan.lineage_findings) or not context.run.waiting_for:
            await planning.refresh_lineage(context)
            await planning.replan_if_outdated(context)
