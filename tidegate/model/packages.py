"""What the migration package's generator is asked, and what it answers."""

from typing import Literal, Self

from tidegate.model.assessments import Assessment, Check
from tidegate.model.base import Value
from tidegate.model.changes import Change
from tidegate.model.patches import PatchReport, Schemas
from tidegate.model.surroundings import Label, Surroundings

Phase = Literal["pin", "expand", "migrate", "contract"]
"""`pin` is the part of expand that lies in repositories which do not build the table."""


class PackageRequest(Value):
    table: str
    changes: tuple[Change, ...]
    dialect: str | None = None
    schemas: Schemas
    """The tables as they were before the change, `table` among them."""
    labels: tuple[Label, ...] = ()

    @classmethod
    def of(cls, seen: Surroundings, changes: tuple[Change, ...], dialect: str | None) -> Self:
        return cls(
            table=seen.dataset.table,
            changes=changes,
            dialect=dialect,
            schemas=seen.schemas,
            labels=seen.labels,
        )


class Package(Value):
    """One phase's edits to one repository. There are none once the phase has landed."""

    report: PatchReport
    builds_table: bool = False
    checks: tuple[Check, ...] = ()


class Appraisal(Value):
    """All that is known of a proposed change. It holds file contents, so it stays in the store."""

    surroundings: Surroundings
    assessment: Assessment
    packages: dict[str, Package] = {}  # noqa: RUF012 - pydantic copies defaults
    """By repository: what would be opened there first. Each has passed its checks or blocks."""

    @property
    def builder(self) -> str | None:
        """The repository that builds the table."""
        return next((name for name, each in self.packages.items() if each.builds_table), None)
