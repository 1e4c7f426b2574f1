"""What DataHub said about a table when something was decided, in a form that can be compared."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from tidegate.core.value import Value

FactName = Literal["schema", "terms", "table_terms", "lineage", "owners", "assertions"]
"""`terms` are the terms and tags on the columns, and `table_terms` those on the table itself."""


class FactItem(Value):
    """One column, label, consumer, owner or assertion."""

    key: str
    """A URN, or a column's name."""
    column: str = ""
    """The column that carries the label."""
    state: str = ""
    """A column's type, or `failing` for an assertion."""
    name: str = ""
    """What people call it. It is no part of the fact, so a new name changes nothing."""


class Fact(Value):
    """One list that DataHub holds about a table, such as its columns or its owners."""

    fingerprint: str
    count: int
    items: tuple[FactItem, ...] = ()
    """All of them, or only the first if there is a list digest in `sketch`."""
    sketch: tuple[str, ...] = ()
    """The digest of a list that is too long to keep: it can name the entries that changed."""
    unknown: str | None = None
    """Why the list may be incomplete."""
    has_full_types: bool = Field(default=False, exclude_if=lambda has: not has)
    """Without it, a column's type is DataHub's native one, which for Avro is not all of it."""


class CatalogFingerprint(Value):
    """The facts about one table at one moment."""

    version: Literal[1] = 1
    dataset: str
    columns: tuple[str, ...] = ()
    """Whose terms and tags count. Empty means every column."""
    by_name: dict[FactName, Fact]
    deleted: bool = False
    """DataHub no longer has the table, so there are no facts."""

    @property
    def fingerprints(self) -> dict[FactName, str]:
        return {name: fact.fingerprint for name, fact in self.by_name.items()}

    @property
    def terms(self) -> tuple[str, ...]:
        """The URNs of the glossary terms on the columns, without the tags."""
        labels = self.by_name.get("terms")
        keys = {item.key for item in labels.items} if labels else set()
        return tuple(sorted(key for key in keys if key.startswith("urn:li:glossaryTerm:")))


class FactDifference(Value):
    """One item that was added, removed or changed."""

    fact: FactName
    how: Literal["added", "removed", "changed"]
    item: FactItem | None
    """None stands for those that a list digest could not name."""
    text: str
    """A clause such as `the term PII was removed from email`."""


class FactComparison(Value):
    """The result of comparing one fact between two fingerprints."""

    fact: FactName
    outcome: Literal["same", "changed", "unknown"]
    text: str
    """One sentence of bounded length. It quotes names from the catalog, unescaped."""
    differences: tuple[FactDifference, ...] = ()


class ApprovalBaseline(Value):
    """The catalog fingerprint on which a waiting run's plan rests, as the run last read it."""

    facts: str
    """The fingerprint's address in the store."""
    plan: str
    looked_at: datetime
    occasion: str
    approved: bool
    """Whether the plan was approved at that time."""
    shifts: int = 0
    """How often the facts changed under an approval. It is part of the plan's digest."""
    changed: str | None = None
    """What changed, until the plan is approved again."""
