"""What the migration package's generator is asked, and what it answers."""

from typing import Self

from tidegate.catalog.impact.model import Assessment, ValidationCheck
from tidegate.catalog.snapshot import CatalogSnapshot, Label
from tidegate.core.changes import Change, Schemas
from tidegate.core.value import Value
from tidegate.patching.model import PatchReport


class PackageRequest(Value):
    table: str
    changes: tuple[Change, ...]
    dialect: str | None = None
    schemas: Schemas
    """The tables as they were before the change, `table` among them."""
    labels: tuple[Label, ...] = ()

    @classmethod
    def of(cls, seen: CatalogSnapshot, changes: tuple[Change, ...], dialect: str | None) -> Self:
        return cls(
            table=seen.dataset.table,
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


class ChangeAnalysis(Value):
    """All that is known of a proposed change. It holds file contents, so it stays in the store."""

    surroundings: CatalogSnapshot
    assessment: Assessment
    packages: dict[str, MigrationPackage] = {}
    """By repository: what would be opened there first. Each has passed its checks or blocks."""

    @property
    def builder(self) -> str | None:
        """The repository that builds the table."""
        return next((name for name, each in self.packages.items() if each.builds_table), None)
