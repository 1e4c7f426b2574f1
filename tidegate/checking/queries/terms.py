"""Gives each column of a resolved query a term that can be compared on its own.

The resolver has said what each name means and where each column comes from. Layout, comments,
aliases, the names of CTEs, and the order of ANDs or of the sides of `=` leave no trace.
"""

from abc import ABC, abstractmethod
from collections.abc import MutableMapping, Sequence
from dataclasses import replace

from sqlglot import exp

from tidegate.checking.queries.shapes import Shape, ShapeColumn, UnlistedColumns, digest
from tidegate.code.sql.analysis import Analysis, Reference, Role, start_of
from tidegate.code.sql.dialects import Rules, type_name
from tidegate.code.sql.expressions import present
from tidegate.code.sql.relations import (
    Column,
    Combined,
    Computed,
    Origin,
    Passed,
    Picked,
    Relation,
    Source,
    Unplaced,
)
from tidegate.code.sql.retypes import typed_by
from tidegate.code.sql.sources import ATTACHED

_CONSTANT_PARTS = (exp.Literal, exp.Null, exp.Boolean, exp.Cast, exp.DataType, exp.DataTypeParam)
_SPELLED = (exp.Column, exp.Literal, exp.Var, exp.Anonymous, exp.Boolean, exp.Identifier)
_GIVE_TEXT = (exp.MD5, exp.Lower, exp.Upper)
CASE_SENSITIVE = (
    *(exp.RawString, exp.National, exp.ByteString, exp.UnicodeString, exp.Heredoc, exp.JSONPath),
)
"""The texts, beside plain strings, in which case counts."""
NULL = "null"
"""The formula of a bare NULL."""


class ColumnTerms(ABC):
    """The terms of one query's columns. Its tables' columns are labelled with their own terms."""

    def __init__(self, analysis: Analysis, rules: Rules, *, trusts_casts: bool) -> None:
        """With `trusts_casts`, a cast of a column whose type was unknown gives what it was."""
        self._analysis = analysis
        self._rules = rules
        self._trusts_casts = trusts_casts
        self._references = {id(each.identifier): each for each in analysis.references}
        self._columns: MutableMapping[Origin, ShapeColumn] = {}
        self._unplaced: dict[int, str] = {}

    @abstractmethod
    def shape(self, relation: Relation) -> Shape:
        """The terms of a relation's rows and columns."""

    @abstractmethod
    def _place(self, source: Source) -> object:
        """What tells a source's columns from those of its neighbours; false if nothing has to."""

    @abstractmethod
    def _rows_under(self, window: exp.Window) -> str:
        """The term for the rows that a window function looks at."""

    def row(self, columns: Sequence[Column], rows: str = "") -> Shape:
        """The shape of these columns."""
        listed = (self.column(each) for each in columns if not each.is_unknown)
        return Shape(rows, tuple(listed), tuple(self._unlisted(e) for e in columns if e.is_unknown))

    def column(self, column: Column) -> ShapeColumn:
        """The term of one column, with what the branch did to it if it still has its name."""
        origin = column.origin
        if origin and origin not in self._columns:
            self._columns[origin] = self._from_origin(origin, column.source)
        found: ShapeColumn = self._columns[origin] if origin else column.label
        if found.change and found.star is None and column.star:
            found = found.but(star=start_of(column.star))
        if column.spelling not in ("", found.name) or column.gone != found.gone:
            found = found.but(name=column.spelling or found.name, gone=column.gone)
        return found

    def candidates(self, reference: Reference) -> list[Column]:
        """The columns that a name may mean. Where engines disagree, a source's beats an alias."""
        columns = list(reference.match.columns)
        origin = columns[-1].origin if columns else None
        if isinstance(origin, Computed) and self._means_alias(reference, origin.node):
            return columns[-1:]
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

    def _means_alias(self, reference: Reference, output: exp.Expr) -> bool:
        """Whether a name is taken for an output's alias, and not for an unlisted column.

        A table seldom has a column that its reader makes anew, unless the reader makes it from it.
        """
        *guesses, _ = reference.match.columns
        is_too_early = reference.role in (Role.OUTPUT, Role.FILTER, Role.JOIN)
        if not guesses or (is_too_early and not self._rules.has_lateral_aliases):
            return False
        name = reference.identifier.name.lower()
        return all(isinstance(each.origin, Picked) for each in guesses) and not any(
            each.name.lower() == name for each in output.find_all(exp.Column)
        )

    # Columns

    def _from_origin(self, origin: Origin, source: Source | None) -> ShapeColumn:
        match origin:
            case Passed(column, position):
                place, value = self._place(source) if source else position, self.column(column)
                # A join may leave NULL in the place of a constant.
                return value.within(place).but(constant=False) if place else value
            case Picked(among, name):
                return self._unlisted(among).pick(name)
            case Combined(columns):
                return _combined([each and self.column(each) for each in columns])
            case Unplaced(place, among):
                at = ShapeColumn("", str(place)) if isinstance(place, int) else self.column(place)
                return at.within(self._any_of(among))
            case Computed(node):
                return self._output(node)

    def _output(self, node: exp.Expr) -> ShapeColumn:
        value, name = self.value(node), node.output_name or node.sql(comments=False)
        if NULL in value.formulas and value.constant and not node.find(exp.Column):
            # Macros fill in NULL for columns that they cannot see. Those are not all equal.
            value = value.within(name.lower())
        named = node.args.get("alias") if isinstance(node, exp.Alias) else node.args.get("this")
        has_case = self._rules.folds_to and isinstance(node, exp.Alias | exp.Column)
        exact = self._rules.key_of(named) if has_case and named else ""
        return value.but(name=name, exact=exact)

    def _unlisted(self, column: Column) -> UnlistedColumns:
        match column.origin:
            case Passed(inner, position):
                place = self._place(column.source) if column.source else position
                found = self._unlisted(inner).within(place) if place else self._unlisted(inner)
            case Unplaced(Column() as inner, among):
                found = self._unlisted(inner).within(self._any_of(among))
            case Computed(node):
                found = UnlistedColumns(self._term(node))
            case _:
                found = column.label or UnlistedColumns(column.value)
        return replace(found, lacks=column.lacks or frozenset())

    def _any_of(self, columns: Sequence[Column]) -> str:
        if id(columns) not in self._unplaced:
            self._unplaced[id(columns)] = self.row(columns).content
        return self._unplaced[id(columns)]

    # Expressions

    def _term(self, part: object) -> str:
        if isinstance(part, list):
            return digest(*map(self._term, part))
        return self.value(part).term if isinstance(part, exp.Expr) else str(part).lower()

    def value(self, node: exp.Expr) -> ShapeColumn:
        """The term of an expression."""
        if id(node) in self._analysis.whole_rows:
            row = self.row(self._analysis.whole_rows[id(node)][1])
            code = (
                "" if isinstance(node, exp.Identifier) else node.sql(comments=False, normalize=True)
            )
            return ShapeColumn("", digest(code, [each.key for each in row.live], row.content))
        if isinstance(node, exp.Paren | exp.Alias):
            return self.value(node.this)
        if reference := self._reference_in(node):
            return self._referenced(reference)
        if typed_by(node):
            return self._of_same_type(node)
        constant = all(isinstance(part, _CONSTANT_PARTS) for part in node.walk())
        if not _is_plain_cast(node):
            kind = type_name(node.args["to"]) if isinstance(node, exp.Cast) else ""
            formulas = _formulas(node.this if kind else node)
            kind = kind or ("text" if isinstance(node, _GIVE_TEXT) else "")
            return ShapeColumn("", self._composite(node), kind, "", constant, formulas=formulas)
        inner, kind = self.value(node.this), type_name(node.args["to"])
        if former := self._before_retype(inner, node):
            return former if former.type else replace(former, type=kind)
        if inner.type == kind:
            return inner
        return ShapeColumn(
            "", digest(kind, inner.term), kind, inner.core, constant, formulas=inner.formulas
        )

    def _of_same_type(self, node: exp.Expr) -> ShapeColumn:
        """The term of a function that has its argument's type, and so passes on a change of it."""
        inner, term = self.value(node.this), self._composite(node)
        former = inner.former and ShapeColumn("", digest("former", term), inner.former.type)
        return ShapeColumn("", term, inner.type, formulas=_formulas(node), former=former)

    def _composite(self, node: exp.Expr) -> str:
        if relation := self._analysis.subqueries.get(id(node)):
            shape = self.shape(relation)
            return shape.rows if isinstance(node.parent, exp.Exists) else shape.content
        if isinstance(node, exp.Literal):
            return digest(node.name, node.is_string)
        if isinstance(node, CASE_SENSITIVE):
            return digest(node.sql(comments=False))
        if isinstance(node, exp.Connector):
            return digest(node.key, sorted(map(self._term, node.flatten())))
        if isinstance(node, exp.EQ | exp.NEQ):
            return digest(node.key, sorted(map(self._term, (node.left, node.right))))
        parts = sorted((key, part) for key, part in present(node, *ATTACHED).items() if part)
        if isinstance(node, exp.Window) and node.alias:
            # It builds on a window that the select's WINDOW clause defines, before it.
            defined = (node.parent_select or node).args.get("windows") or []
            earlier = defined[: node.index] if node.arg_key == "windows" else defined
            parts.append(("alias", [e for e in earlier if e.name.lower() == node.alias.lower()]))
        if isinstance(node, exp.Window):
            parts.append(("rows", self._rows_under(node)))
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
            if value.change or value.may_be_gone or value.is_conditional:
                value = value.but(change="", star=None, gone=False)
                value = value.but(may_be_gone=False, is_conditional=False)
        else:
            formulas = frozenset().union(*(each.formulas for each in values.values()))
            value = ShapeColumn(name, digest(*sorted(values) or [name.lower()]), formulas=formulas)
        if fields := [each.name.lower() for each in reference.fields]:
            formulas = frozenset(digest(each, fields) for each in value.formulas)
            return ShapeColumn(name, digest(value.term, fields), formulas=formulas)
        return value

    def _before_retype(self, column: ShapeColumn, cast: exp.Expr) -> ShapeColumn | None:
        former = column.former
        if not (former and _is_plain_cast(cast)):
            return None
        is_back = former.type == type_name(cast.args["to"]) if former.type else self._trusts_casts
        return former if is_back else None


def _is_plain_cast(node: exp.Expr) -> bool:
    return type(node) is exp.Cast and not node.args.get("format")


def _formulas(node: exp.Expr) -> frozenset[str]:
    """A rough term for an expression: its operators, and the names that it spells."""
    parts = node.walk(prune=lambda part: isinstance(part, exp.Column))
    spelled = [(each.key, each.name if isinstance(each, _SPELLED) else "") for each in parts]
    return frozenset([NULL if isinstance(node, exp.Null) else digest(repr(spelled).lower())])


def _combined(sides: Sequence[ShapeColumn | None]) -> ShapeColumn:
    """The column that a union, or a FULL JOIN's USING, makes of these."""
    found = [*filter(None, sides)] or [ShapeColumn("", "")]
    changed = next((each for each in found if each.change), found[0])
    types = {each.type for each in found}
    is_cast = any(each.uncast for each in found)
    formers = [each and (each.former or each) for each in sides]
    return ShapeColumn(
        found[0].name,
        digest(*(each and each.term for each in sides)),
        types.pop() if len(types) == 1 else "",
        digest(*(each and each.core for each in sides)) if is_cast else "",
        exact=found[0].exact,
        formulas=frozenset().union(*(each.formulas for each in found)),
        change=changed.change,
        former=_combined_before(formers) if any(each.former for each in found) else None,
        star=changed.star,
    )


def _combined_before(formers: Sequence[ShapeColumn | None]) -> ShapeColumn:
    return _combined([each and replace(each, former=None) for each in formers])
