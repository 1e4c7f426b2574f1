"""A phase's obligations: keep them current, weigh what is submitted, and announce readiness."""

from temporalio.exceptions import ActivityError

from activities.evidence import EvidenceActivities, EvidenceTask, Weighed
from tidegate.change.evidence import gate
from tidegate.change.evidence.state import CommandRun, Submissions
from tidegate.change.rules import migration_of
from tidegate.runs.messages import JudgedMessage
from workflows.context import RunContext, together
from workflows.profiles import LONG, Profile
from workflows.steps.repositories import ProposalSteps
from workflows.trouble import explain

_ONCE = Profile(start_to_close=LONG.start_to_close, attempts=1)


class EvidenceSteps:
    def __init__(self, context: RunContext) -> None:
        self._context = context

    async def gather(self) -> None:
        """Do whatever has become due since the last poll."""
        context, submissions = self._context, self._docket.pending
        if submissions:  # they may be for a commit that was pushed since the poll
            await together(steps.follow() for steps in ProposalSteps.of(context))
        await self.review()
        for submission in submissions:
            await self._weigh(submission)
        await self._note_merges()
        await self.announce()
        while unlock := gate.due_command(context.run):
            await self._run_command(unlock)
            await self.announce()

    async def review(self) -> None:
        """Work out where each obligation stands, if anything that decides it has moved."""
        context, before = self._context, gate.evidence_of(self._context.run).coverage
        if not gate.is_demanded(context.run) or (
            before and before.basis == gate.basis(context.run)
        ):
            return
        coverage = await context.ask(EvidenceActivities.review_obligations)
        context.run = gate.with_evidence(context.run, coverage=coverage)
        if not before or before.dossier != coverage.dossier:
            context.log("readiness", **coverage.model_dump(exclude={"basis"}))

    async def announce(self) -> None:
        """Tell the pull requests and DataHub."""
        context, coverage = self._context, gate.evidence_of(self._context.run).coverage
        if not (coverage and context.run.published) or coverage.dossier == self._docket.announced:
            return
        await context.ask(EvidenceActivities.set_commit_statuses)
        await context.ask(EvidenceActivities.record_readiness, LONG)
        context.run = gate.with_docket(context.run, announced=coverage.dossier)

    async def _weigh(self, submission: JudgedMessage) -> None:
        context, message = self._context, submission.message
        task = EvidenceTask(run=context.run, verdict=submission)
        weighed = await context.call(EvidenceActivities.weigh_submission, task, message.principal)
        await self._take_in(weighed, submission)
        latest = [*self._docket.weighed.items(), (message.id, weighed.weighing)]
        context.run = gate.with_docket(
            context.run,
            pending=self._docket.pending[1:],
            weighed=dict(latest[-gate.MOST_PENDING :]),
        )

    async def _run_command(self, unlock: JudgedMessage) -> None:
        """The approval is spent first and the activity has one attempt, so it never runs twice."""
        context, name = self._context, unlock.message.command
        context.check_stop()
        others = tuple(each for each in gate.evidence_of(context.run).unlocked if each != unlock)
        running = CommandRun(name=name, summary="Running.")
        context.run = gate.with_evidence(context.run, unlocked=others, last_command=running)
        context.log("command_started", name=name, unlocked_by=unlock.message.principal)
        context.show()
        task = EvidenceTask(run=context.run, verdict=unlock)
        try:
            weighed = await context.attempt(EvidenceActivities.run_command, task, name, _ONCE)
        except ActivityError as error:
            ran = CommandRun(
                name=name, summary=f"{explain(error)} {gate.to_run_again(context.run, name)}"
            )
        else:
            await self._take_in(weighed, unlock)
            ran = CommandRun(name=name, summary=weighed.summary, weighing=weighed.weighing)
        context.run = gate.with_evidence(context.run, last_command=ran)
        context.log("command_ended", **ran.model_dump())

    async def _take_in(self, weighed: Weighed, source: JudgedMessage) -> None:
        context = self._context
        context.run = gate.with_docket(context.run, ledger=weighed.ledger)
        context.log("evidence_weighed", principal=source.message.principal, **weighed.model_dump())
        await self.review()

    async def _note_merges(self) -> None:
        context, before = self._context, gate.evidence_of(self._context.run)
        if before.coverage is None:
            return
        context.run = gate.with_merges_noted(context.run)
        for repository, ready in gate.evidence_of(context.run).ready_at_merge.items():
            if not ready and repository not in before.ready_at_merge:
                context.log("merged_without_readiness", repository=repository)
        await self.review()

    @property
    def _docket(self) -> Submissions:
        return migration_of(self._context.run).docket
