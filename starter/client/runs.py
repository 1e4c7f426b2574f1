"""Reads runs: from Temporal while it remembers them, and from the store and DataHub."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, cast, get_args

from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus
from temporalio.service import RPCError

from tidegate.change.analysis import ChangeAnalysis
from tidegate.change.evidence.model import EvidenceReport, SubmissionResult
from tidegate.change.model import ChangeRun, evidence_of, migration_of
from tidegate.clients.datahub import DataHubClient, DataHubReader
from tidegate.clients.datahub.decisions import read_record
from tidegate.clients.http import new_http_client
from tidegate.config import Settings
from tidegate.core.errors import BadInput, did_you_mean
from tidegate.kinds import AnyRun, RunRequest, read_run
from tidegate.runs.keys import Kind, RunKey, document_urn, is_run_id, name_in_ids
from tidegate.runs.plan import Plan
from tidegate.runs.planning import planned_analysis
from tidegate.runs.repo_change import RepoAnalysis
from tidegate.runs.state import MEMO_KEY, Ending, Run, State
from worker.connection import connect, explained_failures, is_unknown_workflow
from worker.encryption import Undecryptable

if TYPE_CHECKING:
    from tidegate.store import Store

_UNFINISHED = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
_OPEN = "ExecutionStatus = 'Running'"
_LATEST_EXECUTION = "ExecutionStatus != 'ContinuedAsNew'"
_RECORDS_PROBED = 50
_OPEN_RUNS_SEARCHED = 5000


@dataclass(frozen=True)
class RunDetails:
    """A run's plan, and the repository analyses behind it."""

    plan: Plan
    analyses: Mapping[str, RepoAnalysis]
    """By repository: the one behind its pull request, or else the latest."""


class RunClient:
    """Finds and signals runs. Nothing here needs a worker."""

    def __init__(
        self,
        settings: Settings,
        temporal: Client,
        datahub: DataHubClient,
        store: "Store | None" = None,
    ) -> None:
        self.settings = settings
        self.temporal = temporal
        self.datahub = datahub
        self.catalog = DataHubReader(datahub, settings.datahub)
        if store:
            self.store = store

    @cached_property
    def store(self) -> "Store":
        """The store, which may not exist on this machine."""
        from tidegate.store import Store  # slow to import, and seldom needed

        return Store(self.settings.store_url)

    async def signal(self, run_id: str, name: str, *arguments: object) -> bool:
        """Send a signal. False if the run has ended, or Temporal does not know it."""
        try:
            await self.temporal.get_workflow_handle(run_id).signal(name, args=arguments)
        except RPCError as error:
            if is_unknown_workflow(error):
                return False
            raise
        return True

    async def find(self, run_id: str) -> Run | None:
        """The run as Temporal has it."""
        if not is_run_id(run_id):
            return None
        try:
            return await _run_of(await self.temporal.get_workflow_handle(run_id).describe())
        except RPCError as error:
            if is_unknown_workflow(error):
                return None
            raise

    async def get(self, run_id: str) -> Run:
        """The run from Temporal, or else from the store. An unknown id is bad input."""
        if run := await self.find(run_id) or await asyncio.to_thread(self._saved, run_id):
            return run
        known = [run.id for run in await self.recent(200)]
        raise BadInput(
            f"There is no run {run_id[:200]!r}.",
            did_you_mean(run_id, known, "`tidegate runs` lists them."),
        )

    async def state_of(self, run_id: str) -> State | None:
        """The run's state, or None if neither Temporal nor DataHub knows of it."""
        found = await self.find(run_id) or await read_record(self.datahub, run_id)
        return found.state if found else None

    async def latest_attempt(self, key: RunKey) -> int:
        """The highest attempt that Temporal lists or DataHub has a record of; 0 if there is none.

        Counting up from 1 would stop at a gap: an attempt that was blocked or terminated leaves
        no record, and Temporal forgets it while a later one is still open or done.
        """
        listed = self.temporal.list_workflows(f"WorkflowId STARTS_WITH '{key.run_id()}'")
        latest = max([key.attempt_of(each.id) or 0 async for each in listed], default=0)
        while True:
            attempts = range(latest + 1, latest + 1 + _RECORDS_PROBED)
            records = {document_urn(key.run_id(attempt)): attempt for attempt in attempts}
            found = await self.datahub.read_many(dict.fromkeys(records, ("documentInfo",)))
            recorded = [records[urn] for urn, aspects in found.items() if aspects]
            if not recorded:
                return latest
            latest = max(recorded)

    async def recent(self, limit: int, *, open_only: bool = False) -> list[Run]:
        """The latest runs, newest first."""
        return await self._listed(_OPEN if open_only else _LATEST_EXECUTION, limit)

    async def open_runs(self) -> list[Run]:
        """The open runs in live mode."""
        return [run for run in await self._listed(_OPEN, _OPEN_RUNS_SEARCHED) if not run.shadow]

    async def open_runs_on(self, urn: str, table: str, kind: Kind | None = None) -> list[Run]:
        """A table's open live runs. They are asked for by id, so other tables' cost nothing."""
        ids = " OR ".join(
            f"WorkflowId STARTS_WITH '{each}-{name_in_ids(table)}-'"
            for each in ([kind] if kind else get_args(Kind))
        )
        namesakes = await self._listed(f"{_OPEN} AND ({ids})", _OPEN_RUNS_SEARCHED)
        return [run for run in namesakes if run.dataset.urn == urn]

    async def overlapping_runs(self, request: RunRequest) -> list[Run]:
        """Open runs for other sets of changes that touch some of the same columns."""
        if request.key.shadow:
            return []
        columns = {change.column.casefold() for change in request.changes}
        others = await self.open_runs_on(request.dataset_urn, request.table)
        return [run for run in others if run.key != request.key and run.columns & columns]

    async def _listed(self, condition: str, limit: int) -> list[Run]:
        kinds = ", ".join(f"'{each}'" for each in get_args(Kind))
        query = f"WorkflowType IN ({kinds}) AND {condition}"
        runs: dict[str, Run] = {}
        async for execution in self.temporal.list_workflows(query, page_size=100):
            if execution.task_queue in ("", self.settings.temporal.task_queue) and (
                run := await _run_of(execution)
            ):
                runs.setdefault(run.id, run)
                if len(runs) == limit:
                    break
        return sorted(runs.values(), key=lambda run: run.started_at, reverse=True)

    def _saved(self, run_id: str) -> Run | None:
        run = self.store.journal.run(run_id, read_run) if self.store.database.exists else None
        if run is None or run.state.is_end:
            return run
        return _cut_off(run, f"Temporal no longer knows it, and it was last seen {run.state}.")


@asynccontextmanager
async def open_run_client(settings: Settings) -> AsyncIterator[RunClient]:
    """Connect to Temporal and DataHub for the length of the block."""
    with explained_failures():
        async with new_http_client() as http:
            temporal = await connect(settings)
            yield RunClient(settings, temporal, DataHubClient(settings.datahub, http))


def load_evidence_report(store: "Store", run: Run) -> EvidenceReport | None:
    """Load the evidence report of the current phase, if that phase demands evidence."""
    coverage = evidence_of(run).coverage
    return store.existing().blobs.get(coverage.dossier, EvidenceReport) if coverage else None


def load_command_result(store: "Store", run: Run) -> SubmissionResult | None:
    """Load what became of the reports of the last command that the run was allowed."""
    ran = evidence_of(run).last_command
    address = ran.weighing if ran else None
    return store.existing().blobs.get(address, SubmissionResult) if address else None


def load_details(store: "Store", run: Run) -> RunDetails | None:
    """Load the run's plan and analyses, or None while it has no plan."""
    if run.plan is None:
        return None
    blobs = store.existing().blobs
    plan = blobs.get(run.plan.address, Plan)
    if isinstance(run, ChangeRun) and run.blocks and not run.published:
        packages = blobs.get(migration_of(run).outlook.appraisal, ChangeAnalysis).packages
        return RunDetails(
            plan, {name: RepoAnalysis(report=e.report) for name, e in packages.items()}
        )
    planned = {each.repository: planned_analysis(each) or each.latest for each in run.proposals}
    analyses = {name: blobs.get(each.examination, RepoAnalysis) for name, each in planned.items()}
    return RunDetails(plan, analyses)


async def _run_of(execution: WorkflowExecution) -> Run | None:
    try:
        run: Run | None = await execution.memo_value(
            MEMO_KEY, None, type_hint=cast(type[Run], AnyRun)
        )
    except Undecryptable as error:
        raise Undecryptable(f"The run {execution.id} cannot be read.", str(error)) from None
    if run is None or run.state.is_end or execution.status in _UNFINISHED:
        return run
    how = execution.status.name.lower().replace("_", " ") if execution.status else "closed"
    return _cut_off(run, f"Temporal says that it was {how}, so it did not tidy up.")


def _cut_off(run: Run, reason: str) -> Run:
    return run.replace(state=State.FAILED, ending=Ending(state=State.FAILED, reason=reason))
