"""The analysis of a change, and how it stays true while the migration alters the facts."""

from collections.abc import Sequence
from typing import Self

from tidegate.catalog.impact.model import Assessment, ValidationCheck
from tidegate.catalog.model import SchemaVersion
from tidegate.catalog.snapshot import CatalogSnapshot, Label
from tidegate.change.direct.model import DirectPlan, StrategyChoice
from tidegate.change.model import ChangeAnalysisSummary
from tidegate.core.changes import Change, Phase, Schemas
from tidegate.core.errors import DataLost
from tidegate.core.steps import ManualStep
from tidegate.core.value import Value
from tidegate.core.wording import clipped
from tidegate.patching.model import PatchReport
from tidegate.runs.forecast import RepoForecast

_BLOCKS_IN_BRIEF = 10
_PRECEDENTS_IN_BRIEF = 3
_LONGEST_BLOCK = 400


class PackageRequest(Value):
    """What a migration package is generated from."""

    table: str
    changes: tuple[Change, ...]
    dialect: str | None = None
    schemas: Schemas
    """The tables as they were before the change, `table` among them."""
    labels: tuple[Label, ...] = ()
    other_names: tuple[str, ...] = ()
    commit_notes: bool = False
    """Whether the package's documents go into the repository too."""

    @classmethod
    def of(cls, seen: CatalogSnapshot, changes: tuple[Change, ...], dialect: str | None) -> Self:
        return cls(
            table=seen.dataset.table,
            other_names=seen.dataset.other_names,
            changes=changes,
            dialect=dialect,
            schemas=seen.schemas,
            labels=seen.labels,
        )


class MigrationPackage(Value):
    """One phase's edits to one repository. There are none once the phase has landed."""

    report: PatchReport
    builds_table: bool = False
    checks: tuple[ValidationCheck, ...] = ()
    steps: tuple[ManualStep, ...] = ()
    """What a person does to deploy the phase."""
    documents: dict[str, str] = {}
    """The notes, the rollback steps and the manifest, by file name."""
    retired: tuple[str, ...] = ()
    """The columns that the phase removes from the table."""
    later: RepoForecast | None = None
    """What this phase and those after it will touch, if that was asked."""


class ChangeAnalysis(Value):
    """All that is known of a proposed change. It holds file contents, so it stays in the store."""

    surroundings: CatalogSnapshot
    """All that DataHub said about the table."""
    assessment: Assessment
    packages: dict[str, MigrationPackage] = {}
    """By repository: what would be opened there first. Each has passed its checks or blocks."""
    choice: StrategyChoice | None = None
    direct: DirectPlan | None = None
    """Only if that is the strategy chosen."""

    @property
    def builder(self) -> str | None:
        """The repository that builds the table."""
        return next((name for name, each in self.packages.items() if each.builds_table), None)


def with_original_schema(now: CatalogSnapshot, first: CatalogSnapshot) -> CatalogSnapshot:
    """Keep the first schema: expand adds columns, but the change is about the table as it was."""
    return now.replace(
        columns=first.columns,
        schema_version=first.schema_version,
        schemas=now.schemas | first.schemas,
    )


def at_schema_version(
    now: CatalogSnapshot, versions: Sequence[SchemaVersion], number: int
) -> CatalogSnapshot:
    """Take the first schema from DataHub's history, for a run whose own copy of it is lost."""
    first = next((each for each in versions if each.version == number), None)
    if first is None:
        raise DataLost(f"Neither the store nor DataHub has version {number} of the table's schema.")
    table = {now.dataset.table: {column.name: column.type for column in first.columns}}
    return now.replace(columns=first.columns, schema_version=number, schemas=now.schemas | table)


def keep_higher_risk(earlier: ChangeAnalysis, later: ChangeAnalysis) -> ChangeAnalysis:
    """Keep the earlier assessment unless the risk grew, so that migrating voids no approval."""
    before, now = earlier.assessment, later.assessment
    if now.risk.score > before.risk.score or not set(now.affected) <= set(before.affected):
        return later
    return later.replace(assessment=before.replace(validation=now.validation, blocks=now.blocks))


def keep_tables(earlier: ChangeAnalysis, later: ChangeAnalysis) -> ChangeAnalysis:
    """Keep a direct plan once the code has the change, and no longer shows what that touched."""
    is_made = not any(each.report.files for each in later.packages.values())
    return later.replace(direct=earlier.direct) if is_made and earlier.direct else later


def earlier_if_unchanged(earlier: ChangeAnalysis, later: ChangeAnalysis) -> ChangeAnalysis:
    """Keep the earlier analysis if only the time differs, so a poll stores and plans nothing."""
    seen = later.surroundings.replace(taken_at=earlier.surroundings.taken_at)
    # As JSON, because the order of a table's columns matters.
    is_same = later.replace(surroundings=seen).model_dump_json() == earlier.model_dump_json()
    return earlier if is_same else later


def summarize_change_analysis(
    analysis: ChangeAnalysis, address: str, statements: dict[Phase, str]
) -> ChangeAnalysisSummary:
    """Cut a change analysis down to the size that a workflow's state can carry."""
    assessment = analysis.assessment
    of_packages = (check for each in analysis.packages.values() for check in each.checks)
    checks = (*assessment.validation, *of_packages)
    causes = {check.name for check in checks if check.outcome != "passed"}
    causes.update(each.cause for each in (analysis.direct.obstacles if analysis.direct else ()))
    causes.update(each.urn for each in analysis.surroundings.assertions if each.failing)
    return ChangeAnalysisSummary(
        appraisal=address,
        score=assessment.risk.score,
        level=assessment.risk.level,
        blocks=tuple(clipped(e, _LONGEST_BLOCK) for e in assessment.blocks[:_BLOCKS_IN_BRIEF]),
        causes=tuple(sorted(causes)) if assessment.blocks else (),
        builder=analysis.builder,
        statements=statements,
        precedents=assessment.precedents[:_PRECEDENTS_IN_BRIEF],
    )
