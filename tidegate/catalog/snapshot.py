"""The catalog snapshot: all that DataHub says about a table that is to change."""

from datetime import datetime

from tidegate.catalog.fingerprints.model import CatalogFingerprint, FactComparison
from tidegate.catalog.lineage import Impact
from tidegate.catalog.model import Column, Dataset
from tidegate.catalog.usage import Usage
from tidegate.core.changes import Schemas
from tidegate.core.value import Value


class Label(Value):
    """A tag or a glossary term on one column."""

    urn: str
    name: str
    column: str
    holder: str
    """The sibling that carries it."""
    edited: bool = False
    """Added in DataHub itself, not by ingestion."""


class AssertionState(Value):
    """A data quality assertion on the table, and its latest result."""

    urn: str
    description: str = ""
    failing: bool
    result: str | None = None
    """The latest, as DataHub names it: SUCCESS, FAILURE, ERROR or INIT. None if it never ran."""


class Domain(Value):
    """A DataHub domain, such as Finance."""

    urn: str
    name: str


class Citation(Value):
    """A summary of a decision, of bounded size."""

    run_id: str
    document: str
    title: str
    dataset: str
    verdict: str
    rationale: str
    decided_at: datetime
    stale: tuple[str, ...] = ()
    """Why it was marked stale, if it was."""


class EarlierDecision(Value):
    """A decision on this table or on one that shares a term, and what it is compared by."""

    citation: Citation
    kinds: tuple[str, ...]
    """Of its changes: `rename`, `drop` and so on."""
    columns: tuple[str, ...]
    terms: tuple[str, ...]
    facts: CatalogFingerprint


class CatalogSnapshot(Value):
    """A table's schema, lineage, labels, usage and earlier decisions at one moment."""

    taken_at: datetime
    dataset: Dataset
    schema_version: int
    columns: tuple[Column, ...]
    impact: Impact
    schemas: Schemas
    """The table's own, and those of the tables that its direct consumers also read."""
    labels: tuple[Label, ...] = ()
    """On the columns that are to change."""
    assertions: tuple[AssertionState, ...] = ()
    usage: Usage | None = None
    """Over the 30 days up to the newest statistics. None is unknown, never zero."""
    usage_refused: bool = False
    """The token may not view usage statistics, so there may be some."""
    domains: dict[str, tuple[Domain, ...]] = {}
    """By the URN of the table and of each consumer that has any. Siblings share theirs."""
    production_ml: tuple[str, ...] = ()
    """The consumers that are ML models, groups or deployments, and are in production."""
    subtypes: dict[str, tuple[str, ...]] = {}
    """By URN, as the sources name them: `Report`, `View` and so on."""
    parents: dict[str, tuple[str, ...]] = {}
    """Every lineage edge of the walk, by its downstream end, soft-deleted assets included.

    Being siblings is no edge: an asset that was reached only through its sibling has no entry.
    """
    earlier: tuple[EarlierDecision, ...] = ()
    """The decisions that may serve as precedent."""


class Precedent(Citation):
    """An earlier decision, with how much it resembles the new change."""

    likeness: int
    """From 0 to 100."""
    alike_in: tuple[str, ...]
    facts: tuple[FactComparison, ...]
