"""The parts of a run that only the store holds."""

from collections.abc import Mapping
from dataclasses import dataclass

from tidegate.config import Settings
from tidegate.errors import SetupError
from tidegate.model.coverage import Dossier, Weighing
from tidegate.model.packages import Appraisal
from tidegate.model.plans import Plan
from tidegate.model.proposals import Examination
from tidegate.model.runs import Run
from tidegate.runs.gate import evidence_of
from tidegate.runs.planning import planned_analysis
from tidegate.store import Store


@dataclass(frozen=True)
class Details:
    plan: Plan
    examinations: Mapping[str, Examination]
    """By repository: the one behind its pull request, or else the latest."""


def open_store(settings: Settings) -> Store:
    return existing(Store(settings.store_url))


def existing(store: Store) -> Store:
    """The workers' store. Unlike a worker, a reader never creates one."""
    if not store.database.exists:
        raise SetupError(
            f"There is no store at {store.database.name}.",
            "Run this beside the worker, or point store.url at the workers' database.",
        )
    return store


def load_dossier(store: Store, run: Run) -> Dossier | None:
    """None unless the phase in hand demands evidence."""
    coverage = evidence_of(run).coverage
    return existing(store).blobs.get(coverage.dossier, Dossier) if coverage else None


def load_command_weighing(store: Store, run: Run) -> Weighing | None:
    """What became of the reports of the last command that the run was allowed."""
    ran = evidence_of(run).last_command
    return existing(store).blobs.get(ran.weighing, Weighing) if ran and ran.weighing else None


def load_details(store: Store, run: Run) -> Details | None:
    """None while the run has no plan."""
    if run.plan is None:
        return None
    blobs = existing(store).blobs
    plan = blobs.get(run.plan.address, Plan)
    if run.migration and run.migration.blocks and not run.published:
        packages = blobs.get(run.migration.outlook.appraisal, Appraisal).packages
        return Details(plan, {name: Examination(report=e.report) for name, e in packages.items()})
    analyses = {each.repository: planned_analysis(each) or each.latest for each in run.proposals}
    return Details(
        plan,
        {name: blobs.get(analysis.examination, Examination) for name, analysis in analyses.items()},
    )
