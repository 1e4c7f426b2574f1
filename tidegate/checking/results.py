"""What `check` answers."""

from typing import Literal

from pydantic import Field

from tidegate.catalog.impact.model import Assessment
from tidegate.core.changes import Change, Redefine, Rename
from tidegate.core.value import Value
from tidegate.patching.model import Finding, Note

Verdict = Literal["breaks", "unknown", "changes", "unaffected"]
VERDICTS: tuple[Verdict, ...] = ("breaks", "unknown", "changes", "unaffected")
FailOn = Literal["breaks", "unknown", "changes"]
"""The mildest verdict that blocks a branch."""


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
    columns: dict[str, str] = {}
    """All of its columns on the base, with their types where known; none if some are unknown."""

    @property
    def structural_changes(self) -> tuple[Change, ...]:
        """The columns that are dropped, renamed or retyped."""
        return tuple(each for each in self.changes if not isinstance(each, Redefine))

    @property
    def renames(self) -> tuple[Rename, ...]:
        return tuple(each for each in self.changes if isinstance(each, Rename))

    @property
    def lost_columns(self) -> tuple[tuple[str, str], ...]:
        """Its name with each column that may break a reader; nothing if more than those may."""
        changes = () if self.removed or self.doubt else self.structural_changes
        return tuple((self.table, each.column) for each in changes)

    @property
    def may_break(self) -> bool:
        """Whether the branch removes, renames or retypes the table or a column of it."""
        return self.removed or bool(self.structural_changes)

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


class Exposure(Value):
    """A dashboard or the like that a YAML file declares, and that a change reaches."""

    name: str
    type: str = ""
    causes: tuple[str, ...] = ()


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
    exposures: tuple[Exposure, ...] = ()
    """Those for which the file stands, if its verdict rests on nothing else."""
    at_risk: bool = False
    """Of an unknown one: the branch removes, renames or retypes something that it may use."""
    lost_columns: tuple[tuple[str, str], ...] = ()
    """Tables and columns. If these are retired on purpose, nothing in the file blocks."""
    accepted: bool = False
    blocks: bool = False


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
    owner_names: tuple[str, ...] = ()
    """What DataHub calls them, in the same order."""
    accepted: bool = False
    blocks: bool = False


class CatalogImpact(Value):
    """What DataHub adds about one changed table."""

    table: str
    urn: str = ""
    sql_names: tuple[str, ...] = ()
    """All that SQL calls it, if it has several names."""
    outside: tuple[OutsideConsumer, ...] = ()
    assessment: Assessment | None = None
    doubt: str = ""
    """Why there may be more consumers outside."""
    blocks: bool = False
    """Whether the branch is blocked because DataHub leaves the table undecided."""

    @property
    def is_undecided(self) -> bool:
        """Whether DataHub cannot name all consumers, or shows a fault such as a failing test."""
        is_blocked = self.assessment is not None and self.assessment.verdict == "blocked"
        return is_blocked or bool(self.doubt)


class Acceptance(Value):
    """Somebody's word that a break is intended."""

    name: str
    """A changed table, one of its columns as `table.column`, or a consumer.

    `retired:table.column` accepts only its loss from a stored table, and readers that do not
    say which columns they use.
    """
    reason: str = ""
    commit: str = ""
    """The commit whose trailer says so; empty for `--accept`."""
    applies: bool = False
    """Whether it names something in the report and, as a trailer, gives a reason."""


class CheckReport(Value):
    """The changed tables, and the verdict on each consumer."""

    tables: tuple[ChangedTable, ...] = ()
    consumers: tuple[ConsumerFile, ...] = ()
    notes: tuple[Note, ...] = ()
    coverage: Coverage = Coverage()
    datahub: tuple[CatalogImpact, ...] | None = None
    """None if DataHub was not asked."""
    acceptances: tuple[Acceptance, ...] = ()
    fixed: tuple[str, ...] = ()
    """The files that `--fix` patched before this report was made."""
    fix_ran: bool = False
    edited_sql: tuple[str, ...] = Field(default=(), exclude=True)
    """The SQL files that the branch edits."""

    @property
    def verdict(self) -> Verdict | Literal["harmless"]:
        """The worst verdict, accepted or not; `harmless` if no table changes."""
        found = {each.verdict for each in self.consumers} | {each.verdict for each in self.outside}
        found |= {"unknown" for each in self.datahub or () if each.is_undecided}
        worst = (each for each in VERDICTS[:-1] if each in found)
        return next(worst, "unaffected" if self.tables else "harmless")

    @property
    def outside(self) -> list[OutsideConsumer]:
        return [each for table in self.datahub or () for each in table.outside]

    @property
    def blocks(self) -> bool:
        """Whether the branch should not be merged, as `policy.decide` has marked it."""
        in_datahub = any(each.blocks for each in self.datahub or ())
        in_folder = any(each.blocks for each in self.consumers)
        return in_folder or in_datahub or any(each.blocks for each in self.outside)

    def having(self, verdict: Verdict) -> tuple[ConsumerFile, ...]:
        return tuple(each for each in self.consumers if each.verdict == verdict)


class CheckedCommit(Value):
    """A past commit, with the report that it would have had as a branch."""

    commit: str
    date: str
    subject: str
    report: CheckReport
