"""What `check` answers."""

from typing import Literal

from tidegate.catalog.impact.model import Assessment
from tidegate.core.changes import Change
from tidegate.core.value import Value
from tidegate.patching.model import Finding, Note

Verdict = Literal["breaks", "unknown", "changes", "unaffected"]
VERDICTS: tuple[Verdict, ...] = ("breaks", "unknown", "changes", "unaffected")


class ChangedTable(Value):
    """A table that the branch changes, and how."""

    table: str
    path: str
    changes: tuple[Change, ...] = ()
    removed: bool = False
    fate: str = ""
    """What became of a removed table whose model still exists."""
    rows_change: bool = False
    """A filter, join or grouping changed, here or upstream."""
    doubt: str = ""
    """Why there may be more changes than those listed."""
    inherited: bool = False
    """Its own code is the same; the changes come from what it reads."""

    @property
    def changes_whole(self) -> bool:
        """Whether a consumer may be affected whichever columns it uses."""
        return self.removed or self.rows_change or bool(self.doubt)

    @property
    def descriptions(self) -> tuple[str, ...]:
        if self.removed:
            return (self.fate or "removed",)
        rows = ["its rows may differ"] if self.rows_change else []
        doubt = ["not all of its columns can be compared"] if self.doubt else []
        return (*map(str, self.changes), *rows, *doubt)


class ConsumerFile(Value):
    """A file that reads a changed table, and what becomes of it."""

    path: str
    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    reads: tuple[str, ...] = ()
    """The changed tables that it reads."""
    builds: tuple[str, ...] = ()
    causes: tuple[str, ...] = ()
    """The tables whose own edits lead to this verdict, however far upstream they are."""
    at_risk: bool = False
    """Of an unknown one: the branch removes, renames or retypes something that it may use."""


class Coverage(Value):
    """How much was looked at, and how much of that was decided."""

    files_changed: int = 0
    files_searched: int = 0
    consumers: int = 0
    decided: int = 0
    """Consumers with a verdict other than unknown."""
    not_compared: tuple[str, ...] = ()
    """Changed files in which no table's definition is looked for."""


class OutsideConsumer(Value):
    """A direct reader of a changed table whose code is not in the folder."""

    urn: str
    name: str
    verdict: Verdict
    why: str
    owners: tuple[str, ...] = ()


class CatalogImpact(Value):
    """What DataHub adds about one changed table."""

    table: str
    urn: str = ""
    outside: tuple[OutsideConsumer, ...] = ()
    assessment: Assessment | None = None
    doubt: str = ""
    """Why there may be more consumers outside."""

    @property
    def needs_person(self) -> bool:
        """Whether DataHub shows a reason not to merge unseen."""
        is_blocked = self.assessment is not None and self.assessment.verdict == "blocked"
        return is_blocked or bool(self.doubt or self.outside)


class CheckReport(Value):
    """The changed tables, and the verdict on each consumer."""

    tables: tuple[ChangedTable, ...] = ()
    consumers: tuple[ConsumerFile, ...] = ()
    notes: tuple[Note, ...] = ()
    coverage: Coverage = Coverage()
    datahub: tuple[CatalogImpact, ...] | None = None
    """None if DataHub was not asked."""

    @property
    def verdict(self) -> Verdict | Literal["harmless"]:
        """The worst verdict; `harmless` if no table changes."""
        catalogued = self.datahub or ()
        outside = (each.verdict for table in catalogued for each in table.outside)
        if self.having("breaks") or "breaks" in outside:
            return "breaks"
        if self.having("unknown") or any(each.needs_person for each in catalogued):
            return "unknown"
        if self.having("changes"):
            return "changes"
        return "unaffected" if self.tables else "harmless"

    def having(self, verdict: Verdict) -> tuple[ConsumerFile, ...]:
        return tuple(each for each in self.consumers if each.verdict == verdict)
