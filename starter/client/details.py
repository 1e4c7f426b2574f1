"""The parts of a run that only the store holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tidegate.change.analysis import ChangeAnalysis
from tidegate.change.evidence.model import EvidenceReport, SubmissionResult
from tidegate.change.model import ChangeRun, evidence_of, migration_of
from tidegate.config import Settings
from tidegate.core.errors import SetupError
from tidegate.runs.plan import Plan
from tidegate.runs.planning import planned_analysis
from tidegate.runs.repo_change import RepoAnalysis
from tidegate.runs.state import Run

if TYPE_CHECKING:
    from tidegate.store import Store


@dataclass(frozen=True)
class RunDetails:
    """A run's plan, and the repository analyses behind it."""

    plan: Plan
    analyses: Mapping[str, RepoAnalysis]
    """By repository: the one behind its pull request, or else the latest."""


def open_store(settings: Settings) -> "Store":
    """Open the configured store, which must exist."""
    from tidegate.store import Store  # slow to import, and seldom needed

    return existing(Store(settings.store_url))


def existing(store: "Store") -> "Store":
    """Return the store if it exists. Unlike a worker, a reader never creates one."""
    if not store.database.exists:
        raise SetupError(
            f"There is no store at {store.database.name}.",
            "Run this beside the worker, or point store.url at the workers' database.",
        )
    return store


def load_evidence_report(store: "Store", run: Run) -> EvidenceReport | None:
    """Load the evidence report of the current phase, if that phase demands evidence."""
    coverage = evidence_of(run).coverage
    return existing(store).blobs.get(coverage.dossier, EvidenceReport) if coverage else None


def load_command_result(store: "Store", run: Run) -> SubmissionResult | None:
    """Load what became of the reports of the last command that the run was allowed."""
    ran = evidence_of(run).last_command
    address = ran.weighing if ran else None
    return existing(store).blobs.get(address, SubmissionResult) if address else None


def load_details(store: "Store", run: Run) -> RunDetails | None:
    """Load the run's plan and analyses, or None while it has no plan."""
    if run.plan is None:
        return None
    blobs = existing(store).blobs
    plan = blobs.get(run.plan.address, Plan)
    if isinstance(run, ChangeRun) and run.blocks and not run.published:
        packages = blobs.get(migration_of(run).outlook.appraisal, ChangeAnalysis).packages
        return RunDetails(
            plan, {name: RepoAnalysis(report=e.report) for name, e in packages.items()}
        )
    planned = {each.repository: planned_analysis(each) or each.latest for each in run.proposals}
    analyses = {name: blobs.get(each.examination, RepoAnalysis) for name, each in planned.items()}
    return RunDetails(plan, analyses)
