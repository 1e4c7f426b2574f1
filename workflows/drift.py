"""A column has already changed: repair what reads it."""

from contextlib import suppress

from pydantic import ValidationError
from temporalio import workflow

from activities.catalog import CatalogActivities
from activities.runs import PlanView, RunActivities
from tidegate.catalog.model import Drift
from tidegate.drift import rules
from tidegate.drift.rules import DriftRun
from tidegate.kinds import RunRequest
from tidegate.runs import endings
from tidegate.runs.state import ChangesView, Ending, RunHeader
from workflows.base import BaseRunWorkflow, with_lifecycle
from workflows.context import RunContext
from workflows.patience import Abandoned
from workflows.steps import planning, repositories, schema, ticket, waiting
from workflows.steps.waiting import Event, wait_for_people


@workflow.defn(name="drift")
class DriftWorkflow(BaseRunWorkflow[DriftRun]):
    """Opens pull requests that repair the readers, and waits until nothing is broken."""

    @workflow.init
    def __init__(self, request: RunRequest) -> None:
        super().__init__(request)
        self._old_history = _OldHistory(self.context)

    @workflow.signal(name="reconsider")
    def reconsider(self, *sent: object) -> None:
        """Read the schema now. Flags that come with the signal count where DataHub allows them."""
        context = self.context
        self._old_history.may_be_reverted = True
        with suppress(ValidationError):
            told = (*context.run.told, *map(Drift.model_validate, sent[:1]))
            context.run = context.run.replace(told=told)
        context.wake()

    @workflow.run
    @with_lifecycle
    async def run(self, request: RunRequest) -> Ending | None:
        """Observe, plan and publish, then keep the repair current until people have finished."""
        context = self.context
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
        return None

    async def conclude(self) -> Ending:
        """Close what is still open, and say whether anything is still broken."""
        context = self.context
        if context.run.published:
            await waiting.withdraw_everything(context)
        await self._old_history.drop_findings_if_reverted()
        ending = rules.conclude(context.run)
        try:
            # Tidying up takes time, and a run that was stopped may not have polled for long.
            if ending.repaired and context.run.published and await schema.has_moved(context):
                await schema.catch_up(context)
        except Abandoned:
            return rules.unconfirmed(ending)
        return rules.conclude(context.run)

    async def _plan(self, *, stated: bool) -> Ending | None:
        """Plan, and again if the schema moves meanwhile. Returns an ending that cuts in."""
        context = self.context
        await planning.observe(context)
        if joined := await schema.join_open_run(context, stated=stated):
            return joined
        if blocked := rules.blocked_before_planning(context.run):
            # Flags that have come meanwhile may settle the doubt.
            return await self._plan(stated=stated) if context.run.told else blocked
        await repositories.analyze_all(context)
        context.run = rules.with_analysis_noted(context.run)
        await planning.replan(context)
        if context.run.shadow:
            return endings.shadow_ending(context.run)
        return await self._plan(stated=stated) if await schema.has_moved(context) else None

    async def _publish(self) -> None:
        context = self.context
        await self._old_history.stop_if_reverted()
        await self.begin_publishing()
        await repositories.offer_all(context)
        await ticket.open_ticket(context)
        await context.call(CatalogActivities.tag_dataset, RunHeader.of(context.run))
        await context.call(CatalogActivities.raise_incident, context.run)
        context.log("flagged", incident=context.run.key.incident_urn)
        if any(each.taken_over for each in context.run.proposals):
            await planning.replan(context)
        await waiting.describe_everywhere(context)

    async def _keep_repair_current(self) -> None:
        context = self.context
        if not await self._old_history.replay_poll():
            await schema.follow(context)
        if not context.run.ambiguities:
            await repositories.offer_all(context)
        await planning.replan_if_outdated(context)
        plan = context.run.plan
        # Only lineage can clear a finding of its own, and it gets a last look before the end.
        if (plan and plan.lineage_findings) or not context.run.waiting_for:
            await planning.refresh_lineage(context)
            await planning.replan_if_outdated(context)


class _OldHistory:
    """Replays what 0.1.0 did about the schema: when told to, it asked if the change was reverted.

    Such a run has no `progress` until its first poll on today's worker. From then on, and for
    every other run, these steps do nothing.
    """

    def __init__(self, context: RunContext[DriftRun]) -> None:
        self._context = context
        self._polls = 0
        self.may_be_reverted = False

    async def replay_poll(self) -> bool:
        """Replay this poll's look at the schema. False unless it is a poll that 0.1.0 made."""
        self._polls += 1
        # Temporal remembers a patch's answer, so each poll needs its own.
        if self._context.run.progress or workflow.patched(f"follow-the-schema-{self._polls}"):
            return False
        await self.stop_if_reverted()
        return True

    async def stop_if_reverted(self) -> None:
        context = self._context
        if self.may_be_reverted and not context.run.progress:
            self.may_be_reverted = False
            changes = ChangesView.of(context.run)
            if await context.call(CatalogActivities.is_change_reverted, changes):
                context.stop(rules.REVERTED)
                context.check_stop()

    async def drop_findings_if_reverted(self) -> None:
        context = self._context
        if context.run.stop == rules.REVERTED and not context.run.progress:
            plan = await context.call(RunActivities.drop_findings, PlanView.of(context.run))
            context.update(plan=plan)
