"""Earlier decisions, as a new change finds them and as it cites them."""

from datetime import datetime

from tidegate.catalog.fingerprints.model import CatalogFingerprint, FactComparison
from tidegate.core.value import Value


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


class Precedent(Citation):
    """An earlier decision, with how much it resembles the new change."""

    likeness: int
    """From 0 to 100."""
    alike_in: tuple[str, ...]
    facts: tuple[FactComparison, ...]
