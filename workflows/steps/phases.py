"""One phase of a change: plan it, release it once approved, and see it deployed."""

from temporalio import workflow

from activities.catalog import CatalogActivities
from activities.changes import ChangeActivities
from tidegate.change import rules
from tidegate.change.carrying import may_carry
from tidegate.change.model import (
    ChangeRun,
    Migration,
    MigrationView,
    migration_of,
)
from tidegate.change.rules import Step, is_cleared, is_due
from tidegate.runs.state import RunHeader, State
from workflows.context import RunContext
from workflows.retries import LONG
from workflows.steps import planning, repositories
from workflows.steps.carrying import carry_approval
from workflows.steps.evidence import EvidenceSteps


class PhaseSteps:
    """The steps of a change's phase. Each acts at once: the caller decides that it is due."""

    def __init__(self, context: RunContext[ChangeRun]) -> None:
        self._context = context

    async def analyze(self) -> None:
        """Read DataHub, the code and the warehouse, and score the change."""
        context = self._context
        found = await context.call(ChangeActivities.analyze, context.run, LONG)
        earlier, summary = context.run.migration, found.outlook
        context.update(dataset=found.dataset, may_write=found.may_write)
        migration = rules.migration_with(context.run, summary)
        self._set(rules.with_strategy(migration, found.choice, found.direct))
        if found.choice and not earlier:
            context.log("strategy_chosen", **found.choice.model_dump(), reason=context.run.reason)
        if not earlier or earlier.outlook.replace(appraisal=summary.appraisal) != summary:
            context.log("appraised", **summary.model_dump(exclude={"statements"}))
        if earlier and earlier.direct and found.direct and earlier.direct.kept != found.direct.kept:
            await repositories.reanalyze_all(context)

    async def plan(self) -> None:
        """Work out the phase's edits and obligations. A pin phase with no work is skipped."""
        context = self._context
        await repositories.analyze_all(context)
        has_work = any(each.latest.broken for each in context.run.proposals)
        if self._migration.phase == "pin" and not has_work:
            context.run = rules.with_phase_finished(context.run)
            await repositories.analyze_all(context)
        context.log("phase_planned", phase=self._migration.phase)
        if is_due(context.run, Step.CHECK_READS):
            await self.check_reads()
        elif "contract" in context.run.phases_to_foresee:
            reads = await context.call(ChangeActivities.check_reads, self._view)
            self._set(self._migration.replace(usage_in_doubt=reads.verdict == "unknown"))
        await EvidenceSteps(context).review()
        await planning.replan(context)
        if may_carry(context.run):
            await self._follow_catalog()
            await carry_approval(context)

    async def check_reads(self) -> None:
        """See whether the notice period has ended, and whether the old columns are still read."""
        before = self._migration
        passed = before.notice_ends is not None and workflow.now() >= before.notice_ends
        reads = await self._context.call(ChangeActivities.check_reads, self._view)
        blind = before.without_usage or reads.verdict == "unknown"
        self._set(self._migration.replace(notice_passed=passed, reads=reads, without_usage=blind))

    async def release(self) -> None:
        """Analyze again, since the approval may be days old, and release the plan if it holds."""
        context = self._context
        if not context.run.direct:  # which is released before anybody approves it
            await self._follow_catalog()
            await self.analyze()
            await planning.replan(context)
            await carry_approval(context)
        if context.run.plan and is_cleared(context.run):
            await context.call(CatalogActivities.tag_dataset, RunHeader.of(context.run))
            if self._migration.notice_ends:  # a sibling may have got the new columns late
                await context.call(ChangeActivities.deprecate_old_columns, self._view)
            self._set(self._migration.replace(released=context.run.plan.digest))
            context.log(
                "released",
                phase=self._migration.phase,
                digest=context.run.plan.digest,
                reads=self._migration.reads,
                without_usage=self._migration.without_usage,
            )

    async def publish(self) -> None:
        """Push the phase's edits, and open their pull requests."""
        context = self._context
        context.check_stop()
        context.enter(State.PUBLISHING)
        await repositories.offer_all(context)
        await planning.replan_if_outdated(context)

    async def check_deployment(self) -> None:
        """See whether DataHub shows the table as this phase leaves it."""
        if self._migration.direct:
            await self._follow_tables()
            return
        seen = await self._context.call(ChangeActivities.check_deployment, self._view)
        self._set(self._migration.replace(deployed=seen.done, schema_version=seen.schema_version))
        if seen.done:
            self._context.log("deployed", schema_version=seen.schema_version)

    async def give_notice(self) -> None:
        """Mark the old columns deprecated, which starts the notice period."""
        context = self._context
        until = workflow.now() + context.run.policy.timing.notice
        self._set(self._migration.replace(notice_ends=until))
        await context.call(ChangeActivities.deprecate_old_columns, self._view)
        context.log("deprecated", until=until)

    async def finish(self) -> None:
        """Tidy up after the phase, and move on to the next."""
        context = self._context
        await repositories.delete_unused_branches(context)
        context.log("phase_finished", phase=self._migration.phase)
        context.run = rules.with_phase_finished(context.run)

    async def withdraw_notice(self) -> None:
        """Take the deprecation back, since a date that nobody is working towards would mislead."""
        context = self._context
        merged = any(each.is_merged for each in context.run.proposals)
        if self._migration.notice_ends and not (self._migration.phase == "contract" and merged):
            await context.call(ChangeActivities.withdraw_deprecation, self._view)
            context.log("deprecation_withdrawn")

    async def _follow_catalog(self) -> None:
        if await planning.has_catalog_changed(self._context):
            await self.analyze()
            await planning.replan_on_new_baseline(self._context)

    async def _follow_tables(self) -> None:
        """See which tables DataHub shows changed by now, and carry their tags and terms over."""
        direct = await self._context.call(ChangeActivities.follow_tables, self._view, LONG)
        version = direct.tables[0].shown_in or self._migration.schema_version
        done = not direct.unshown
        self._set(self._migration.replace(direct=direct, deployed=done, schema_version=version))
        if done:
            self._context.log("deployed", schema_version=version, tables=len(direct.tables))

    @property
    def _migration(self) -> Migration:
        return migration_of(self._context.run)

    @property
    def _view(self) -> MigrationView:
        return MigrationView.of(self._context.run)

    def _set(self, migration: Migration) -> None:
        self._context.run = self._context.run.replace(migration=migration)
