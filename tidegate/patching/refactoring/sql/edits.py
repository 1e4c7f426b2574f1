"""Proposes the edits that take a new name through one statement. The proof judges them all."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto

from sqlglot import exp

from tidegate.code.edits import Splice, disjoint
from tidegate.code.sql.analysis import span_of
from tidegate.code.sql.expressions import star_columns
from tidegate.code.sql.relations import Column, Combined, Computed, Passed, Unplaced
from tidegate.code.sql.script import Statement
from tidegate.patching.sql.changed_table import ColumnChange
from tidegate.patching.sql.edits import Editor
from tidegate.patching.sql.resolving import PatchAnalysis

_Items = Sequence[tuple[exp.Expr, ColumnChange]]
"""Items of select lists, each with the change of the column that it names."""


class Aim(Enum):
    """What is to become of a statement's output."""

    DEFINE = auto()
    """It builds the changed table, so it gives the new names."""
    CARRY = auto()
    """A column that it passes on unchanged takes the new name."""
    KEEP = auto()
    """It gives the old names."""


class RenameEditor(Editor):
    """Renames each use of a column, for as far as select lists pass it on under its own name."""

    def __init__(self, statement: Statement, analysis: PatchAnalysis) -> None:
        super().__init__(statement, analysis)
        self._renames = {k: e for k, e in analysis.catalog.old_names.items() if e.renamed}
        self._meant = {id(each.identifier): each.column for each in analysis.references}
        self._starts: dict[int, ColumnChange] = {}
        """By the node's id: the items at which the new name begins."""
        self._stops: set[int] = set()
        """Those that give the old name back."""

    def proposals(self, aim: Aim) -> Iterator[tuple[Splice, ...]]:
        """Unproved edits, the tidiest first."""
        result = self._analysis.result
        outputs = self._with_changes(result.columns if result else ())
        if aim is Aim.KEEP:
            ours = (column for column, _ in outputs if self._pending(column, set()))
            yield from self._renamed(stops=[n for e in ours for n in self._outermost(e)[:1]])
        elif aim is Aim.CARRY:
            yield from self._renamed(starts=list(self._in_other_branches()))
            yield from self._renamed()
        else:
            last = [(self._outermost(column), change) for column, change in outputs]
            first = [self._aliases(column) for column, _ in outputs]
            for chosen in (
                [(own or items[:1], e) for own, (items, e) in zip(first, last, strict=True)],
                [(items[:1], change) for items, change in last],
                last,
            ):
                yield from self._renamed(starts=[(n, e) for items, e in chosen for n in items])
            yield tuple(self._at_last_stars())

    def _renamed(
        self, starts: _Items = (), stops: Sequence[exp.Expr] = ()
    ) -> Iterator[tuple[Splice, ...]]:
        self._starts = {id(node): change for node, change in starts}
        self._stops = set(map(id, stops))
        uses = self._edit(set()).splices
        items = [each.origin.node for each in self._listed() if isinstance(each.origin, Computed)]
        for drops_aliases in (True, False):
            names = (self._name(node, drops_aliases) for node in items)
            yield disjoint([*uses, *filter(None, names)])
        self._starts, self._stops = {}, set()

    def _listed(self) -> Iterator[Column]:
        """The outputs of each select list that have a changed column's name."""
        for scope in self._analysis.scopes.values():
            yield from (column for column, _ in self._with_changes(scope.outputs))

    def _with_changes(self, columns: Sequence[Column]) -> list[tuple[Column, ColumnChange]]:
        named = ((column, self._renames.get(column.name.lower())) for column in columns)
        return [(column, change) for column, change in named if change]

    def _name(self, item: exp.Expr, drops_alias: bool) -> Splice | None:
        """The edit of an item's alias, where it is to give the new name."""
        value, speller = item.unalias(), self._speller
        arriving = self._pending(self._value_of(item), set())
        change = self._starts.get(id(item), arriving)
        own = span_of(value.this) if isinstance(value, exp.Column) else None
        if change is None or id(item) in self._stops:
            return None
        if not isinstance(item, exp.Alias):
            name = f" {speller.keyword('as')} {speller.new_name(change, value.this)}"
            return Splice(own[1], own[1], name) if own and not arriving else None
        if (alias := span_of(item.args["alias"])) is None:
            return None
        if drops_alias and own and (arriving or value.name.lower() == change.new_name.lower()):
            between = self._statement.script[own[1] : alias[0]]
            if between.strip().lower() in ("", "as"):
                return Splice(own[1], alias[1], "")
        return Splice(*alias, speller.new_name(change, item.args["alias"]))

    def _pending(self, column: Column | None, restored: set[int]) -> ColumnChange | None:
        """The rename that a column has come by, through stars, CTEs and subqueries."""
        while column and not column.label:
            item, inputs = self._step(column)
            if id(item) in self._starts or id(item) in self._stops:
                return self._starts.get(id(item))
            column = next(iter(inputs), None)
        return column.label if column and column.label.renamed else None

    def _gives_its_name(self, identifier: exp.Expr) -> bool:
        return id(identifier.parent) in self._stops

    def _step(self, column: Column) -> tuple[exp.Expr | None, list[Column]]:
        """The item that names a column here, if any, and the columns whose name it has taken."""
        item: exp.Expr | None = None
        inputs: list[Column | None] = []
        match column.origin:
            case Passed(inner) | Unplaced(Column() as inner):
                inputs = [inner]
            case Combined(branches):
                inputs = list(branches)
            case Computed(node):
                item, inputs = node, [self._value_of(node)]
        return item, [e for e in inputs if e and e.name.lower() == column.name.lower()]

    def _value_of(self, item: exp.Expr) -> Column | None:
        """The column that an item passes on under its own name."""
        value = item.unalias()
        if isinstance(value, exp.Column) and value.name.lower() == item.alias_or_name.lower():
            return self._meant.get(id(value.this))
        return None

    def _outermost(self, column: Column) -> list[exp.Expr]:
        """The last item that names a column; one for each branch of a union."""
        item, inputs = self._step(column)
        return [item] if item else [node for each in inputs for node in self._outermost(each)]

    def _aliases(self, column: Column) -> list[exp.Expr]:
        """The aliases at which the statement gives a column its name; none if a table does."""
        item, inputs = self._step(column)
        if not inputs:
            return [item] if isinstance(item, exp.Alias) else []
        found = [self._aliases(each) for each in inputs]
        return [node for each in found for node in each] if found[0] else []

    def _in_other_branches(self) -> Iterator[tuple[exp.Expr, ColumnChange]]:
        """Where a union's first branch has the new name, the others should say so too."""
        for union in self._analysis.derivations:
            if not isinstance(union.node, exp.SetOperation):
                continue
            for column, change in self._with_changes(union.columns):
                if self._pending(column, set()):
                    items = (n for e in self._step(column)[1][1:] for n in self._outermost(e))
                    by_name = union.node.args.get("by_name")
                    yield from ((n, change) for n in items if by_name or isinstance(n, exp.Alias))

    def _at_last_stars(self) -> Iterator[Splice]:
        """Where only stars pass the columns on, have the last one rename them."""
        select = self._statement.tree
        while select and not isinstance(select, exp.Select):
            select = select.this if isinstance(select, exp.Query) else select.expression
        scope = self._analysis.scopes.get(id(select))
        # The star editor writes `new_name AS old_name`.
        aliases = {k: ColumnChange(e.new_name, e.old_name) for k, e in self._renames.items()}
        for node in select.expressions if select else ():
            if scope and node.is_star and (columns := star_columns(node, scope)):
                labelled = [each._replace(label=aliases.get(each.name.lower())) for each in columns]
                if any(each.label for each in labelled):
                    yield from filter(None, [self._stars.restore(node, labelled)])
