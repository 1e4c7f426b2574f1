"""What a run that repairs nothing wants edited in a repository."""

from collections.abc import Callable
from pathlib import Path

from activities.resources import Resources
from tidegate.assurance.package import edit_phase
from tidegate.model.packages import PackageRequest
from tidegate.model.proposals import Examination
from tidegate.model.runs import Run
from tidegate.runs.change import migration_of


async def editor_for(
    resources: Resources, run: Run, repository: str
) -> Callable[[Path], Examination]:
    seen = (await resources.appraisal(run)).surroundings
    settings = resources.settings.repository(repository)
    request = PackageRequest.of(seen, run.changes, settings.dialect)
    phase = migration_of(run).phase

    def edit(folder: Path) -> Examination:
        package = edit_phase(folder, request, phase, honour_ignores=bool(settings.prepare))
        return Examination(report=package.report, checks=package.checks)

    return edit
