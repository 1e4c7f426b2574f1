"""What a run that repairs nothing wants edited in a repository."""

from collections.abc import Callable
from pathlib import Path

from activities.resources import Resources
from tidegate.change.analysis import PackageRequest
from tidegate.change.migration.package import edit_phase
from tidegate.change.rules import migration_of
from tidegate.finops.disabling import disable_producer
from tidegate.finops.rules import retirement_of
from tidegate.runs.repo_change import RepoAnalysis
from tidegate.runs.state import Run

Editor = Callable[[Path], RepoAnalysis]


async def editor_for(resources: Resources, run: Run, repository: str) -> Editor:
    if run.retirement:
        return _disabler(resources, run, repository)
    return await _migrator(resources, run, repository)


def _disabler(resources: Resources, run: Run, repository: str) -> Editor:
    table, producer = run.dataset.table, retirement_of(run).producer
    prepared = bool(resources.settings.repository(repository).prepare)
    return lambda folder: RepoAnalysis(
        report=disable_producer(folder, table, producer, honour_ignores=prepared)
    )


async def _migrator(resources: Resources, run: Run, repository: str) -> Editor:
    seen = (await resources.appraisal(run)).surroundings
    settings = resources.settings.repository(repository)
    request = PackageRequest.of(seen, run.changes, settings.dialect)
    phase = migration_of(run).phase

    def edit(folder: Path) -> RepoAnalysis:
        package = edit_phase(folder, request, phase, honour_ignores=bool(settings.prepare))
        return RepoAnalysis(report=package.report, checks=package.checks)

    return edit
