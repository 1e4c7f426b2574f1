"""The other runs that a run has to do with: its attempts, its rivals, and its burst."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from tidegate.runs.state import Run


class Relation(StrEnum):
    """What another run is to this one."""

    EARLIER_ATTEMPT = "earlier_attempt"
    LATER_ATTEMPT = "later_attempt"
    HOLDS_COLUMN = "holds_column"
    HELD_COLUMN = "held_column"
    JOINED = "joined"
    ASKED = "asked"
    ANSWERED = "answered"
    BURST = "burst"
    SET_ASIDE = "set_aside"
    TABLE = "table"


@dataclass(frozen=True)
class Relative:
    """Another run, as it is now."""

    relation: Relation
    run: Run


@dataclass(frozen=True)
class Relatives:
    """All that the rest of the world means for what can be done with a run."""

    runs: tuple[Relative, ...] = ()
    """Those of one relation come oldest first."""
    outdated: str | None = None
    """Why the run's change no longer fits the table, if it does not."""

    def last(self, *relations: Relation) -> Run | None:
        """The newest run that has one of these relations."""
        return max(self._among(relations), key=lambda run: run.started_at, default=None)

    @property
    def successor(self) -> Run | None:
        """The run in which the work has gone on."""
        return self.last(Relation.LATER_ATTEMPT, Relation.ANSWERED)

    @property
    def holder(self) -> Run | None:
        """The open run that would block a new attempt."""
        return self.last(Relation.HOLDS_COLUMN)

    @property
    def bar_new_attempt(self) -> bool:
        """Whether starting again from this run is pointless, or would be refused."""
        return bool(self.successor or self.holder or self.outdated)

    def _among(self, relations: Collection[Relation]) -> list[Run]:
        return [each.run for each in self.runs if each.relation in relations]
