"""What a run that repairs nothing wants edited in a repository."""

from collections.abc import Callable
from pathlib import Path

from activities.resources import Resources
from tidegate.assurance.package import edit_phase
from tidegate.finops.disabling import disable_producer
from tidegate.model.packages import PackageRequest
from tidegate.model.proposals import Examination
from tidegate.model.runs import Run
from tidegate.runs.change import migration_of
from tidegate.runs.retirement import retirement_of

Editor = Callable[[Path], Examination]


async def editor_for(resources: Resources, run: Run, repository: str) -> Editor:
    if run.retirement:
        return _disabler(resources, run, repository)
    return await _migrator(resources, run, repository)


def _disabler(resources: Resources, run: Run, repository: str) -> Editor:
    table, producer = run.dataset.table, retirement_of(run).producer
    prepared = bool(resources.settings.repository(repository).prepare)
    return lambda folder: Examination(
        report=disable_producer(folder, table, producer, honour_ignores=prepared)
    )


async def _migrator(resources: Resources, run: Run, repository: str) -> Editor:
    seen = (await resources.appraisal(run)).surroundings
    settings = resources.settings.repository(repository)
    request = PackageRequest.of(seen, run.changes, settings.dialect)
    phase = migration_of(run).phase

    def edit(folder: Path) -> Examination:
        package = edit_phase(folder, request, phase, honour_ignores=bool(settings.prepare))
        return Examination(report=package.report, checks=package.checks)

    return edit
