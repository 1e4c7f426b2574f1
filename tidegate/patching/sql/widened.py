"""Follows a widened column through one statement, to the uses that can notice and the outputs."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from tidegate.code.edits import Splice
from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import span_of, start_of
from tidegate.code.sql.dialects import read_type
from tidegate.code.sql.noticing import GROUPS_BY_TIME, MEETS_TEXT, judge
from tidegate.code.sql.relations import Column, Combined, Computed, Passed, Unplaced
from tidegate.code.sql.script import Statement
from tidegate.code.sql.sources import target_of
from tidegate.code.sql.widenings import Way, Widening
from tidegate.core.changes import Retype
from tidegate.core.findings import FindingKind
from tidegate.patching.patcher import PassedOn
from tidegate.patching.sql.changed_table import ChangedTables, ColumnChange, current_name
from tidegate.patching.sql.resolving import analyse
from tidegate.patching.sql.spelling import Speller

_TEXT_TYPES = {"bigquery": "string", "databricks": "string", "mysql": "char", "postgres": "text"}


@dataclass(frozen=True)
class _Value:
    """A value that is wider than it was, because of this change."""

    change: ColumnChange
    wider: Widening


class Widened:
    """What the widened columns do in one statement, once the `applied` changes are made."""

    def __init__(self, statement: Statement, catalog: ChangedTables) -> None:
        self.problems: dict[Problem, None] = {}
        """The uses that can notice, and that no cast mends."""
        self.to_text: dict[int, exp.Expr] = {}
        self.passed_on: list[PassedOn] = []
        self._as_text: dict[int, exp.Expr] = {}
        self._statement, self._catalog = statement, catalog
        self._computed: dict[int, _Value] = {}
        if statement.tree and any(change.widening for change in catalog.changes):
            tables = copy.copy(catalog)
            tables.records_every_name, tables.follows_casts = True, False
            self._analysis = analyse(statement, tables, catalog.applied)
            self._columns = {id(r.identifier.parent): r.column for r in self._analysis.references}
            self._follow_uses()
            self._judge_rows()
            self._judge_result(statement.tree)

    @property
    def objection(self) -> Problem | None:
        """Why the statement cannot stay as it is."""
        reason = "This compares a column that is now text with a number."
        casts = (
            Problem.breaks(FindingKind.COLUMN, start_of(e), reason) for e in self.to_text.values()
        )
        return next(iter(self.problems), None) or next(casts, None)

    def casts(self) -> Iterator[Splice]:
        """Write as text each integer that is compared with a column that has become text."""
        keyword = Speller(self._statement).keyword
        kind = _TEXT_TYPES.get(self._statement.rules.family, "varchar")
        for node in self.to_text.values():
            is_literal = isinstance(node, exp.Literal)
            if span := span_of(node if is_literal else node.this):
                start = start_of(node)
                written = self._statement.script[start : span[1]]
                cast = f"{keyword('cast(')}{written}{keyword(f' as {kind})')}"
                yield Splice(start, span[1], f"'{written}'" if is_literal else cast)

    def form(self, usual: str) -> str:
        """The statement's form with those integers as numbers, so that the casts do not count."""
        tree = self._statement.tree
        if not (self._as_text and tree):
            return usual
        plain = tree.copy()
        for node, twin in list(zip(tree.walk(), plain.walk(), strict=True)):
            if id(node) in self._as_text:
                twin.replace(exp.Literal.number(twin.name) if twin.is_string else twin.this)
        return analyse(
            replace(self._statement, tree=plain), self._catalog, self._catalog.applied
        ).form

    def _follow_uses(self) -> None:
        """Repeat until nothing is new, since a subquery's value is known only after its uses."""
        known = -1
        while known < len(self._computed):
            known = len(self._computed)
            for reference in self._analysis.references:
                node = reference.identifier.parent
                value = self._first_among(reference.match.columns)
                if value and reference.is_value and isinstance(node, exp.Column):
                    self._climb(node, value)
            for node in self._subqueries():
                if value := self._first_among(self._analysis.subqueries[id(node)].columns):
                    self._climb(node, value)

    def _subqueries(self) -> Iterator[exp.Expr]:
        nodes = self._statement.tree.walk() if self._statement.tree else ()
        return (each for each in nodes if id(each) in self._analysis.subqueries)

    def _climb(self, use: exp.Expr, value: _Value) -> None:
        start = use
        while holder := use.parent:
            if isinstance(holder, exp.Select | exp.Returning | exp.Star):
                self._computed.setdefault(id(use), value)
                if value.wider.way is Way.TIME and _is_grouped(start, holder):
                    self._notice(start, value, GROUPS_BY_TIME)
                return
            if _is_written(use, holder):
                self._notice(start, value, "it is written to a column that may be too narrow")
                return
            is_branch = isinstance(use, exp.If) and use.arg_key == "ifs"
            if not (is_branch or isinstance(holder, exp.Alias | exp.Tuple)):
                verdict = judge(use, holder, value.wider, self._type_of)
                self.to_text |= {id(each): each for each in verdict.to_text}
                self._as_text |= {id(each): each for each in verdict.as_text}
                if verdict.reason:
                    self._notice(start, value, verdict.reason)
                if verdict.result is None:
                    return
                value = replace(value, wider=verdict.result)
            use = holder

    def _judge_rows(self) -> None:
        """Whole rows, joins by name, unions, and groupings that name no column."""
        for node, columns in self._analysis.whole_rows.values():
            value = self._first_among(columns)
            if value and (value.wider.changes_kind or not value.wider.prints_alike):
                self._notice(node, value, "this takes the whole row, which now reads differently")
        for step in self._analysis.derivations:
            for join in step.joins:
                for at in range(0, len(join.keys), 2):
                    self._judge_pair(join.node, join.keys[at : at + 2], is_join=True)
            for column in step.columns if isinstance(step.node, exp.SetOperation) else ():
                if isinstance(column.origin, Combined):
                    arms = [each for each in column.origin.columns if each]
                    self._judge_pair(step.node.expression, arms, is_join=False)
            value = self._first_among(step.columns)
            if value and value.wider.way is Way.TIME and step.node.args.get("distinct"):
                self._notice(step.node, value, GROUPS_BY_TIME)

    def _judge_pair(self, node: exp.Expr, pair: Sequence[Column], *, is_join: bool) -> None:
        value = self._first_among(pair)
        others = [self._type_of_column(each) for each in pair if not self._value_of(each)]
        if not (value and others):
            return
        are_text = all(kind and kind.this in exp.DataType.TEXT_TYPES for kind in others)
        if value.wider.way is Way.TEXT and not are_text:
            self._notice(node, value, MEETS_TEXT)
        elif value.wider.way is Way.TIME and (is_join or value.wider.rules.family == "bigquery"):
            self._notice(node, value, "this pairs a timestamp with what may be a date")
        elif are_text and not value.wider.prints_alike:
            self._notice(node, value, "this pairs it with text, and it now reads differently")

    def _judge_result(self, tree: exp.Expr) -> None:
        if isinstance(tree, exp.Insert):
            self._judge_insert(tree)
            return
        result, built = self._analysis.result, next(iter(self._analysis.builds), "")
        listed = tree.this.expressions if isinstance(tree.this, exp.Schema) else []
        for place, column in enumerate(result.columns if result else ()):
            if not (value := self._value_of(column)):
                continue
            node = column.origin.node if isinstance(column.origin, Computed) else column.star
            wider, name = value.wider, current_name(column)
            name = listed[place].name if place < len(listed) else name
            if name:
                old, new = (e.sql(wider.rules.parser).lower() for e in (wider.old, wider.new))
                change = Retype(column=name, old_type=old, new_type=new)
                self.passed_on.append(PassedOn(built, change, start_of(node or tree)))
            if wider.changes_kind and not (name and (built or self._catalog.is_model)):
                self._notice(
                    node or tree, value, f"what reads this result now gets {wider.way.value}"
                )

    def _judge_insert(self, insert: exp.Insert) -> None:
        steps = (each for each in self._analysis.derivations if each.node is insert.expression)
        columns = [each for step in steps for each in step.columns]
        target = target_of(insert)
        types = {n.lower(): t for n, t in (self._catalog.columns_of(str(target)) or {}).items()}
        listed = insert.this.expressions if isinstance(insert.this, exp.Schema) else []
        names = [each.name.lower() for each in listed] or list(types)
        if insert.args.get("by_name"):
            names = [each.spelling.lower() for each in columns]
        for place, column in enumerate(columns):
            if not (value := self._value_of(column)):
                continue
            name = names[place] if len(names) == len(columns) else ""
            kind = read_type(types.get(name), self._statement.rules)
            is_own = self._catalog.is_target(target) and name == value.change.old_name.lower()
            if not (is_own or (kind and value.wider.fits(kind))):
                where = f"{target}.{name}" if name else str(target)
                fault = "is too narrow" if kind else "may be too narrow"
                self._notice(insert, value, f"it goes into {where}, which {fault}; widen that")

    def _notice(self, node: exp.Expr, value: _Value, reason: str) -> None:
        change = value.change
        said = " and ".join(
            str(each.replace(old_type=change.old_type) if isinstance(each, Retype) else each)
            for each in change.changes
        )
        problem = Problem.breaks(FindingKind.COLUMN, start_of(node), f"Column {said}: {reason}.")
        self.problems[problem] = None

    def _first_among(self, columns: Sequence[Column | None]) -> _Value | None:
        return next(filter(None, (self._value_of(each) for each in columns if each)), None)

    def _value_of(self, column: Column) -> _Value | None:
        match column.origin:
            case Passed(column=inner):
                return self._value_of(inner)
            case Computed(node=node):
                return self._computed.get(id(node))
            case Combined(columns=arms) | Unplaced(among=arms):
                return self._first_among(arms)
        change = column.label
        return _Value(change, change.widening) if change and change.widening else None

    def _type_of(self, node: exp.Expr) -> exp.DataType | None:
        if isinstance(node, exp.Cast):
            return node.to
        if isinstance(node, exp.Literal):
            return exp.DataType.build(
                "text" if node.is_string else "int" if node.is_int else "double"
            )
        if isinstance(node, exp.CurrentDate | exp.Date):
            return exp.DataType.build("date")
        if isinstance(node, exp.Paren | exp.Alias | exp.Nullif | exp.Sum | exp.Min | exp.Max):
            return self._type_of(node.this)
        if isinstance(node, exp.Mul):
            kinds = (self._type_of(each) for each in (node.this, node.expression))
            return next((e for e in kinds if e and e.this in exp.DataType.REAL_TYPES), None)
        column = self._columns.get(id(node))
        return self._type_of_column(column) if column else None

    def _type_of_column(self, column: Column) -> exp.DataType | None:
        if value := self._value_of(column):
            return value.wider.new
        if isinstance(column.origin, Computed):
            return self._type_of(column.origin.node)
        if not isinstance(column.origin, Passed):
            return None
        relation = column.source.relation if column.source else None
        if relation and (relation.path or relation.is_stored):
            catalog = self._catalog
            schema = catalog.columns_of(str(relation.path)) if relation.path else catalog.schema
            return read_type((schema or {}).get(column.spelling), self._statement.rules)
        return self._type_of_column(column.origin.column)


def _is_grouped(use: exp.Expr, select: exp.Expr) -> bool:
    """Whether an output is a key of its select's grouping, as with `GROUP BY 1`."""
    is_aggregated = isinstance(use.find_ancestor(exp.AggFunc, exp.Select), exp.AggFunc)
    return bool(select.args.get("group")) and not is_aggregated


def _is_written(use: exp.Expr, holder: exp.Expr) -> bool:
    is_assigned = isinstance(holder, exp.EQ) and holder.arg_key == "expressions"
    is_assigned = is_assigned and isinstance(holder.parent, exp.Update | exp.OnConflict)
    return is_assigned or isinstance(holder, exp.Insert | exp.Values)
