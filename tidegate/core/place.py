"""Where a table is, once it has gone or somebody has said that it moves."""

from tidegate.core.changes import Move, as_flags
from tidegate.core.value import Value


class Place(Value):
    """What became of a table's name. With no move and not gone, the table is back."""

    is_gone: bool = False
    """DataHub shows it deleted."""
    move: Move | None = None
    """Its whole new name."""
    is_stated: bool = False
    """A person has said that it moves."""
    inferred_because: str | None = None
    candidates: tuple[str, ...] = ()
    """The tables that it may have become, where that is not certain."""
    new_urn: str | None = None
    """None until DataHub shows the new table."""
    new_version: int = 0
    """The version of the new table's schema."""
    former: tuple[str, ...] = ()
    """Names that the run took for the table's, and that no table has now. Code may read them."""
    mistaken: tuple[str, ...] = ()
    """Those of them that another table has."""

    @property
    def is_away(self) -> bool:
        """Whether code that reads the old name is broken, or is about to be."""
        return self.is_gone or self.move is not None

    @property
    def unshown(self) -> Move | None:
        """The stated move, while DataHub does not show it."""
        return None if self.new_urn else self.move

    @property
    def choices(self) -> tuple[str, ...]:
        """The command-line flag for each candidate."""
        return tuple(as_flags([Move(new_table=each)]) for each in self.candidates)

    @property
    def terms(self) -> list[object]:
        """All that the edits depend on."""
        return [self.move.new_table.casefold() if self.move else self.is_gone, self.former]

    def __str__(self) -> str:
        return str(self.move or ("the table is gone" if self.is_gone else "the table is back"))
