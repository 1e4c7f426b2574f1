"""Works out which items of one statement go with some columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from tidegate.code.sql.analysis import Analysis
from tidegate.code.sql.expressions import star_columns
from tidegate.code.sql.relations import Column, Combined, Computed, Passed, Unplaced


@dataclass(frozen=True, eq=False)
class Cut:
    """Where a statement stops giving a column: at its item, or at a star that leaves it out."""

    node: exp.Expr
    column: Column

    @property
    def is_at_star(self) -> bool:
        return not isinstance(self.column.origin, Computed)


class Removal:
    """What goes from a statement: labelled columns, its cuts, and all that passes those on."""

    def __init__(self, analysis: Analysis, cuts: Sequence[Cut] = ()) -> None:
        self.analysis = analysis
        self._items = {id(each.node) for each in cuts if not each.is_at_star}
        self._left_out = {id(each.column.origin) for each in cuts if each.is_at_star}
        self._meant = {id(e.identifier): e.column for e in analysis.references if not e.fields}
        self._lost: dict[int, bool] = {}
        # A star cannot leave out what no longer reaches it.
        self.cuts = [each for each in cuts if not (each.is_at_star and self.is_lost(each.column))]

    @property
    def outputs(self) -> Sequence[Column]:
        """The statement's columns beforehand."""
        return self.analysis.result.columns if self.analysis.result else ()

    def is_lost(self, column: Column | None) -> bool:
        """Whether a name can no longer mean this column."""
        if column is None or column.origin is None:
            return bool(column and column.label)
        if id(column.origin) not in self._lost:
            self._lost[id(column.origin)] = self._has_lost_origin(column)
        return self._lost[id(column.origin)]

    def _has_lost_origin(self, column: Column) -> bool:
        match column.origin:
            case Passed(inner) | Unplaced(Column() as inner):
                return self.goes(inner)
            case Unplaced(_, among):
                return any(map(self.goes, among))
            case Combined(branches):
                return any(map(self.goes, branches))
            case Computed(node):
                return id(node) in self._items or self.is_lost(self.value_of(node))
        return False

    def goes(self, column: Column | None) -> bool:
        """Whether a query no longer gives this output."""
        return bool(column and id(column.origin) in self._left_out) or self.is_lost(column)

    def value_of(self, item: exp.Expr) -> Column | None:
        """The column that an item only passes on, under any name."""
        value = item.unalias().unnest()
        return self._meant.get(id(value.this)) if isinstance(value, exp.Column) else None

    @cached_property
    def items(self) -> list[exp.Expr]:
        """The items that go from select lists, and from the EXCLUDE and RENAME lists of stars."""
        found = {
            id(each.origin.node): each.origin.node
            for scope in self.analysis.scopes.values()
            for each in scope.outputs
            if isinstance(each.origin, Computed) and self.is_lost(each)
        }
        for reference in self.analysis.references:
            if not reference.is_value and self.is_lost(reference.column):
                node = reference.identifier
                while isinstance(node.parent, exp.Column | exp.Alias):
                    node = node.parent
                if node.arg_key in ("except_", "rename"):
                    found[id(node)] = node
        return [each for each in found.values() if not self._is_inside(each.parent, found)]

    def holds(self, node: exp.Expr | None) -> bool:
        """Whether a node goes with one of the items."""
        return self._is_inside(node, self._by_id)

    @cached_property
    def _by_id(self) -> dict[int, exp.Expr]:
        return {id(each): each for each in self.items}

    @staticmethod
    def _is_inside(node: exp.Expr | None, items: dict[int, exp.Expr]) -> bool:
        while node is not None and id(node) not in items:
            node = node.parent
        return node is not None

    def last_cuts(self, column: Column) -> Iterator[Cut]:
        """The last place that gives an output; one for each branch of a union."""
        match column.origin:
            case Computed(node):
                yield Cut(node, column)
            case Combined() | Unplaced():
                for each in branches_of(column):
                    yield from self.last_cuts(each)
            case _:
                yield from (Cut(star, column) for star in self._stars_giving(column))

    def earlier_cuts(self, cut: Cut) -> list[Cut]:
        """The nearest items from which a cut's column comes; none if a table gives it."""
        column = cut.column if cut.is_at_star else self.value_of(cut.node)
        if column and isinstance(column.origin, Passed):
            column = column.origin.column
        found: list[Cut] = []
        for each in self.last_cuts(column) if column else ():
            items = self.earlier_cuts(each) if each.is_at_star else [each]
            if not items:
                return []
            found += items
        return found

    def _stars_giving(self, column: Column) -> Iterator[exp.Expr]:
        for each in self.analysis.derivations:
            scope = self.analysis.scopes.get(id(each.node))
            for node in each.node.expressions if scope else ():
                given = star_columns(node, scope) if scope and node.is_star else None
                if any(e.origin is column.origin for e in given or ()):
                    yield node


def branches_of(column: Column) -> list[Column]:
    """The columns that a union stacks. Where their places are unknown, those of its name."""
    match column.origin:
        case Combined(branches):
            return [each for each in branches if each]
        case Unplaced(_, among):
            return [each for each in among if each.name == column.name]
    return []


def with_constants(removal: Removal) -> Removal:
    """Also remove the `null` with which another branch of a union stands in for a lost column."""
    cuts = [
        cut
        for union in removal.analysis.derivations
        if isinstance(union.node, exp.SetOperation)
        for column in filter(removal.is_lost, union.columns)
        for cut in removal.last_cuts(column)
        if not cut.is_at_star and _is_constant(cut.node)
    ]
    return Removal(removal.analysis, [*removal.cuts, *cuts]) if cuts else removal


def _is_constant(item: exp.Expr) -> bool:
    value = item.unalias().unnest()
    while isinstance(value, exp.Cast):
        value = value.this.unnest()
    return isinstance(value, exp.Null | exp.Literal | exp.Boolean)
