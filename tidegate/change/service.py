"""From what DataHub says to an appraisal: the one way for dry runs, replays and live runs.

It reads the repositories and the warehouse, and writes nothing but git's cache.
"""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import httpx

from tidegate.catalog.impact.assessment import assess
from tidegate.catalog.impact.model import Check
from tidegate.catalog.snapshot import CatalogSnapshot
from tidegate.catalog.validation.probes import Probes
from tidegate.change.analysis import ChangeAnalysis, MigrationPackage, PackageRequest
from tidegate.change.evidence.reading import MAX_BYTES
from tidegate.change.migration.package import opening_package, statements
from tidegate.change.rules import ALTERS_TABLE
from tidegate.clients.commands import CommandResult, run_repository_command
from tidegate.clients.forges.forge import forge_for
from tidegate.clients.git.analyzer import RepoAnalyzer, git_repository
from tidegate.clients.warehouse.validation import validate
from tidegate.config.evidence import EvidenceCommand
from tidegate.config.settings import RepositorySettings, Settings
from tidegate.core.batches import gather
from tidegate.core.changes import Change, Phase, for_the_patcher
from tidegate.core.errors import SetupError
from tidegate.patching.folder import patch_folder
from tidegate.patching.model import PatchReport, PatchRequest
from tidegate.runs.decisions.precedents import precedents_for

_REPOSITORIES_AT_ONCE = 2


class _Study(NamedTuple):
    basis: tuple[str, str]
    """The commit and the request, as JSON because the order of columns matters."""
    report: PatchReport
    package: MigrationPackage


@dataclass
class AnalysisCache:
    """The costly parts of one change's last appraisal. `appraise` keeps it up to date.

    A repository is studied again once its head or the request differs. The warehouse is asked
    again unless every check passed, since the data may have been mended.
    """

    passed: tuple[Check, ...] = ()
    studies: dict[str, _Study] = field(default_factory=dict)


async def analyze_change(
    settings: Settings,
    http: httpx.AsyncClient,
    surroundings: CatalogSnapshot,
    changes: Sequence[Change],
    probes: Probes,
    groundwork: AnalysisCache | None = None,
) -> ChangeAnalysis:
    known = groundwork or AnalysisCache()
    validation = known.passed or await _validation(settings, surroundings, changes, probes)
    known.passed = validation if all(each.outcome == "passed" for each in validation) else ()
    turn = asyncio.Semaphore(_REPOSITORIES_AT_ONCE)

    async def study(repository: RepositorySettings) -> tuple[str, _Study]:
        forge = forge_for(repository, http)
        secrets = [secret.variable for secret in settings.secrets]
        examiner = RepoAnalyzer(git_repository(forge, settings.data_dir), repository, secrets)
        request = PackageRequest.of(surroundings, tuple(changes), repository.dialect)
        async with turn:
            base = await forge.base_branch()
            last = known.studies.get(repository.name)
            return repository.name, await asyncio.to_thread(_study, examiner, base, request, last)

    known.studies = dict(await gather(map(study, settings.repositories)))
    reports = {name: each.report for name, each in known.studies.items()}
    packages = {name: each.package for name, each in known.studies.items()}
    assessment = assess(surroundings, changes, reports, validation, settings.risk)
    assessment = assessment.replace(
        blocks=(*assessment.blocks, *_package_blocks(packages)),
        precedents=precedents_for(surroundings, changes, settings.datahub.pending_tag),
    )
    return ChangeAnalysis(surroundings=surroundings, assessment=assessment, packages=packages)


def ddl_by_phase(appraisal: ChangeAnalysis, changes: Sequence[Change]) -> dict[Phase, str]:
    """What people must run where no repository builds the table. Else there is nothing."""
    seen = appraisal.surroundings
    request = PackageRequest.of(seen, tuple(changes), None)
    phases = () if appraisal.builder else ALTERS_TABLE
    return {p: sql for p in phases if (sql := statements(request, p, seen.dataset.platform))}


async def _validation(
    settings: Settings, seen: CatalogSnapshot, changes: Sequence[Change], probes: Probes
) -> tuple[Check, ...]:
    if settings.warehouse:
        return await validate(settings.warehouse, seen.dataset, seen.columns, changes, probes)
    if probes.comparisons or probes.vocabularies:
        detail = "no [warehouse] is configured, so --compare and --vocabulary measured nothing"
        return (Check(name="access to the table", outcome="inconclusive", detail=detail),)
    return ()


def _study(
    examiner: RepoAnalyzer, base: str, request: PackageRequest, last: _Study | None
) -> _Study:
    """What the change would break at the head of `base`, and what would be opened there first."""
    repository = examiner.repository
    if not (commit := examiner.git.head(base)):
        raise SetupError(
            f"{repository.name} has no branch {base}.",
            "Push one, or correct the repository's `branch`.",
        )
    basis = (commit, request.model_dump_json())
    if last and last.basis == basis:
        return last
    search = PatchRequest(
        table=request.table,
        changes=for_the_patcher(request.changes),
        dialect=request.dialect,
        schemas=request.schemas,
    )
    has_untracked = bool(repository.prepare)
    with examiner.prepared(commit) as folder:
        return _Study(
            basis,
            patch_folder(folder, search, honour_ignores=has_untracked),
            opening_package(folder, request, honour_ignores=has_untracked),
        )


def _package_blocks(packages: Mapping[str, MigrationPackage]) -> Iterator[str]:
    for repository, package in packages.items():
        for check in package.checks:
            if check.outcome == "failed":
                yield f"The package for {repository} failed the check {check.name}: {check.detail}"


def run_for_reports(
    examiner: RepoAnalyzer, commit: str, command: EvidenceCommand, variables: Mapping[str, str]
) -> tuple[CommandResult, list[tuple[str, bytes]]]:
    """Blocks. Reports that were committed, or that `prepare` left, are deleted first."""
    repository = examiner.repository
    with examiner.prepared(commit) as folder:
        for stale in _matches(folder, command.reports):
            stale.unlink(missing_ok=True)
        result = run_repository_command(
            command.run,
            folder,
            repository.command_timeout,
            repository.command_env,
            examiner.secret_variables,
            variables,
        )
        fresh = (path for path in _matches(folder, command.reports) if not path.is_symlink())
        return result, [(path.relative_to(folder).as_posix(), read_bounded(path)) for path in fresh]


def read_bounded(path: Path) -> bytes:
    """No more than it takes to tell that a report is too large."""
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def _matches(folder: Path, patterns: Sequence[str]) -> list[Path]:
    found = {path for pattern in patterns for path in folder.glob(pattern)}
    return sorted(
        path for path in found if path.is_file() and path.resolve().is_relative_to(folder)
    )
