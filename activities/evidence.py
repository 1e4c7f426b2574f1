"""Judges evidence against a change's obligations, and tells others how far they are met."""

import asyncio

from temporalio import activity

from activities.resources import Activities
from activities.runtime import opens_repositories
from tidegate.change import rules
from tidegate.change.datahub import ReadinessWriter
from tidegate.change.evidence.model import EvidenceReport, EvidenceSummary, SubmissionSummary
from tidegate.change.model import EvidenceView
from tidegate.change.service import EvidenceService
from tidegate.core.errors import SetupError
from tidegate.core.value import Value
from tidegate.reports.evidence import status_line
from tidegate.runs.forge import CommitStatus
from tidegate.runs.messages import JudgedMessage

STATUS_CONTEXT = "tidegate/readiness"


class EvidenceTask(Value):
    """A run, and the accepted message that brings evidence or unlocks a test command."""

    run: EvidenceView
    verdict: JudgedMessage


class EvidenceActivities(Activities):
    """Keeps a change's obligations current, in the store, on the forge and in DataHub."""

    @activity.defn(name="review_obligations")
    async def review_obligations(self, run: EvidenceView) -> EvidenceSummary:
        """Work out what the phase must prove, and where each obligation stands."""
        return await asyncio.to_thread(self._service(run).review_obligations)

    @activity.defn(name="weigh_submission")
    async def judge_submission(self, task: EvidenceTask) -> SubmissionSummary:
        """Judge the test reports that somebody submitted."""
        service = self._service(task.run)
        return await asyncio.to_thread(service.judge_submission, task.verdict.message)

    @activity.defn(name="run_command")
    @opens_repositories
    async def run_test_command(self, task: EvidenceTask) -> SubmissionSummary:
        """Run the configured command that an approval named, and judge its reports."""
        resources, approval = self._resources, task.verdict.message
        resources.require_live(task.run)
        if objection := resources.settings.evidence.objection_to(approval.command):
            raise SetupError(objection, "Approve again once the worker has it.")
        command = resources.settings.evidence.commands[approval.command]
        service = self._service(task.run)
        return await service.run_command(command, approval.principal, resources.analyzer)

    @activity.defn(name="set_commit_statuses")
    async def set_commit_statuses(self, run: EvidenceView) -> None:
        """Show the readiness as a status on each open pull request."""
        self._resources.require_live(run)
        now = rules.evidence_summary_of(run).readiness
        status = CommitStatus(
            context=STATUS_CONTEXT,
            state="success" if now.ready else "failure" if now.failed else "pending",
            description=status_line(now),
            url=run.ticket.url if run.ticket else run.temporal_url,
        )
        for each in run.proposals:
            if each.is_open and each.last_commit:
                await self._resources.forge(each.repository).ensure_status(each.last_commit, status)

    @activity.defn(name="record_readiness")
    async def record_readiness(self, run: EvidenceView) -> None:
        """Write each obligation to DataHub as an assertion, and the readiness as properties."""
        resources, now = self._resources, rules.evidence_summary_of(run)
        earlier = run.submissions.announced
        await ReadinessWriter(resources.writer(run), resources.store.ledger, run).record(
            now.readiness,
            (await resources.get(now.dossier, EvidenceReport)).standings,
            before=(await resources.get(earlier, EvidenceReport)).standings if earlier else (),
        )

    def _service(self, run: EvidenceView) -> EvidenceService:
        return EvidenceService(self._resources.store.blobs, run)
