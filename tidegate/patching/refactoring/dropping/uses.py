"""Finds the real uses of the columns that go from a statement: all but passing them on."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from sqlglot import exp

from tidegate.code.dbt.sandbox import UNKNOWN
from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import Reference, Role, start_of
from tidegate.code.sql.relations import Column, Computed, Derivation, Passed, Unplaced, placed
from tidegate.core.findings import FindingKind
from tidegate.patching.refactoring.dropping.removal import Removal, branches_of

NO_COLUMN_LEFT = "No column would be left. Remove the table instead, or keep a column."
_PLACES = {
    Role.FILTER: "A filter",
    Role.RESULT_FILTER: "A filter",
    Role.JOIN: "A join",
    Role.GROUPING: "The grouping",
    Role.DISTINCT: "DISTINCT",
    Role.ORDERING: "The ordering",
}
_MAKES_ROWS = re.compile(r"unnest|explode|generate_?series|_elements|_each|_to_table|array_?join")
_HOLDS_KEYS = (exp.Ordered, exp.Tuple, exp.Rollup, exp.Cube, exp.GroupingSets, exp.Paren)
_CLAUSES = {"group": "The grouping", "order": "The ordering", "distinct": "DISTINCT"}


def real_uses(removal: Removal) -> list[Problem]:
    """Each place at which the rows or another column depend on a column that goes."""
    return list(dict.fromkeys(_Uses(removal).all()))


def renumbered(removal: Removal) -> Iterator[tuple[exp.Expr, int]]:
    """Each number in GROUP BY, ORDER BY or DISTINCT ON that must change, with its new value."""
    for query in removal.analysis.derivations:
        for _, key in _numbers(query.node):
            earlier = _placed(query.columns)[: int(key.name) - 1]
            if (count := sum(map(removal.goes, earlier))) and not removal.holds(key):
                yield key, int(key.name) - count


class _Uses:
    def __init__(self, removal: Removal) -> None:
        self._removal = removal
        self._analysis = removal.analysis

    def all(self) -> Iterator[Problem]:
        analysis, removal = self._analysis, self._removal
        for reference in analysis.references:
            yield from self._reference(reference)
        for name, node, match in analysis.misread:
            if any(map(removal.is_lost, match.columns)):
                yield _use(node, "An expression", name)
        for node, columns in analysis.whole_rows.values():
            for each in columns if not removal.holds(node) else ():
                if removal.is_lost(each) and not each.gone:
                    yield _use(node, "This takes the whole row, and so", _name(each))
        for query in analysis.derivations:
            if not removal.holds(query.node):
                yield from self._inputs(query)
                yield from self._outputs(query)

    def _reference(self, reference: Reference) -> Iterator[Problem]:
        removal, node = self._removal, reference.identifier
        lost = [each for each in reference.match.columns if removal.is_lost(each)]
        if lost and not removal.holds(node) and not all(map(self._is_still_in_sight, lost)):
            yield _use(node, _PLACES.get(reference.role, "An expression"), node.name)

    def _is_still_in_sight(self, column: Column) -> bool:
        """Whether the name of an output that goes then means the column which it passed on."""
        origin = column.origin
        value = self._removal.value_of(origin.node) if isinstance(origin, Computed) else None
        return bool(value and value.name == column.name and not self._removal.is_lost(value))

    def _inputs(self, query: Derivation) -> Iterator[Problem]:
        node, removal = query.node, self._removal
        for join in query.joins:
            for key in filter(removal.is_lost, join.keys if join.node.method else ()):
                yield _use(join.node, "A join", _name(key))
        for source in query.sources:
            alias = source.alias.parent if source.alias else None
            if isinstance(alias, exp.TableAlias) and alias.columns:
                for each in self._going(source.relation.columns)[:1]:
                    yield _use(alias, "This list of names goes by position, and", _name(each))
        if isinstance(node, exp.SetOperation):
            yield from self._union(query)

    def _outputs(self, query: Derivation) -> Iterator[Problem]:
        node, removal = query.node, self._removal
        if not (going := self._going(query.columns)):
            return
        name, holder = _name(going[0]), node.parent
        while isinstance(holder, exp.Subquery):
            holder = holder.parent
        if self._is_a_value(node):
            yield _use(node, "A subquery", name)
        elif len(going) == sum(not each.gone for each in query.columns):
            yield Problem.breaks(FindingKind.COLUMN, self._place(going[0], node), NO_COLUMN_LEFT)
        if isinstance(holder, exp.CTE) and holder.args["alias"].columns:
            yield _use(holder.args["alias"], "This list of names goes by position, and", name)
        known = _placed(query.columns)
        for clause, key in _numbers(node):
            if int(key.name) > len(known):
                yield _use(key, f"{clause} counts columns whose order is unknown, and so", name)
            elif removal.goes(column := known[int(key.name) - 1]):
                yield _use(key, clause, _name(column))
        if isinstance(node, exp.Select):
            for column in going:
                if what := self._decides_rows(node, column):
                    place = self._place(column, node)
                    yield _use(node, what, _name(column)).at(place)

    def _is_a_value(self, query: exp.Expr) -> bool:
        """Whether an expression takes a query's columns."""
        while id(query) not in self._analysis.subqueries and isinstance(query.parent, exp.Subquery):
            query = query.parent
        return id(query) in self._analysis.subqueries and not isinstance(query.parent, exp.Exists)

    def _decides_rows(self, select: exp.Expr, column: Column) -> str:
        """What makes the rows of a select depend on one of its outputs; empty if nothing does."""
        item = column.origin.node if isinstance(column.origin, Computed) else None
        distinct, group, order = map(select.args.get, ("distinct", "group", "order"))
        if distinct and not distinct.args.get("on"):
            return "DISTINCT"
        if order and any(each.this.name.lower() == "all" for each in order.expressions):
            return "The ordering"
        keys = [each.unnest() for each in group.expressions] if group else []
        if item and any(_MAKES_ROWS.search(_function(each)) for each in _own_parts(item)):
            return "A function that makes rows"
        if item and _aggregates(item):
            others = (each for each in select.expressions if not self._removal.holds(each))
            return "" if keys or any(map(_aggregates, others)) else "The only aggregate"
        value = item.unalias() if item else exp.column(column.name)
        is_key = any(
            key == value or (isinstance(key, exp.Column) and key.name.lower() == value.name.lower())
            for key in keys
        )
        is_reported = self._removal.is_lost(self._removal.value_of(item) if item else column)
        by_all = group and group.args.get("all")
        return "The grouping" if by_all or (is_key and not is_reported) else ""

    def _union(self, union: Derivation) -> Iterator[Problem]:
        node, removal = union.node, self._removal
        arms = [[each for each in arm.columns if not each.gone] for arm in union.inputs]
        going = [each for arm in arms for each in self._going(arm)]
        is_placed = all(len(_placed(arm)) == len(arm) for arm in arms)
        what = ""
        if not going:
            # The column has gone already, and another branch may still make room for it.
            going = [each for arm in union.inputs for each in arm.columns if each.gone]
            if is_placed and len(set(map(len, arms))) > 1 and not node.args.get("by_name"):
                what = "A union whose other branch still gives it"
        elif node.args.get("distinct") or not isinstance(node, exp.Union):
            what = f"{node.key.upper()} compares whole rows, and so"
        elif not (is_placed or node.args.get("by_name") or _are_alike(arms)):
            what = "A union of columns whose order is unknown"
        else:
            stacks = (branches_of(each) for each in self._going(union.columns))
            going = [self._going(e)[0] for e in stacks if not all(map(removal.goes, e))]
            what = "A union whose other branch gives other values"
        for column in going if what else ():
            yield _use(node, what, _name(column)).at(self._place(column, node))

    def _going(self, columns: Sequence[Column]) -> list[Column]:
        return [each for each in columns if self._removal.goes(each) and not each.gone]

    def _place(self, column: Column, query: exp.Expr) -> int:
        cut = next(self._removal.last_cuts(column), None)
        return start_of(cut.node if cut else query)


def _use(node: exp.Expr, what: str, name: str) -> Problem:
    reason = f"{what} uses {name}, which is to go. Rewrite this without it, or keep the column."
    return Problem.breaks(FindingKind.COLUMN, start_of(node), reason)


def _name(column: Column) -> str:
    return column.spelling or column.name


def _placed(columns: Sequence[Column]) -> list[Column]:
    """The leading columns whose positions are known. A macro may list any number as one."""
    return list(takewhile(lambda each: UNKNOWN not in each.name.lower(), placed(columns)))


def _numbers(query: exp.Expr) -> Iterator[tuple[str, exp.Expr]]:
    for key, words in _CLAUSES.items():
        clause = query.args.get(key)
        pending = list(clause.iter_expressions()) if isinstance(clause, exp.Expr) else []
        for part in pending:
            if isinstance(part, _HOLDS_KEYS):
                pending.extend(part.iter_expressions())
            elif isinstance(part, exp.Literal) and part.is_int and int(part.name) > 0:
                yield words, part


def _own_parts(item: exp.Expr) -> Iterator[exp.Expr]:
    return item.walk(prune=lambda part: isinstance(part, exp.Query))


def _function(node: exp.Expr) -> str:
    if isinstance(node, exp.Anonymous):
        return node.name.lower()
    return node.key if isinstance(node, exp.Func) else ""


def _aggregates(item: exp.Expr) -> bool:
    for each in _own_parts(item):
        whole = each
        while isinstance(whole.parent, exp.Filter | exp.IgnoreNulls | exp.WithinGroup):
            whole = whole.parent
        is_windowed = isinstance(whole.parent, exp.Window) and whole.arg_key == "this"
        if isinstance(each, exp.AggFunc) and not is_windowed:
            return True
    return False


def table_behind(column: Column) -> str:
    """The table whose column stars have passed on; empty if there is none."""
    while not (column.source and column.source.relation.path):
        match column.origin:
            case Passed(inner) | Unplaced(Column() as inner):
                column = inner
            case _:
                return ""
    return str(column.source.relation.path)


def _are_alike(arms: Sequence[Sequence[Column]]) -> bool:
    """Whether the branches have their columns in one order, since they take them from one table."""
    rows = {tuple((e.name, e.lacks, e.is_unknown and table_behind(e)) for e in arm) for arm in arms}
    is_listed = any(UNKNOWN in each.name.lower() for each in arms[0])
    return len(rows) == 1 and not is_listed and all(table != "" for *_, table in rows.pop())
