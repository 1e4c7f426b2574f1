"""Works out what one definition gives, and where it uses what the branch changed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from tidegate.checking.definitions import Body, Key, Query
from tidegate.checking.shapes import Shape, ShapeColumn, digest
from tidegate.checking.terms import Terms
from tidegate.code.dbt.sandbox import UNKNOWN
from tidegate.code.problems import Problem, unreadable
from tidegate.code.sql.analysis import Analysis, Reference, start_of
from tidegate.code.sql.dialects import Rules, lenient_rules
from tidegate.code.sql.queries import resolve_tree
from tidegate.code.sql.relations import Column, Relation
from tidegate.code.sql.schemas import Tables
from tidegate.code.sql.script import TOO_DEEP
from tidegate.code.sql.sources import table_path
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName


@dataclass
class Evaluation:
    """A definition's output and problems. Offsets are in its file."""

    shape: Shape
    missing: list[Problem] = field(default_factory=list)
    """Uses of what the branch took away."""
    faults: list[Problem] = field(default_factory=list)
    """What an engine may refuse. It counts only if the base did not have it too."""
    uses: list[Problem] = field(default_factory=list)
    """Uses of columns that are still there, with another type or meaning."""
    unconfirmed: list[Problem] = field(default_factory=list)
    """Uses of columns that may be gone."""
    passed_on: list[Problem] = field(default_factory=list)
    """Stars that pass a change on to the output."""
    places: dict[Key, int] = field(default_factory=dict)
    """Where it first reads each table."""
    doubt: Problem | None = None
    """Why its output cannot be worked out."""


def evaluate(body: Body, shape_of: Callable[[Key], Shape], *, trusts_casts: bool) -> Evaluation:
    """Evaluate a definition against the shapes of the tables that it reads.

    With `trusts_casts`, a cast to a column's former type counts as its repair.
    """
    if body.declared:
        return Evaluation(body.declared)
    result = Evaluation(Shape(""), doubt=body.doubt)
    outputs: list[Shape] = []
    aside: list[Shape] = []
    try:
        for query in body.queries:
            tables = _ShapeTables(query.rules, shape_of)
            analysis = resolve_tree(query.tree, tables)
            terms = Terms(analysis, trusts_casts=trusts_casts)
            assert analysis.result
            shape = terms.shape(analysis.result)
            (outputs if query.is_output else aside).append(shape)
            _Findings(result, query, analysis, terms).record(shape, tables.read)
    except RecursionError:
        outputs, result.doubt = [], unreadable(0, TOO_DEEP)
    if not outputs:
        inputs = [shape_of(key) for key in body.reads]
        read = [([each.key for each in shape.live], shape.content) for shape in inputs]
        result.shape = Shape.unlisted(digest(body.hidden, len(body.queries), read))
        return result
    result.shape = _merged(outputs)
    if aside or body.hidden:
        rows = digest(result.shape.rows, [each.content for each in aside], body.hidden)
        result.shape = replace(result.shape, rows=rows)
    return result


class _ShapeTables(Tables):
    """Supplies the resolver with tables' shapes. Each column is labelled with its terms."""

    records_every_name = True
    lists_partly = True

    def __init__(self, rules: Rules, shape_of: Callable[[Key], Shape]) -> None:
        super().__init__(lenient_rules(rules))
        self._shape_of = shape_of
        self.read: set[Key] = set()

    def relation(self, name: TableName) -> Relation:
        """A table's shape as columns. Beside unlisted ones, the others' positions are unknown."""
        self.read.add(name.folded())
        shape = self._shape_of(name.folded())
        listed = [
            Column(
                each.key,
                each.term,
                spelling=each.name,
                label=each,
                floating=bool(shape.rests),
                former=each.key if each.gone else None,
                gone=each.gone,
            )
            for each in shape.columns
        ]
        rests = [Column("", f"{at}:", lacks=e.lacks, label=e) for at, e in enumerate(shape.rests)]
        return Relation(shape.rows, listed + rests)

    def stands_for_columns(self, name: str) -> bool:
        """Whether a macro lists columns here that the code does not show."""
        return UNKNOWN in name.lower()


@dataclass
class _Findings:
    """Adds the problems of one resolved query to an evaluation."""

    result: Evaluation
    query: Query
    analysis: Analysis
    terms: Terms

    def record(self, output: Shape, read: set[Key]) -> None:
        """Add the places where the query reads tables, uses a change, or may be refused."""
        result = self.result
        for table in sorted(self.query.tree.find_all(exp.Table), key=start_of):
            name = table_path(table).folded()
            if name in read and name not in result.places:
                result.places[name] = self.query.locate(start_of(table.this))
        for reference in self.analysis.references:
            self._reference(reference)
        for node, columns in self.analysis.whole_rows.values():
            for change in filter(None, (each.change for each in self.terms.row(columns).columns)):
                reason = f"This uses the whole row, and {change}."
                result.uses.append(self._at(node, FindingKind.STAR, reason))
        for join in (join for each in self.analysis.derivations for join in each.joins):
            for key in join.keys if join.node.method == "NATURAL" else ():
                self._use(join.node, key.spelling, self.terms.column(key))
        result.faults += self._uneven_set_operations()
        for each in output.columns if self.query.is_output else ():
            if each.star is not None and not (each.gone and output.named(each.name)):
                reason = f"This * changes the output: {each.change}."
                place = self.query.locate(each.star)
                result.passed_on.append(Problem.breaks(FindingKind.STAR, place, reason))

    def _reference(self, reference: Reference) -> None:
        identifier, faults = reference.identifier, self.result.faults
        node = identifier.parent if isinstance(identifier.parent, exp.Column) else identifier
        name = identifier.name.lower() if reference.is_value else identifier.name
        columns = [self.terms.column(each) for each in self.terms.candidates(reference)]
        if not columns:
            # A bare name in an expression may also be a function's schema, as in `net.host(a)`.
            if node is not identifier or not reference.is_value:
                faults.append(self._at(node, FindingKind.COLUMN, f"{name} is not a column here."))
            return
        if len({each.term for each in columns}) > 1:
            if not reference.match.ambiguous:
                return  # a table whose columns are unknown may have the name
            faults.append(self._at(node, FindingKind.CLASH, f"{name} is now ambiguous here."))
        column = columns[0]
        is_harmless = node.arg_key == "except_" or self.terms.is_cast_back(reference, column)
        if column.gone or column.may_be_gone or (column.change and not is_harmless):
            self._use(node, name, column)

    def _use(self, node: exp.Expr, name: str, column: ShapeColumn) -> None:
        if column.may_be_gone:
            reason = f"This uses {name}, which its table no longer lists. It may be gone."
            place = self.query.locate(start_of(node))
            self.result.unconfirmed.append(Problem.unknown(FindingKind.COLUMN, place, reason))
        if column.change:
            problems = self.result.missing if column.gone else self.result.uses
            reason = f"This uses {name}, {'but' if column.gone else 'and'} {column.change}."
            problems.append(self._at(node, FindingKind.COLUMN, reason))

    def _uneven_set_operations(self) -> Iterator[Problem]:
        for each in self.analysis.derivations:
            if isinstance(each.node, exp.SetOperation) and not each.node.args.get("by_name"):
                left, right = (self.terms.row(side.columns) for side in each.inputs)
                if not (left.rests or right.rests) and len(left.live) != len(right.live):
                    reason = "The two sides of this set operation no longer have as many columns."
                    yield self._at(each.node.expression, FindingKind.STAR, reason)

    def _at(self, node: exp.Expr, kind: FindingKind, reason: str) -> Problem:
        return Problem.breaks(kind, self.query.locate(start_of(node)), reason)


def _merged(variants: Sequence[Shape]) -> Shape:
    """One shape for all the renderings of a template, which changes if any of them does."""
    if len(variants) == 1:
        return variants[0]
    columns = []
    for first in {each.key: each for shape in variants for each in shape.live}.values():
        found = [each for shape in variants if (each := shape.find(first.name))]
        terms = list(dict.fromkeys(each.term for each in found))
        columns.append(replace(first, term=digest(terms), uncast="") if terms[1:] else first)
    return Shape(
        digest(*dict.fromkeys(shape.rows for shape in variants)),
        (*columns, *(each for each in variants[0].columns if each.gone)),
        tuple(dict.fromkeys(rest for shape in variants for rest in shape.rests)),
    )
