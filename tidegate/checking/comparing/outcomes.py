"""What a branch does to one definition."""

from dataclasses import dataclass, field

from tidegate.checking.definitions.model import Definition
from tidegate.checking.queries.differences import Difference
from tidegate.checking.queries.shapes import Shape
from tidegate.checking.results import Verdict
from tidegate.code.problems import Problem


@dataclass
class DefinitionOutcome:
    """What the branch does to one definition, and the verdict on it as a consumer."""

    definition: Definition
    before: Shape | None = None
    after: Shape | None = None
    difference: Difference | None = None
    edited: bool = False
    doubt: str = ""
    former_name: str = ""
    """Set if `ref` still finds it, and the warehouse no longer has it where it was."""
    fate: str = ""
    verdict: Verdict | None = None
    """None for a definition that reads no change."""
    notes: list[Problem] = field(default_factory=list)
    reads: list["DefinitionOutcome"] = field(default_factory=list, repr=False)
    causes: tuple[str, ...] = ()
    """The tables whose own edits lead to its verdict, or else to its change, however far up."""
    change_causes: tuple[str, ...] = ()
    """The tables whose own edits change its table in any way."""
    layout_causes: tuple[str, ...] = ()
    """Those whose edits remove it, or add, remove, rename, move or retype its columns."""
    at_risk: bool = False
    """Of an unknown one: the branch removes, renames or retypes something that it may use."""
    is_evaluated: bool = True
    """False if all that is known is that its rows may differ. Its shapes then list no columns."""

    @property
    def removed(self) -> bool:
        """Whether the branch no longer has it."""
        return self.before is not None and self.after is None

    @property
    def differs(self) -> bool:
        """Whether its readers see anything else than they did."""
        return self.before != self.after

    @property
    def is_change(self) -> bool:
        """Whether the branch does more to it than add columns."""
        return self.removed or bool(self.difference)

    @property
    def changes_rows(self) -> bool:
        """Whether it may have other rows."""
        return self.difference is not None and self.difference.rows

    @property
    def changes_layout(self) -> bool:
        """Whether it comes or goes, or the names, order or types of its columns may differ."""
        if not (self.before and self.after):
            return self.differs
        was, now = ([(e.key, e.exact) for e in each.live] for each in (self.before, self.after))
        is_as_open = bool(self.before.rests) == bool(self.after.rests)
        return was != now or not is_as_open or bool(self.risky_names)

    @property
    def risky_names(self) -> set[str]:
        """The lower-case names of its columns that are, or may be, gone, respelled or retyped."""
        if not self.after:
            return set()
        changes = self.difference.changes if self.difference else ()
        return {
            *(each.column.lower() for each in changes if each.kind != "redefine"),
            *(each.key for each in self.after.columns if each.may_be_gone),
            *(name for rest in self.after.rests for name in rest.doubted),
        }
