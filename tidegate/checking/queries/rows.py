"""Gives the rows of a resolved query a term, and finds the columns that are unique in them.

Filters and left joins are added to a term as numbers are, so neither their order nor the CTE or
model that they stand in leaves a trace. Nor does a left join on a unique key, which keeps each row
once, or an ORDER BY without a LIMIT.
"""

import re
from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from tidegate.checking.queries.shapes import Shape, ShapeColumn, UniqueKey, digest
from tidegate.checking.queries.terms import ColumnTerms
from tidegate.code.sql.analysis import Analysis
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.expressions import present
from tidegate.code.sql.relations import Derivation, Join, Relation, Source
from tidegate.code.sql.sources import ATTACHED

_MULTIPLIES_ROWS = (exp.Explode, exp.Unnest, exp.GenerateSeries, exp.Inline)
# The functions that give a set of rows, and that the parser does not know.
_GIVES_ROWS = re.compile(
    r".*_to_table|jsonb?_(array_elements|each|object_keys).*|generate_subscripts|regexp_matches"
    r"|stack|arrayjoin"
)
# What a derivation's inputs and columns already say, or what does not bear on its rows.
_NO_CLAUSES = (
    *ATTACHED,
    *("this", "db", "catalog", "expression", "expressions", "from_", "with_", "windows"),
    *("hint", "hints"),
)
_FILTERS = ("where", "having", "qualify")
_CUTS = ("distinct", "order", "limit", "offset")
_PLAIN_KINDS = ("", "INNER", "OUTER", "CROSS")
# The place of a source while its own join's condition is read.
_JOINING = "joining"
_MAX_KEYS = 16


@dataclass(frozen=True)
class _Rows:
    """The term for a relation's rows, and what is unique in them."""

    term: str
    keys: tuple[UniqueKey, ...] = ()

    def plus(self, *parts: object) -> "_Rows":
        """The same rows after some steps whose order does not matter."""
        if not parts:
            return self
        total = _number(self.term) + sum(int(digest(part), 16) for part in parts)
        return replace(self, term=f"+{total:x}")


class Terms(ColumnTerms):
    """The terms of one resolved query's columns and rows."""

    def __init__(
        self,
        analysis: Analysis,
        rules: Rules,
        keys: dict[str, tuple[UniqueKey, ...]],
        *,
        trusts_casts: bool,
    ) -> None:
        """`keys` holds what is unique in each table, by the term for its rows."""
        super().__init__(analysis, rules, trusts_casts=trusts_casts)
        self._table_keys = keys
        self._rows: dict[Derivation, _Rows] = {}
        self._windowed: dict[int, str] = {}
        self._holders = {s: each for each in analysis.derivations for s in each.sources}
        self._places: dict[Source, object] = {}
        self._lookups: set[Source] = set()
        # Inputs come first, so that a long chain of CTEs does not overflow the stack.
        for derivation in analysis.derivations:
            self._rows[derivation] = self._derived(derivation)

    def shape(self, relation: Relation) -> Shape:
        """The terms of a relation's rows and columns."""
        rows = self._rows_of(relation)
        return replace(self.row(relation.columns, rows.term), keys=rows.keys)

    def _rows_under(self, window: exp.Window) -> str:
        return self._windowed.get(id(window.parent_select), "")

    def _rows_of(self, relation: Relation) -> _Rows:
        if relation.derivation:
            return self._rows[relation.derivation]
        return _Rows(relation.rows, self._table_keys.get(relation.rows, ()))

    # Joins

    def _place(self, source: Source) -> object:
        if source not in self._places:
            self._places[source] = self._new_place(source)
        return self._places[source]

    def _new_place(self, source: Source) -> object:
        derivation = self._holders.get(source)
        if derivation is None:
            return 0
        position = derivation.sources.index(source)
        if not _has_plain_joins(derivation):
            return position + 1  # even the first may be filled with NULLs
        left_joins = _left_joins(derivation)
        join = left_joins.get(position)
        if not join and len(derivation.sources) == len(left_joins) + 1:
            return 0
        rows = self._rows_of(source.relation).term
        on = join and join.node.args.get("on")
        if join and not (on and on.find(exp.Query)):
            return digest(rows, self._left_join(source, join))
        earlier = derivation.sources[:position]
        return digest(rows, sum(self._rows_of(each.relation).term == rows for each in earlier))

    def _left_join(self, source: Source, join: Join) -> list[str]:
        """The terms of a left join's condition. It notes a join that finds one row at most."""
        self._places[source], known = _JOINING, self._columns
        self._columns = ChainMap({}, known)
        conditions = sorted(self._conditions(join))
        matched = {self.column(each).term for each in join.keys if each.source is source}
        for condition in _conjuncts(join.node.args.get("on")):
            for side, other in _equated(condition):
                if not self._reads(other, source):
                    matched.add(self.value(side).term)
        self._columns = known
        for key in self._rows_of(source.relation).keys:
            if all(part.within(_JOINING).term in matched for part in key):
                self._lookups.add(source)
        return conditions

    def _reads(self, node: exp.Expr, source: Source) -> bool:
        references = filter(None, map(self._reference_in, node.find_all(exp.Column)))
        return any(column.source is source for each in references for column in each.match.columns)

    def _conditions(self, join: Join) -> list[str]:
        """The terms of a join's conditions, the same for USING as for ON."""
        keys = [self.column(each).term for each in join.keys]
        pairs = [digest("eq", sorted(keys[at : at + 2])) for at in range(0, len(keys), 2)]
        return pairs + [self._term(each) for each in _conjuncts(join.node.args.get("on"))]

    def _joined(self, derivation: Derivation) -> _Rows:
        """The rows of a FROM clause."""
        inputs = [self._rows_of(each) for each in derivation.inputs]
        if len(inputs) == 1:
            return inputs[0]
        if not (derivation.sources and _has_plain_joins(derivation)):
            joins = [self._ordered_join(each) for each in derivation.joins]
            return _Rows(digest([each.term for each in inputs], joins))
        left_joins = _left_joins(derivation)
        inner = [each for at, each in enumerate(inputs) if at not in left_joins]
        rows = inner[0] if len(inner) == 1 else _Rows(digest(sorted(each.term for each in inner)))
        for join in derivation.joins:
            source = derivation.sources[join.position]
            place = self._place(source)
            if join.position not in left_joins:
                rows = rows.plus(*self._conditions(join))
            elif source not in self._lookups:
                rows = _Rows(rows.term).plus((place, sorted(self._conditions(join))))
        return rows

    def _ordered_join(self, join: Join) -> object:
        node = join.node
        how = [node.side, node.method, node.kind.replace("INNER", "").replace("OUTER", "")]
        match = self._term(node.args.get("match_condition"))
        return join.position, how, sorted(self._conditions(join)), match

    # Clauses

    def _derived(self, derivation: Derivation) -> _Rows:
        node = derivation.node
        if isinstance(node, exp.Pivot) or not (derivation.inputs or isinstance(node, exp.Select)):
            inputs = [self._rows_of(each).term for each in derivation.inputs]
            return _Rows(digest(inputs, self._term(node)))
        rows = self._filtered(self._joined(derivation), node.args.get("where"))
        # A window sees only the groups that HAVING keeps.
        self._windowed[id(node)] = self._filtered(rows, node.args.get("having")).term
        shape = self.row(derivation.columns)
        if isinstance(node, exp.SetOperation):
            compared = "" if isinstance(node, exp.Union) else _terms(_varying(shape))
            rows = _Rows(digest(rows.term, node.key, compared))
        else:
            rows = self._filtered(self._grouped(rows, node, shape), node.args.get("having"))
            rows = self._filtered(self._numbered(rows, node), node.args.get("qualify"))
        others = present(node, *_NO_CLAUSES, *_FILTERS, *_CUTS, "group")
        parts = [(name, self._term(clause)) for name, clause in sorted(others.items())]
        parts += [("each", self._term(e)) for e in _computed(node) if _multiplies_rows(e)]
        return self._cut(_Rows(digest(rows.term, parts)) if parts else rows, node, shape)

    def _filtered(self, rows: _Rows, clause: exp.Expr | None) -> _Rows:
        """Apply a filter. A column that it holds to one value is no longer needed in a key."""
        conditions = [each for each in _conjuncts(clause and clause.this) if not _is_true(each)]
        fixed = {self.value(side).term for each in conditions if rows.keys for side in _fixed(each)}
        keys = tuple(tuple(part for part in key if part.term not in fixed) for key in rows.keys)
        return _Rows(rows.term, keys).plus(*map(self._term, conditions))

    def _grouped(self, rows: _Rows, node: exp.Expr, shape: Shape) -> _Rows:
        clause = node.args.get("group")
        totals = {each.output_name.lower() for each in _computed(node) if _is_total(each)}
        if not clause:
            return _Rows(digest(rows.term, "aggregated"), ((),)) if totals else rows
        key = [self._key(each, shape) for each in clause.iter_expressions()]
        if clause.args.get("all"):
            key += _varying(shape, totals)
        varying = tuple(each for each in key if not each.constant)
        return _Rows(digest(rows.term, "group", _terms(varying), bool(key)), (varying,))

    def _numbered(self, rows: _Rows, node: exp.Expr) -> _Rows:
        """Add the keys that ROW_NUMBER makes: its partition, with the number."""
        holders = (*_computed(node), *filter(None, [node.args.get("qualify")]))
        keys = [
            (*map(self.value, window.args.get("partition_by") or ()), self.value(window))
            for holder in holders
            for window in holder.find_all(exp.Window)
            if isinstance(window.this, exp.RowNumber)
            and window.parent_select is node
            and not window.alias
        ]
        return replace(rows, keys=(*keys, *rows.keys)[:_MAX_KEYS]) if keys else rows

    def _cut(self, rows: _Rows, node: exp.Expr, shape: Shape) -> _Rows:
        """Apply DISTINCT, and LIMIT with its ORDER BY."""
        distinct, limit = node.args.get("distinct"), node.args.get("limit")
        on = distinct.args.get("on") if isinstance(distinct, exp.Distinct) else None
        keys, parts = rows.keys, list[object]()
        if distinct:
            listed = (
                [self._key(e, shape) for e in on.expressions or [on]] if on else _varying(shape)
            )
            keys = (tuple(listed), *keys)
            parts.append(_terms(listed))
        if limit or node.args.get("offset"):
            parts += [self._term(limit), self._term(node.args.get("offset"))]
        if isinstance(limit, exp.Limit) and limit.expression == exp.Literal.number(1):
            keys = ((),)
        if (order := node.args.get("order")) and (on or len(parts) > 1):
            parts.append([self._key(each, shape).term for each in order.expressions])
        return _Rows(digest(rows.term, parts), keys) if parts else rows

    def _key(self, part: exp.Expr, shape: Shape) -> ShapeColumn:
        """A key in GROUP BY, ORDER BY or DISTINCT ON, where a number is an output."""
        if isinstance(part, exp.Ordered):
            how = bool(part.args.get("desc")), part.args.get("nulls_first")
            return self._key(part.this, shape).within(how)
        if isinstance(part, exp.Literal) and part.is_int:
            at = int(part.name)
            is_listed = not shape.rests and 0 < at <= len(shape.live)
            return shape.live[at - 1] if is_listed else ShapeColumn("", digest(at, shape.content))
        if isinstance(part, exp.Rollup | exp.Cube | exp.GroupingSets | exp.Tuple):
            inner = [self._key(each, shape).term for each in part.expressions]
            return ShapeColumn("", digest(part.key, inner))
        return self.value(part)


def _number(term: str) -> int:
    return int(term[1:] if term.startswith("+") else digest(term), 16)


def _has_plain_joins(derivation: Derivation) -> bool:
    """Whether it has only inner and left joins, whose order does not matter."""
    return all(
        each.node.parent is derivation.node
        and each.node.side in ("", "LEFT")
        and each.node.kind in _PLAIN_KINDS
        and each.node.method in ("", "NATURAL")
        for each in derivation.joins
    )


def _left_joins(derivation: Derivation) -> dict[int, Join]:
    return {each.position: each for each in derivation.joins if each.node.side}


def _conjuncts(condition: exp.Expr | None) -> Iterator[exp.Expr]:
    """The conditions that AND joins, through any brackets."""
    pending = [condition] if condition else []
    while pending:
        part = pending.pop()
        if isinstance(part, exp.And | exp.Paren):
            pending += part.iter_expressions()
        else:
            yield part


def _is_true(condition: exp.Expr) -> bool:
    """Whether this is the `true` or `1 = 1` that only makes the next condition easy to write."""
    if isinstance(condition, exp.EQ) and isinstance(condition.left, exp.Literal):
        return condition.left == condition.right
    return condition == exp.true()


def _equated(condition: exp.Expr) -> list[tuple[exp.Expr, exp.Expr]]:
    """Both sides of an equality, each way round."""
    if not isinstance(condition, exp.EQ | exp.NullSafeEQ):
        return []
    return [(condition.left, condition.right), (condition.right, condition.left)]


def _fixed(condition: exp.Expr) -> list[exp.Expr]:
    """What a condition holds to one value. A row's number is never below 1."""
    if isinstance(condition, exp.LT | exp.LTE) and isinstance(condition.this, exp.Window):
        bound = 2 if isinstance(condition, exp.LT) else 1
        return [condition.this] if condition.expression == exp.Literal.number(bound) else []
    return [
        side for side, other in _equated(condition) if isinstance(other, exp.Literal | exp.Boolean)
    ]


def _computed(node: exp.Expr) -> list[exp.Expr]:
    return [each for each in node.expressions if not isinstance(each, exp.Column)]


def _varying(shape: Shape, ignored: Collection[str] = ()) -> Sequence[ShapeColumn]:
    """The columns that tell one row from another."""
    listed = [each for each in shape.live if not each.constant and each.key not in ignored]
    return listed + [ShapeColumn("", rest.term) for rest in shape.rests]


def _terms(columns: Iterable[ShapeColumn]) -> list[str]:
    return sorted({each.term for each in columns})


def _own_parts(projection: exp.Expr) -> Iterator[exp.Expr]:
    """Its parts outside its subqueries and windows."""
    return projection.walk(prune=lambda part: isinstance(part, exp.Query | exp.Window))


def _is_total(projection: exp.Expr) -> bool:
    return any(isinstance(part, exp.AggFunc) for part in _own_parts(projection))


def _multiplies_rows(projection: exp.Expr) -> bool:
    return any(
        isinstance(part, _MULTIPLIES_ROWS)
        or (isinstance(part, exp.Anonymous) and _GIVES_ROWS.fullmatch(part.name.lower()))
        for part in _own_parts(projection)
    )
