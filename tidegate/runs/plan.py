"""What a run intends to do, in full for the store and in brief for the workflow."""

from typing import Any

from pydantic import Field

from tidegate.catalog.impact.model import Assessment, ValidationCheck
from tidegate.catalog.lineage import Impact
from tidegate.catalog.model import Dataset, Drift, SchemaVersion
from tidegate.core.changes import Ambiguity, Change, Schemas
from tidegate.core.place import Place
from tidegate.core.value import Value
from tidegate.patching.lessons import LearnedEdit
from tidegate.patching.past_schemas import PastSchema
from tidegate.patching.refactoring.model import Boundary
from tidegate.runs.choices import Option
from tidegate.runs.forecast import ForecastSummary
from tidegate.runs.forge import Ticket


class LineageSnapshot(Value):
    """A table's lineage and schemas, as a run last read them."""

    impact: Impact
    schemas: Schemas
    versions: tuple[SchemaVersion, ...] = ()
    """Every version of the table's schema that a drift run has seen."""
    past: tuple[PastSchema, ...] = ()
    """The schemas that a drift run repairs code from, its origin first."""


class UnfinishedRun(Value):
    """An earlier drift run that ended with code still broken, and what it left open for that."""

    id: str
    origin: int
    incident: str
    ticket: Ticket | None = None


class OpenQuestion(Value):
    """An earlier drift run that ended by asking what was renamed, and the ticket that asks it."""

    id: str
    doubts: tuple[str, ...]
    ticket: Ticket | None = None


class SchemaProgress(Value):
    """How far a drift run has followed its table's schema."""

    origin: int
    """The first version that the run composes."""
    version: int = 0
    """The latest version that DataHub showed."""
    shown: str = ""
    """A digest of that version."""
    target: str = ""
    """A digest of all that the edits depend on in the schemas."""
    stated: tuple[Drift, ...] = ()
    """What people have said with flags, oldest first."""
    unshown: tuple[Change, ...] = ()
    """Those of the stated changes that DataHub does not show yet."""
    abandoned: tuple[Drift, ...] = ()
    """What earlier runs were told and never saw. Code may have been merged for it."""
    unfinished: tuple[UnfinishedRun, ...] = ()
    """The earlier runs whose work this one takes on, and settles if it ends repaired."""
    questions: tuple[OpenQuestion, ...] = Field(default=(), exclude_if=lambda each: not each)
    """What earlier runs asked about the table. This one closes them once it goes on."""
    has_no_schema: bool = False
    """DataHub knows no column of the table, so there is only what was stated."""


class SchemaReading(Value):
    """What separates a drift run's origin from today's schema."""

    progress: SchemaProgress
    place: Place | None = None
    changes: tuple[Change, ...] = ()
    ambiguities: tuple[Ambiguity, ...] = ()


class Observation(Value):
    """What a run learns from reading its dataset in DataHub."""

    dataset: Dataset
    survey: str
    """The address of the lineage snapshot in the store."""
    may_write: bool
    confirmations: dict[str, ValidationCheck] = {}
    """What the warehouse says of each inferred rename, by the old name."""
    reading: SchemaReading | None = None
    """Only of a drift run."""


class RunFinding(Value):
    """Something that needs a person: a line of code, a consumer, or a gap in the lineage."""

    id: str
    reason: str
    repository: str | None = None
    path: str | None = None
    line: int | None = None
    urn: str | None = None
    suggestions: tuple[LearnedEdit, ...] = ()
    """They quote code, so a summary leaves them out."""

    @property
    def place(self) -> str:
        if self.path:
            return f"{self.repository}:{self.path}:{self.line}"
        return self.repository or self.urn or "lineage"


class Plan(Value):
    """What a run intends to do. An approval names its digest."""

    digest: str
    impact: Impact
    affected: tuple[str, ...]
    """Every consumer seen since the run began. One that goes away voids no approval."""
    covered: tuple[str, ...]
    """The direct consumers whose code was found in a configured repository."""
    findings: tuple[RunFinding, ...]
    """Those not waived."""
    assessment: Assessment | None = None
    dossier: dict[str, Any] | None = None
    """A change's evidence report, as JSON. It is no part of the digest."""
    changes: list[list[str]] = Field(default=[], exclude_if=lambda changes: not changes)
    """Those that the digest names. One that came after the approval and broke nothing is not."""
    boundaries: tuple[Boundary, ...] = ()
    """Where a direct change stops."""
    options: tuple[Option, ...] = Field(default=(), exclude_if=lambda options: not options)
    """What each choice for a dropped column would do. They are no part of the digest."""
    people: dict[str, str] = Field(default={}, exclude_if=lambda people: not people)
    """The display names of users and groups, by URN. They are no part of the digest."""


class PlanSummary(Value):
    """A plan in brief, with the address of the whole in the store."""

    address: str
    digest: str
    consumers: int
    unowned: int
    lineage_complete: bool
    open_findings: int
    awaited_findings: int
    """The open findings outside repositories whose pull request was declined."""
    lineage_findings: int
    first_findings: tuple[RunFinding, ...]
    forecast: ForecastSummary | None = None
    """What an approval of this plan also covers. The digest includes it."""
    tables: dict[str, "PlanSummary"] = Field(default={}, exclude_if=lambda tables: not tables)
    """Of a burst: each table's own plan, by its run's id."""
    people: dict[str, str] = Field(default={}, exclude_if=lambda people: not people)
    """The first of the plan's display names."""
