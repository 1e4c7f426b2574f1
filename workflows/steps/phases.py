"""One phase of a change: plan it, release it once approved, and see it proved and deployed."""

from temporalio import workflow

from activities.catalog import CatalogActivities
from activities.changes import ChangeActivities
from tidegate.change import rules
from tidegate.change.model import Migration
from tidegate.change.reanalysis import with_outlook
from tidegate.runs.state import State
from workflows.context import RunContext, together
from workflows.profiles import LONG
from workflows.steps import approval_baseline, planning
from workflows.steps.evidence import EvidenceSteps
from workflows.steps.repositories import ProposalSteps


class PhaseSteps:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._evidence = EvidenceSteps(context)

    async def appraise(self) -> None:
        """Read DataHub, the code and the warehouse, and score the change."""
        context = self._context
        found = await self._context.ask(ChangeActivities.appraise_change, LONG)
        earlier, outlook = context.run.migration, found.outlook
        migration = (
            with_outlook(earlier, outlook)
            if earlier
            else Migration(
                outlook=outlook,
                phases=rules.phases_of(context.run.changes),
                schema_version=context.run.key.version,
            )
        )
        context.update(dataset=found.dataset, may_write=found.may_write, migration=migration)
        if not earlier or earlier.outlook.replace(appraisal=outlook.appraisal) != outlook:
            context.log("appraised", **outlook.model_dump(exclude={"statements"}))

    async def plan(self) -> None:
        context = self._context
        await ProposalSteps.analyse_all(context)
        if self._migration.phase == "pin" and not any(
            p.latest.broken for p in context.run.proposals
        ):
            context.run = rules.with_phase_finished(context.run)
            await ProposalSteps.analyse_all(context)
        context.log("phase_planned", phase=self._migration.phase)
        await self._watch_the_old_columns()
        await self._evidence.review()
        await planning.replan(context)

    async def advance(self) -> None:
        """Do whatever has become due since the last poll."""
        context = self._context
        await self._watch_the_old_columns()
        if self._migration.blocks or (context.run.plan and context.run.plan.lineage_findings):
            await self.appraise()
        await planning.replan_if_outdated(context)
        if rules.is_cleared(context.run) and not rules.is_released(context.run):
            await self._release()
        if rules.is_cleared(context.run) and rules.is_released(context.run):
            await self._publish()
        await self._evidence.gather()
        await planning.replan_if_outdated(context)
        if rules.awaits_deployment(context.run):
            await self._look_for_deployment()
        if rules.is_time_for_notice(context.run):
            await self._give_notice()

    async def finish(self) -> None:
        context = self._context
        await together(steps.delete_unused_branch() for steps in ProposalSteps.of(context))
        context.log("phase_finished", phase=self._migration.phase)
        context.run = rules.with_phase_finished(context.run)

    async def withdraw_notice(self) -> None:
        """A removal date that nobody is working towards would mislead."""
        removed = self._migration.phase == "contract" and any(
            proposal.is_merged for proposal in self._context.run.proposals
        )
        if self._migration.notice_ends and not removed:
            await self._context.ask(ChangeActivities.withdraw_deprecation)
            self._context.log("deprecation_withdrawn")

    async def _release(self) -> None:
        """The approval may be days old, so look again before acting on it."""
        context = self._context
        await approval_baseline.check(context, self.appraise)
        await self.appraise()
        await planning.replan(context)
        if context.run.plan and rules.is_cleared(context.run):
            await self._context.ask(CatalogActivities.tag_dataset)
            if self._migration.notice_ends:  # a sibling may have got the new columns late
                await self._context.ask(ChangeActivities.deprecate_old_columns)
            self._update(released=context.run.plan.digest)
            context.log(
                "released",
                phase=self._migration.phase,
                digest=context.run.plan.digest,
                reads=self._migration.reads,
                without_usage=self._migration.without_usage,
            )

    async def _publish(self) -> None:
        context = self._context
        if any(proposal.needs_push for proposal in context.run.proposals):
            context.check_stop()
            context.enter(State.PUBLISHING)
            await ProposalSteps.offer_all(context)
            await planning.replan_if_outdated(context)

    async def _look_for_deployment(self) -> None:
        seen = await self._context.ask(ChangeActivities.look_for_deployment)
        self._update(deployed=seen.done, schema_version=seen.schema_version)
        if seen.done:
            self._context.log("deployed", schema_version=seen.schema_version)

    async def _give_notice(self) -> None:
        context = self._context
        self._update(notice_ends=workflow.now() + context.run.policy.timing.notice)
        await self._context.ask(ChangeActivities.deprecate_old_columns)
        context.log("deprecated", until=self._migration.notice_ends)

    async def _watch_the_old_columns(self) -> None:
        migration = self._migration
        if migration.phase != "contract" or migration.released or not migration.notice_ends:
            return
        passed = workflow.now() >= migration.notice_ends
        reads = await self._context.ask(ChangeActivities.look_for_reads)
        blind = migration.without_usage or reads.verdict == "unknown"
        self._update(notice_passed=passed, reads=reads, without_usage=blind)

    @property
    def _migration(self) -> Migration:
        return rules.migration_of(self._context.run)

    def _update(self, **fields: object) -> None:
        self._context.update(migration=self._migration.replace(**fields))
