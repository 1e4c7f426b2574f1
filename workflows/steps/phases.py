"""One phase of a change: plan it, release it once approved, gather evidence, see it deployed."""

from temporalio import workflow
from temporalio.exceptions import ActivityError

from activities.catalog import CatalogActivities
from activities.changes import ChangeActivities, EvidenceTask
from tidegate.change import rules
from tidegate.change.evidence.model import CommandRun, PhaseEvidence, Submissions, SubmissionSummary
from tidegate.change.model import (
    MOST_PENDING,
    ChangeRun,
    EvidenceView,
    Migration,
    MigrationView,
    migration_of,
)
from tidegate.change.rules import Step, is_cleared, is_due
from tidegate.runs.messages import JudgedMessage
from tidegate.runs.state import RunHeader, State
from workflows.context import RunContext
from workflows.retries import LONG, Profile, explain
from workflows.steps import planning, repositories

_ONCE = Profile(start_to_close=LONG.start_to_close, attempts=1)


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
        self._set(rules.migration_with(context.run, summary))
        if not earlier or earlier.outlook.replace(appraisal=summary.appraisal) != summary:
            context.log("appraised", **summary.model_dump(exclude={"statements"}))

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
        await EvidenceSteps(context).review()
        await planning.replan(context)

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
        if await planning.has_catalog_changed(context):
            await self.analyze()
            await planning.replan_on_new_baseline(context)
        await self.analyze()
        await planning.replan(context)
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

    @property
    def _migration(self) -> Migration:
        return migration_of(self._context.run)

    @property
    def _view(self) -> MigrationView:
        return MigrationView.of(self._context.run)

    def _set(self, migration: Migration) -> None:
        self._context.run = self._context.run.replace(migration=migration)


class EvidenceSteps:
    """The steps by which a change's phase becomes ready."""

    def __init__(self, context: RunContext[ChangeRun]) -> None:
        self._context = context

    async def catch_up(self) -> None:
        """Judge the new submissions, run the commands that approvals unlocked, and announce."""
        context, pending = self._context, self._submissions.pending
        if pending:  # they may be for a commit that was pushed since the poll
            await repositories.follow_all(context)
        await self.review()
        for submission in pending:
            await self._judge(submission)
        await self._note_merges()
        await self.announce()
        while approval := rules.due_command(context.run):
            await self._run_command(approval)
            await self.announce()

    async def review(self) -> None:
        """Work out where each obligation stands, if anything that decides it has moved."""
        context, before = self._context, self._evidence.coverage
        if not context.run.demands_evidence or (
            before and before.basis == rules.evidence_basis(context.run)
        ):
            return
        coverage = await context.call(ChangeActivities.review_obligations, self._view)
        context.run = context.run.with_evidence(self._evidence.replace(coverage=coverage))
        if not before or before.dossier != coverage.dossier:
            context.log("readiness", **coverage.model_dump(exclude={"basis"}))

    async def announce(self) -> None:
        """Tell the pull requests and DataHub of the readiness, if it has changed."""
        context, coverage = self._context, self._evidence.coverage
        if coverage and context.run.published and coverage.dossier != self._submissions.announced:
            await context.call(ChangeActivities.set_commit_statuses, self._view)
            await context.call(ChangeActivities.record_readiness, self._view, LONG)
            announced = self._submissions.replace(announced=coverage.dossier)
            context.run = context.run.with_submissions(announced)

    async def _judge(self, submission: JudgedMessage) -> None:
        context, message = self._context, submission.message
        task = EvidenceTask(run=self._view, verdict=submission)
        result = await context.call(
            ChangeActivities.judge_submission, task, about=message.principal
        )
        await self._take_in(result, submission)
        before = self._submissions
        latest = [*before.weighed.items(), (message.id, result.weighing)][-MOST_PENDING:]
        after = before.replace(pending=before.pending[1:], weighed=dict(latest))
        context.run = context.run.with_submissions(after)

    async def _run_command(self, approval: JudgedMessage) -> None:
        """The approval is spent first and the activity has one attempt, so it never runs twice."""
        context, name = self._context, approval.message.command
        context.check_stop()
        others = tuple(each for each in self._evidence.unlocked if each != approval)
        running = CommandRun(name=name, summary="Running.")
        spent = self._evidence.replace(unlocked=others, last_command=running)
        context.run = context.run.with_evidence(spent)
        context.log("command_started", name=name, unlocked_by=approval.message.principal)
        context.show()
        task = EvidenceTask(run=self._view, verdict=approval)
        try:
            result = await context.attempt(ChangeActivities.run_test_command, task, _ONCE, name)
        except ActivityError as error:
            summary = f"{explain(error)} {rules.to_run_again(context.run, name)}"
            ran = CommandRun(name=name, summary=summary)
        else:
            await self._take_in(result, approval)
            ran = CommandRun(name=name, summary=result.summary, weighing=result.weighing)
        context.run = context.run.with_evidence(self._evidence.replace(last_command=ran))
        context.log("command_ended", **ran.model_dump())

    async def _take_in(self, result: SubmissionSummary, source: JudgedMessage) -> None:
        context = self._context
        context.run = context.run.with_submissions(self._submissions.replace(ledger=result.ledger))
        context.log("evidence_weighed", principal=source.message.principal, **result.model_dump())
        await self.review()

    async def _note_merges(self) -> None:
        context, before = self._context, self._evidence
        if before.coverage is None:
            return
        context.run = rules.with_merges_noted(context.run)
        for repository, ready in self._evidence.ready_at_merge.items():
            if not ready and repository not in before.ready_at_merge:
                context.log("merged_without_readiness", repository=repository)
        await self.review()

    @property
    def _evidence(self) -> PhaseEvidence:
        return self._context.run.evidence

    @property
    def _submissions(self) -> Submissions:
        return self._context.run.submissions

    @property
    def _view(self) -> EvidenceView:
        return EvidenceView.of(self._context.run)
