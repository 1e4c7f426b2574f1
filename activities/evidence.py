"""Weighing evidence against a change's obligations, and telling others how far they are met."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from pydantic import ValidationError
from temporalio import activity

from activities.marks import opens_repositories
from activities.repositories import examiner_for
from activities.resources import Resources
from tidegate.change.datahub import ReadinessWriter
from tidegate.change.evidence import gate
from tidegate.change.evidence.cases import variables
from tidegate.change.evidence.judging import judge
from tidegate.change.evidence.model import (
    Bindings,
    EvidenceRequirements,
    Readiness,
    ReportSummary,
    ResultHistory,
)
from tidegate.change.evidence.obligations import obligations_of, readiness, schema_hash, standings
from tidegate.change.evidence.reading import read_reports
from tidegate.change.evidence.state import (
    EvidenceReport,
    EvidenceSummary,
    Submission,
    SubmissionResult,
)
from tidegate.change.rules import migration_of
from tidegate.change.service import run_for_reports
from tidegate.core.errors import BadInput, SetupError
from tidegate.core.value import Value
from tidegate.core.wording import clipped, listed
from tidegate.reports.evidence import status_line
from tidegate.reports.readiness import passing_tests
from tidegate.runs.forge import CommitStatus
from tidegate.runs.messages import JudgedMessage
from tidegate.runs.state import Run

STATUS_CONTEXT = "tidegate/readiness"
_OUR_ENVIRONMENT = "tidegate"
_ARTIFACTS_LOGGED = 20


class EvidenceTask(Value):
    run: Run
    verdict: JudgedMessage
    """On the submission, or on the approval that unlocked the command."""


class Weighed(Value):
    """A weighing in brief."""

    weighing: str
    ledger: str
    artifacts: tuple[str, ...]
    """The digests of the first few."""
    summary: str


class EvidenceActivities:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    @activity.defn
    async def review_obligations(self, run: Run) -> EvidenceSummary:
        appraisal, heads = await self._resources.appraisal(run), gate.revisions(run)
        obligations = obligations_of(appraisal.assessment, appraisal.surroundings, run.changes)
        demand = EvidenceRequirements(
            obligations=obligations,
            schema_hash=schema_hash(appraisal.surroundings.columns),
            revisions={e.id: head for e in obligations if (head := gate.revision_for(e, heads))},
            environments=tuple(filter(None, [run.policy.evidence.environment])),
        )
        found = standings(await self._ledger(run), demand)
        return EvidenceSummary(
            dossier=await self._resources.put(
                EvidenceReport(demand=demand, heads=heads, standings=found)
            ),
            basis=gate.basis(run),
            readiness=readiness(found),
            schema_hash=demand.schema_hash,
            revisions=heads,
            met_by=passing_tests(found),
        )

    @activity.defn
    async def weigh_submission(self, task: EvidenceTask) -> Weighed:
        run, ledger = task.run, await self._ledger(task.run)
        if gate.evidence_of(run).coverage is None:
            return await self._keep(run, ledger, refusal=gate.none_demanded(run))
        try:
            sent = await self._resources.get(task.verdict.message.submission, Submission)
        except (SetupError, ValidationError):
            lost = "The worker's store lacks the reports. Point store.url at it, and send again."
            return await self._keep(run, ledger, refusal=lost)
        demand = (await self._dossier(run)).demand
        ledger, receipts = await asyncio.to_thread(_judge_all, ledger, demand, sent, task)
        return await self._keep(run, ledger, receipts)

    @activity.defn
    @opens_repositories
    async def run_command(self, task: EvidenceTask) -> Weighed:
        run, name, policy = (
            task.run,
            task.verdict.message.command,
            self._resources.settings.evidence,
        )
        self._resources.require_live(run)
        if objection := policy.objection_to(name):
            raise SetupError(objection, "Approve again once the worker has it.")
        command, dossier = policy.commands[name], await self._dossier(run)
        ledger, receipts, said, output = await self._ledger(run), [], [], ""
        demand = dossier.demand.replace(
            ci_run=f"{run.id}#{run.chain.length}",
            environments=dossier.demand.environments or (_OUR_ENVIRONMENT,),
        )
        for repository, commit in gate.places_to_run(dossier, command.repository).items():
            examiner = examiner_for(self._resources, repository)
            result, files = await asyncio.to_thread(
                run_for_reports, examiner, commit, command, variables(demand, commit)
            )
            said.append(result.summary if files else f"{result.summary} It wrote no report.")
            output += result.output
            try:
                reports = await asyncio.to_thread(read_reports, files) if files else ()
            except BadInput as unreadable:
                said.append(str(unreadable))
                continue
            sent = Submission(reports=reports, claims=_known_first_hand(demand, commit))
            ledger, more = await asyncio.to_thread(_judge_all, ledger, demand, sent, task)
            receipts += more
        lead = " ".join(said) or "It did not run: no evidence is expected from its repository."
        return await self._keep(run, ledger, receipts, lead=lead, output=output)

    @activity.defn
    async def set_commit_statuses(self, run: Run) -> None:
        self._resources.require_live(run)
        now = gate.coverage_of(run).readiness
        status = CommitStatus(
            context=STATUS_CONTEXT,
            state="success" if now.ready else "failure" if now.failed else "pending",
            description=status_line(now),
            url=run.ticket.url if run.ticket else run.temporal_url,
        )
        for each in run.proposals:
            if each.is_open and each.last_commit:
                await self._resources.forge(each.repository).ensure_status(each.last_commit, status)

    @activity.defn
    async def record_readiness(self, run: Run) -> None:
        resources, earlier = self._resources, migration_of(run).docket.announced
        await ReadinessWriter(resources.writer(run), resources.store.ledger).record(
            gate.coverage_of(run).readiness,
            (await self._dossier(run)).standings,
            before=(await resources.get(earlier, EvidenceReport)).standings if earlier else (),
        )

    async def _keep(
        self,
        run: Run,
        ledger: ResultHistory,
        receipts: Sequence[ReportSummary] = (),
        *,
        refusal: str | None = None,
        lead: str = "",
        output: str = "",
    ) -> Weighed:
        now: Readiness | None = None
        if gate.evidence_of(run).coverage:
            now = readiness(standings(ledger, (await self._dossier(run)).demand))
        weighing = SubmissionResult(
            receipts=tuple(receipts), refusal=refusal, readiness=now, output=output
        )
        counts = sum((Counter(each.counts) for each in receipts), Counter())
        tally = listed([f"{number:,} {ruling}" for ruling, number in counts.items()])
        summary = [refusal, clipped(lead, 600), tally and f"Cases: {tally}."]
        return Weighed(
            weighing=await self._resources.put(weighing),
            ledger=await self._resources.put(ledger),
            artifacts=tuple(each.artifact.sha256 for each in receipts[:_ARTIFACTS_LOGGED]),
            summary=" ".join(filter(None, summary)),
        )

    async def _dossier(self, run: Run) -> EvidenceReport:
        return await self._resources.get(gate.coverage_of(run).dossier, EvidenceReport)

    async def _ledger(self, run: Run) -> ResultHistory:
        address = migration_of(run).docket.ledger
        return await self._resources.get(address, ResultHistory) if address else ResultHistory()


def _judge_all(
    ledger: ResultHistory, demand: EvidenceRequirements, sent: Submission, task: EvidenceTask
) -> tuple[ResultHistory, list[ReportSummary]]:
    receipts, by, at = [], task.verdict.message.principal, task.run.updated_at
    for report in sent.reports:
        ledger, receipt = judge(ledger, demand, report, claims=sent.claims, by=by, at=at)
        receipts.append(receipt)
    return ledger, receipts


def _known_first_hand(demand: EvidenceRequirements, commit: str) -> Bindings:
    """What a command's report need not repeat, because we ran it."""
    return {
        "schema_hash": (demand.schema_hash,),
        "revision": (commit,),
        "environment": demand.environments,
        "ci_run": tuple(filter(None, [demand.ci_run])),
    }
