"""Gives each column of a resolved query, and its rows, a term that can be compared on its own.

The resolver has said what each name means and where each column comes from. Layout, comments,
aliases, the names of CTEs, the order of ANDs and an ORDER BY without a LIMIT leave no trace.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from tidegate.checking.shapes import Shape, ShapeColumn, UnlistedColumns, digest
from tidegate.code.sql.analysis import Analysis, Reference, start_of
from tidegate.code.sql.dialects import type_name
from tidegate.code.sql.expressions import present
from tidegate.code.sql.relations import (
    Column,
    Combined,
    Computed,
    Derivation,
    Join,
    Origin,
    Passed,
    Picked,
    Relation,
    Unplaced,
)
from tidegate.code.sql.sources import ATTACHED

_CONSTANT_PARTS = (exp.Literal, exp.Null, exp.Boolean, exp.Cast, exp.DataType, exp.DataTypeParam)
_MULTIPLIES_ROWS = (exp.Explode, exp.Unnest, exp.GenerateSeries, exp.Inline)
# What a derivation's inputs and columns already say, or what does not bear on its rows.
_NO_CLAUSES = (
    *ATTACHED,
    *("this", "db", "catalog", "expression", "expressions", "from_", "with_", "windows"),
    *("hint", "hints"),
)


class Terms:
    """The terms of one resolved query, whose tables' columns are labelled with their own terms."""

    def __init__(self, analysis: Analysis, *, trusts_casts: bool) -> None:
        """With `trusts_casts`, a cast to a column's former type gives what the column was."""
        self._analysis = analysis
        self._trusts_casts = trusts_casts
        self._references = {id(each.identifier): each for each in analysis.references}
        self._columns: dict[Origin, ShapeColumn] = {}
        self._rows: dict[Derivation, str] = {}
        self._unplaced: dict[int, str] = {}
        # Inputs come first, so that a long chain of CTEs does not overflow the stack.
        for derivation in analysis.derivations:
            self._rows[derivation] = self._derived_rows(derivation)

    def shape(self, relation: Relation) -> Shape:
        return self.row(relation.columns, self._rows_of(relation))

    def row(self, columns: Sequence[Column], rows: str = "") -> Shape:
        listed = (self.column(each) for each in columns if not each.is_unknown)
        return Shape(rows, tuple(listed), tuple(self._unlisted(e) for e in columns if e.is_unknown))

    def column(self, column: Column) -> ShapeColumn:
        """The term of one column, with what the branch did to it if it still has its name."""
        origin = column.origin
        if origin and origin not in self._columns:
            self._columns[origin] = self._from_origin(origin)
        found: ShapeColumn = self._columns[origin] if origin else column.label
        if found.change and found.star is None and column.star:
            found = replace(found, star=start_of(column.star))
        if column.spelling not in ("", found.name) or column.gone != found.gone:
            found = replace(found, name=column.spelling or found.name, gone=column.gone)
        return found

    def candidates(self, reference: Reference) -> list[Column]:
        """The columns that a name may mean. Where engines disagree, a source's beats an alias."""
        columns = list(reference.match.columns)
        origin = columns[-1].origin if columns else None
        # An output that only repeats a column does not compete with it.
        repeated = self._reference_in(origin.node) if isinstance(origin, Computed) else None
        if repeated and not repeated.fields:
            columns[-1:] = self.candidates(repeated)
        if columns and not (reference.match.ambiguous or isinstance(columns[0].origin, Picked)):
            return columns[:1]
        return list({column.value: column for column in columns}.values())

    def is_cast_back(self, reference: Reference, column: ShapeColumn) -> bool:
        """Whether this use of a retyped column is cast to the type that the column had."""
        node = reference.identifier.parent
        while node and isinstance(node.parent, exp.Paren):
            node = node.parent
        return bool(node and node.parent and self._before_retype(column, node.parent))

    # Columns

    def _from_origin(self, origin: Origin) -> ShapeColumn:
        match origin:
            case Passed(column, position):
                return self.column(column).within(position) if position else self.column(column)
            case Picked(among, name):
                return self._unlisted(among).pick(name)
            case Combined(columns):
                sides = [each and self.column(each) for each in columns]
                found = [*filter(None, sides)] or [ShapeColumn("", "")]
                changed = next((each for each in found if each.change), found[0])
                term = digest(*(each and each.term for each in sides))
                return ShapeColumn(found[0].name, term, change=changed.change, star=changed.star)
            case Unplaced(place, among):
                at = ShapeColumn("", str(place)) if isinstance(place, int) else self.column(place)
                return at.within(self._any_of(among))
            case Computed(node):
                value, name = self._value(node), node.output_name or node.sql(comments=False)
                if value.constant and not node.find(exp.Column):
                    # Macros fill in NULL for columns that they cannot see. Those are not all equal.
                    value = value.within(name.lower())
                return replace(value, name=name)

    def _unlisted(self, column: Column) -> UnlistedColumns:
        match column.origin:
            case Passed(inner, position):
                found = self._unlisted(inner)
                found = found.within(position) if position else found
            case Unplaced(Column() as inner, among):
                found = self._unlisted(inner).within(self._any_of(among))
            case Computed(node):
                found = UnlistedColumns(self._term(node))
            case _:
                found = column.label or UnlistedColumns(column.value)
        return UnlistedColumns(found.term, column.lacks or frozenset(), found.places)

    def _any_of(self, columns: Sequence[Column]) -> str:
        if id(columns) not in self._unplaced:
            self._unplaced[id(columns)] = self.row(columns).content
        return self._unplaced[id(columns)]

    # Expressions

    def _term(self, part: object) -> str:
        if isinstance(part, list):
            return digest(*map(self._term, part))
        return self._value(part).term if isinstance(part, exp.Expr) else str(part).lower()

    def _value(self, node: exp.Expr) -> ShapeColumn:
        if id(node) in self._analysis.whole_rows:
            row = self.row(self._analysis.whole_rows[id(node)][1])
            code = (
                "" if isinstance(node, exp.Identifier) else node.sql(comments=False, normalize=True)
            )
            return ShapeColumn("", digest(code, [each.key for each in row.live], row.content))
        if isinstance(node, exp.Paren | exp.Alias):
            return self._value(node.this)
        if reference := self._reference_in(node):
            return self._referenced(reference)
        constant = all(isinstance(part, _CONSTANT_PARTS) for part in node.walk())
        if not _is_plain_cast(node):
            return ShapeColumn("", self._composite(node), constant=constant)
        inner, kind = self._value(node.this), type_name(node.args["to"])
        if former := self._before_retype(inner, node):
            return former if former.type else replace(former, type=kind)
        if inner.type == kind:
            return inner
        return ShapeColumn("", digest(kind, inner.term), kind, inner.core, constant)

    def _composite(self, node: exp.Expr) -> str:
        if relation := self._analysis.subqueries.get(id(node)):
            shape = self.shape(relation)
            return shape.rows if isinstance(node.parent, exp.Exists) else shape.content
        if isinstance(node, exp.Literal):
            return digest(node.name, node.is_string)
        if isinstance(node, exp.RawString | exp.National | exp.JSONPath):
            return digest(node.sql(comments=False))
        if isinstance(node, exp.Connector):
            return digest(node.key, sorted(map(self._term, node.flatten())))
        parts = sorted((key, part) for key, part in present(node, *ATTACHED).items() if part)
        if isinstance(node, exp.Window) and node.alias:
            # It builds on a window that the select's WINDOW clause defines, before it.
            defined = (node.parent_select or node).args.get("windows") or []
            earlier = defined[: node.index] if node.arg_key == "windows" else defined
            parts.append(("alias", [e for e in earlier if e.name.lower() == node.alias.lower()]))
        return digest(node.key, *((key, self._term(part)) for key, part in parts))

    def _reference_in(self, node: exp.Expr) -> Reference | None:
        if isinstance(node, exp.Column):
            return next(filter(None, map(self._reference_in, node.parts)), None)
        return self._references.get(id(node))

    def _referenced(self, reference: Reference) -> ShapeColumn:
        name, candidates = reference.identifier.name, self.candidates(reference)
        values = {}
        for column in [each for each in candidates if not each.gone] or candidates:
            value = self.column(column)
            # A column of an enclosing query is not the same one of this query's own source.
            if column.source and reference.depth > column.source.depth:
                value = value.within(("outer", reference.depth - column.source.depth))
            values[value.term] = value
        if len(values) == 1:
            value = values.popitem()[1]
            value = replace(value, change="", star=None, gone=False) if value.change else value
        else:
            value = ShapeColumn(name, digest(*values or [name.lower()]))
        fields = [each.name.lower() for each in reference.fields]
        return ShapeColumn(name, digest(value.term, fields)) if fields else value

    def _before_retype(self, column: ShapeColumn, cast: exp.Expr) -> ShapeColumn | None:
        if not (self._trusts_casts and column.former and _is_plain_cast(cast)):
            return None
        return column.former if column.former.type in (type_name(cast.args["to"]), "") else None

    # Rows

    def _rows_of(self, relation: Relation) -> str:
        return self._rows[relation.derivation] if relation.derivation else relation.rows

    def _derived_rows(self, derivation: Derivation) -> str:
        node, shape = derivation.node, self.row(derivation.columns)
        inputs = [self._rows_of(each) for each in derivation.inputs]
        if isinstance(node, exp.Pivot) or not (inputs or isinstance(node, exp.Select)):
            return digest(inputs, self._term(node))
        parts = [*map(self._join, derivation.joins), *self._clauses(node, shape)]
        if isinstance(node, exp.SetOperation):
            parts += [node.key, "" if isinstance(node, exp.Union) else _varying(shape)]
        else:
            computed = [e for e in node.expressions if not isinstance(e, exp.Column)]
            parts += [self._term(e) for e in computed if _holds(e, *_MULTIPLIES_ROWS)]
            if not node.args.get("group") and any(_holds(e, exp.AggFunc) for e in computed):
                parts.append("aggregated")
        return inputs[0] if len(inputs) == 1 and not parts else digest(inputs, parts)

    def _join(self, join: Join) -> object:
        node = join.node
        how = [node.side, node.method, node.kind.replace("INNER", "").replace("OUTER", "")]
        conditions = [self._term(node.args.get(key)) for key in ("on", "match_condition")]
        return join.position, how, [self.column(each).term for each in join.keys], conditions

    def _clauses(self, node: exp.Expr, shape: Shape) -> Iterator[object]:
        """The terms of the clauses that decide which rows there are."""
        clauses = present(node, *_NO_CLAUSES)
        is_distinct = isinstance(clauses.get("distinct"), exp.Distinct)
        is_cut = is_distinct or "limit" in clauses or "offset" in clauses
        for name, clause in sorted(clauses.items()):
            if name == "group":
                keys = [self._key(each, shape) for each in clause.iter_expressions()]
                if clause.args.get("all"):
                    totals = {
                        e.output_name.lower() for e in node.expressions if _holds(e, exp.AggFunc)
                    }
                    keys += _varying(shape, totals)
                yield name, sorted(set(map(str, keys)))
            elif name == "distinct":
                on = isinstance(clause, exp.Distinct) and clause.args.get("on")
                yield name, self._key(on, shape) if on else _varying(shape)
            elif name != "order":
                yield name, self._term(clause)
            elif is_cut:
                yield [self._key(each, shape) for each in clause.expressions]

    def _key(self, part: exp.Expr, shape: Shape) -> object:
        """The term of a key in GROUP BY, ORDER BY or DISTINCT ON, where a number is an output."""
        if isinstance(part, exp.Ordered):
            is_descending = bool(part.args.get("desc"))
            return self._key(part.this, shape), is_descending, part.args.get("nulls_first")
        if isinstance(part, exp.Literal) and part.is_int:
            at = int(part.name)
            is_listed = not shape.rests and 0 < at <= len(shape.live)
            return shape.live[at - 1].term if is_listed else (at, list(shape.values()))
        if isinstance(part, exp.Rollup | exp.Cube | exp.GroupingSets | exp.Tuple):
            return part.key, [self._key(each, shape) for each in part.expressions]
        return self._term(part)


def _varying(shape: Shape, ignored: Collection[str] = ()) -> list[str]:
    """The terms that tell one row from another."""
    terms = {each.term for each in shape.live if not each.constant and each.key not in ignored}
    return sorted(terms | {rest.term for rest in shape.rests})


def _is_plain_cast(node: exp.Expr) -> bool:
    return type(node) is exp.Cast and not node.args.get("format")


def _holds(node: exp.Expr, *kinds: type[exp.Expr]) -> bool:
    """Whether a projection has such a part outside its subqueries and windows."""
    parts = node.walk(prune=lambda part: isinstance(part, exp.Query | exp.Window))
    return any(isinstance(part, kinds) for part in parts)
