"""The two strategies of a change, and what a direct one is to alter."""

from typing import Literal

from tidegate.catalog.model import Dataset
from tidegate.core.changes import Move
from tidegate.core.value import Value
from tidegate.patching.refactoring.model import Boundary
from tidegate.runs.altered import TableProgress

Strategy = Literal["auto", "direct", "staged"]
MAX_REASON_LENGTH = 1000


class Intent(Value):
    """How a person wants a change made, and why. What 0.1.0 started is staged."""

    strategy: Strategy = "staged"
    reason: str = ""
    move: Move | None = None
    """The table's new name, which only a direct change can give it."""


STAGED = Intent()


class StrategyChoice(Value):
    """The strategy that a change takes, and a sentence that says why."""

    strategy: Literal["direct", "staged"]
    why: str

    def __str__(self) -> str:
        return f"{self.strategy}. {self.why}"


class ColumnNotes(Value):
    """What ingestion says of a column. DataHub loses it when the column gets another name."""

    labels: tuple[str, ...] = ()
    description: str = ""


class AlteredTable(Value):
    """A table in DataHub that a direct change alters."""

    dataset: Dataset
    moves: dict[str, str | None] = {}
    """Each column that goes, and the one that takes its place."""
    moved_to: str | None = None
    notes: dict[str, ColumnNotes] = {}
    """By the old name."""


class Obstacle(Value):
    """Why a direct change is not safe."""

    cause: str
    """A name for it that stays the same when the figures move."""
    text: str


class DirectPlan(Value):
    """What one pull request would do, and what stands against it."""

    repository: str | None = None
    commit: str = ""
    tables: tuple[AlteredTable, ...] = ()
    """The changed table, and then those downstream that the change passes through."""
    read_outside: dict[str, str] = {}
    boundaries: tuple[Boundary, ...] = ()
    obstacles: tuple[Obstacle, ...] = ()


class DirectSummary(Value):
    """A direct plan in brief."""

    commit: str = ""
    kept: str = ""
    """A digest of the tables that must keep their columns."""
    boundaries: int = 0
    leaves_readers: bool = False
    """Something that the pull request does not edit may read the changed table."""
    tables: tuple[TableProgress, ...] = ()
    late_readers: tuple[str, ...] | None = None
    """Those that appeared while the pull request was open. None until it is merged."""

    @property
    def unshown(self) -> list[str]:
        return [each.table for each in self.tables if each.shown_in is None]

    @property
    def repaired(self) -> tuple[TableProgress, ...]:
        """The tables whose readers the pull request has seen to, so that no drift run need."""
        if self.late_readers:
            return ()
        return self.tables[1:] if self.leaves_readers else self.tables
