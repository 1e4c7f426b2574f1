"""A phase's obligations: keep them current, judge what is submitted, and announce readiness."""

from collections.abc import Collection

from temporalio.exceptions import ActivityError

from activities.changes import ChangeActivities, EvidenceTask
from tidegate.change import rules
from tidegate.change.evidence.model import CommandRun, PhaseEvidence, Submissions, SubmissionSummary
from tidegate.change.model import MOST_PENDING, ChangeRun, EvidenceView
from tidegate.runs.faults import FOLLOW
from tidegate.runs.messages import JudgedMessage
from workflows.context import RunContext
from workflows.retries import LONG, Profile, explain
from workflows.steps import repositories

_ONCE = Profile(start_to_close=LONG.start_to_close, attempts=1, grace=LONG.grace)
_PULL_REQUESTS, _SHOW_READINESS = "the pull requests", "show the readiness"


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
        if not (coverage and context.run.published):
            context.parts.clear_faults(_PULL_REQUESTS, _SHOW_READINESS)
            return
        is_news = coverage.dossier != self._submissions.announced
        if is_news or context.run.fault_in(_PULL_REQUESTS, _SHOW_READINESS):
            await context.parts.run(_PULL_REQUESTS, _SHOW_READINESS, self._set_statuses)
        if is_news:
            await context.call(ChangeActivities.record_readiness, self._view, LONG)
            announced = self._submissions.replace(announced=coverage.dossier)
            context.run = context.run.with_submissions(announced)

    def forget(self, lost: Collection[str]) -> None:
        """Let go of the evidence that the store has lost, and have the obligations reviewed."""
        run, kept = self._context.run, self._submissions
        ledger = None if kept.ledger in lost else kept.ledger
        announced = None if kept.announced in lost else kept.announced
        run = run.with_submissions(kept.replace(ledger=ledger, announced=announced))
        if coverage := run.evidence.coverage:
            run = run.with_evidence(run.evidence.replace(coverage=coverage.replace(basis="")))
        self._context.run = run

    async def _set_statuses(self) -> None:
        """A repository that cannot be read gets its status once the readiness next changes."""
        run = self._context.run
        usable = tuple(e for e in run.proposals if not run.fault_in(e.repository, FOLLOW))
        view = self._view.replace(proposals=usable)
        await self._context.call(ChangeActivities.set_commit_statuses, view)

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
