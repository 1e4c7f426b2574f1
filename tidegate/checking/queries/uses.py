"""Finds where a resolved query uses the columns that the branch changed, and words each use."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlglot import exp

from tidegate.checking.definitions.model import Query
from tidegate.checking.queries.differences import UNNAMED_TYPE
from tidegate.checking.queries.rows import Terms
from tidegate.checking.queries.shapes import Shape, ShapeColumn
from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import Analysis, Reference, start_of
from tidegate.code.sql.relations import Column, Combined
from tidegate.code.sql.retypes import judge_pairing, judge_use
from tidegate.core.findings import Certainty, FindingKind

_AFTER_A_RETYPE = {
    Certainty.BREAKS: "The new type does not work here: cast it, or keep the old type.",
    Certainty.UNKNOWN: "The new type may not work here: try it, or cast it.",
    Certainty.CHANGES: "Check that the new values suit it.",
}


@dataclass
class Uses:
    """A definition's uses of changed columns, each with the lower-case name of its column."""

    missing: dict[Problem, str] = field(default_factory=dict)
    """Of what the branch took away."""
    altered: dict[Problem, str] = field(default_factory=dict)
    """Of columns with another type or formula, or that may be gone."""
    passed_on: dict[Problem, str] = field(default_factory=dict)
    """Stars that pass a change on to the output."""

    def having(self, certainty: Certainty) -> dict[Problem, str]:
        """Those that are this sure."""
        found = self.missing | self.altered | self.passed_on
        return {each: name for each, name in found.items() if each.certainty is certainty}


@dataclass
class UseFinder:
    """Adds the uses in one resolved query to `uses`."""

    uses: Uses
    query: Query
    analysis: Analysis
    terms: Terms

    def record(self, output: Shape) -> None:
        """Add the names, whole rows, joins, unions and stars that take a changed column."""
        for reference in self.analysis.references:
            self._reference(reference)
        for node, columns in self.analysis.whole_rows.values():
            self._whole_row(node, self.terms.row(columns))
        for node, columns in self._pairings():
            self._pairing(node, columns)
        for each in output.columns if self.query.is_output else ():
            if each.star is not None and not (each.gone and output.named(each.name)):
                reason = f"This * passes a change on to its own readers: {each.change}."
                place = self.query.locate(each.star)
                self.uses.passed_on[Problem.changes(FindingKind.STAR, place, reason)] = each.key

    def _reference(self, reference: Reference) -> None:
        columns = [self.terms.column(each) for each in self.terms.candidates(reference)]
        marked = [each for each in columns if each.change or each.former or each.may_be_gone]
        if not marked:
            return
        identifier, column = reference.identifier, marked[0]
        node = identifier.parent if isinstance(identifier.parent, exp.Column) else identifier
        if all(each.gone for each in columns):
            self._gone(node, column)
        elif column.gone or column.may_be_gone:
            change = column.change or "its table's code no longer names it"
            reason = f"This uses {column.name}, and {change}. Make sure that a table here has it."
            problem = Problem.unknown(FindingKind.COLUMN, self._place(node), reason)
            self.uses.altered[problem] = column.key
        elif node.arg_key != "except_" and not self.terms.is_cast_back(reference, column):
            certainty = Certainty.CHANGES
            if column.former and reference.is_value and not reference.fields:
                old, rules = column.former.type, self.query.rules
                certainty = judge_use(node, old, column.type, rules, self._type_of)
            self._altered(node, column, certainty)

    def _whole_row(self, node: exp.Expr, row: Shape) -> None:
        for column in (each for each in row.columns if each.change):
            # DuckDB's COLUMNS picks columns by strings.
            strings = node.find_all(exp.Literal) if isinstance(node, exp.Columns) else ()
            if column.gone and any(each.name.lower() == column.key for each in strings):
                self._gone(node, column)
                continue
            reason = f"This uses the whole row, and {column.change}. Check what reads its result."
            problem = Problem.changes(FindingKind.STAR, self._place(node), reason)
            self.uses.altered[problem] = column.key

    def _pairings(self) -> Iterator[tuple[exp.Expr, list[Column]]]:
        """The columns that a join pairs by name, or that a union stacks."""
        for derivation in self.analysis.derivations:
            for join in derivation.joins:
                yield from (
                    (join.node, join.keys[at : at + 2]) for at in range(0, len(join.keys), 2)
                )
            if isinstance(derivation.node, exp.SetOperation):
                origins = (each.origin for each in derivation.columns)
                stacks = (each.columns for each in origins if isinstance(each, Combined))
                yield from ((derivation.node.expression, [*filter(None, e)]) for e in stacks)

    def _pairing(self, node: exp.Expr, paired: list[Column]) -> None:
        columns = [self.terms.column(each) for each in paired]
        is_natural = isinstance(node, exp.Join) and node.method == "NATURAL"
        for column in columns:
            certainty = Certainty.CHANGES
            if column.former:
                others = (each.type for each in columns if each is not column)
                certainty = judge_pairing(column.former.type, column.type, others, self.query.rules)
            is_alike = all(each.former and each.type == column.type for each in columns)
            if (certainty is not Certainty.CHANGES and not is_alike) or (
                is_natural and column.change
            ):
                self._altered(node, column, certainty)

    def _gone(self, node: exp.Expr, column: ShapeColumn) -> None:
        remedy = "Take it out here, or keep the column."
        if column.new_name:
            remedy = f"Use {column.new_name} here, or keep the old name."
        reason = f"This uses {column.name}, but {column.change}. {remedy}"
        self.uses.missing[Problem.breaks(FindingKind.COLUMN, self._place(node), reason)] = (
            column.key
        )

    def _altered(self, node: exp.Expr, column: ShapeColumn, certainty: Certainty) -> None:
        if not column.change and certainty is Certainty.CHANGES:
            return  # the place where it enters the query says so
        change = column.change or f"its type is now {column.type or UNNAMED_TYPE}"
        reason = f"This uses {column.name}, and {change}. {_AFTER_A_RETYPE[certainty]}"
        problem = Problem(self._place(node), reason, FindingKind.COLUMN, certainty)
        self.uses.altered[problem] = column.key

    def _type_of(self, node: exp.Expr) -> str:
        return self.terms.value(node).type

    def _place(self, node: exp.Expr) -> int:
        return self.query.locate(start_of(node))
