"""Works out what one definition gives, where it uses what the branch changed, and its faults."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from tidegate.checking.definitions.model import Body, Key, Query
from tidegate.checking.queries.clauses import (
    Mistake,
    clause_mistakes,
    cte_names,
    lost_ctes,
    position_mistakes,
)
from tidegate.checking.queries.faults import Fault, FaultFinder, partly_known
from tidegate.checking.queries.rows import Terms
from tidegate.checking.queries.shapes import Shape, ShapeColumn, UniqueKey, digest
from tidegate.checking.queries.uses import UseFinder, Uses
from tidegate.code.dbt.sandbox import UNKNOWN
from tidegate.code.problems import Problem, unreadable
from tidegate.code.sql.analysis import Analysis, start_of
from tidegate.code.sql.dialects import Rules, lenient_rules
from tidegate.code.sql.queries import resolve_tree
from tidegate.code.sql.relations import Column, Relation, Source
from tidegate.code.sql.schemas import Tables
from tidegate.code.sql.script import TOO_DEEP
from tidegate.code.sql.sources import table_path
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName


@dataclass
class ResolvedQuery:
    """One rendering of a definition, resolved against the shapes of its tables."""

    query: Query
    analysis: Analysis
    terms: Terms
    shape: Shape
    partly_known: set[Source]
    may_select_more: bool

    def faults(self, is_table: bool, former_ctes: Collection[str] | None) -> Iterator[Fault]:
        """What an engine refuses in it, or in a table that is made of it."""
        tree, rules = self.query.tree, self.query.rules
        finder = FaultFinder(self.analysis, self.terms, rules, self.partly_known)
        yield from finder.in_names()
        yield from _as_faults(FindingKind.UNREADABLE, clause_mistakes(tree, rules))
        if former_ctes is not None:
            yield from _as_faults(FindingKind.TABLE, lost_ctes(tree, rules, former_ctes))
        if not self.may_select_more:
            yield from finder.in_set_operations()
            yield from finder.in_groupings()
            yield from _as_faults(FindingKind.CLASH, position_mistakes(tree))
        if self.query.is_output and is_table:
            yield from finder.in_output(tree, self.shape)

    def place_of(self, node: exp.Expr) -> int:
        """Where a part of the query stands in the file."""
        return self.query.locate(start_of(node))


@dataclass
class Evaluation:
    """A definition's output, and what it does with its tables. Offsets are in its file."""

    shape: Shape
    queries: list[ResolvedQuery] = field(default_factory=list)
    uses: Uses = field(default_factory=Uses)
    doubt: Problem | None = None
    """Why its output cannot be worked out."""

    @property
    def missing(self) -> list[Problem]:
        """Its uses of what the branch took away."""
        return list(self.uses.missing)

    @property
    def ctes(self) -> set[str]:
        """The lower-case names of its CTEs."""
        return {name for each in self.queries for name in cte_names(each.query.tree)}

    def place_of(self, table: Key) -> int:
        """Where it first reads a table."""
        for each in self.queries:
            found = (
                t for t in each.query.tree.find_all(exp.Table) if table_path(t).folded() == table
            )
            if first := min(found, key=start_of, default=None):
                return each.place_of(first.this)
        return 0

    def faults(
        self, *, only_sure: bool, is_table: bool, former_ctes: Collection[str] | None
    ) -> dict[tuple[FindingKind, str], Problem]:
        """What an engine refuses, by its kind and the column that it is about.

        Some renderings come from conditions that never hold together. So a fault is sure only if
        the default rendering has it, or no rendering has the same code without it.
        `former_ctes` are the base's; None where SQL may well read a table by its bare name.
        """
        found: dict[tuple[FindingKind, str], Problem] = {}
        faulty: dict[tuple[FindingKind, str, int], set[int]] = defaultdict(set)
        reasons = {}
        for number, each in enumerate(self.queries):
            for fault in each.faults(is_table, former_ctes):
                identity = fault.kind, fault.name, each.place_of(fault.node)
                faulty[identity].add(number)
                reasons[identity] = fault.reason
        for (kind, name, place), numbers in faulty.items():
            others = (each for at, each in enumerate(self.queries) if at not in numbers)
            is_excused = (
                only_sure and 0 not in numbers and any(_has(e, name, place) for e in others)
            )
            if not is_excused:
                problem = Problem.breaks(kind, place, reasons[kind, name, place])
                found.setdefault((kind, name), problem)
        return found


def evaluate(
    body: Body, shape_of: Callable[[Key], Shape], *, trusts_casts: bool = False
) -> Evaluation:
    """Evaluate a definition against the shapes of the tables that it reads.

    With `trusts_casts`, any cast of a retyped column whose old type is unknown counts as a repair.
    """
    if body.declared:
        return Evaluation(body.declared)
    result = Evaluation(Shape(""), doubt=body.doubt)
    try:
        result.queries = [_resolved(each, body, shape_of, trusts_casts) for each in body.queries]
        for each in result.queries:
            UseFinder(result.uses, each.query, each.analysis, each.terms).record(each.shape)
    except RecursionError:
        result.queries, result.doubt = [], unreadable(0, TOO_DEEP)
    outputs = [each.shape for each in result.queries if each.query.is_output]
    aside = [each.shape.content for each in result.queries if not each.query.is_output]
    if not outputs:
        inputs = [shape_of(key) for key in body.reads]
        read = [([each.key for each in shape.live], shape.content) for shape in inputs]
        result.shape = Shape.unlisted(digest(body.hidden, len(body.queries), read))
        return result
    shape = _merged(outputs)
    appended = (ShapeColumn(e, digest("appended", e)) for e in body.appended if not shape.named(e))
    result.shape = replace(
        shape,
        rows=digest(shape.rows, aside, body.hidden) if aside or body.hidden else shape.rows,
        columns=(*shape.columns, *appended),
        keys=() if body.appended else shape.keys,
        is_partial=shape.is_partial or body.keeps_columns,
    )
    return result


def _resolved(
    query: Query, body: Body, shape_of: Callable[[Key], Shape], trusts_casts: bool
) -> ResolvedQuery:
    tables = _ShapeTables(query.rules, shape_of)
    analysis = resolve_tree(query.tree, tables)
    terms = Terms(analysis, query.rules, tables.keys, trusts_casts=trusts_casts)
    assert analysis.result
    shape = terms.shape(analysis.result)
    doubted = partly_known(analysis, query.rules, tables.partial)
    has_star = any(column.source in doubted for e in analysis.derivations for column in e.columns)
    if body.may_select_more:
        sources = (source for each in analysis.derivations for source in each.sources)
        doubted.update(each for each in sources if each.relation.derivation)
    shape = replace(shape, is_partial=has_star or body.may_select_more)
    return ResolvedQuery(query, analysis, terms, shape, doubted, body.may_select_more)


def _as_faults(kind: FindingKind, mistakes: Iterator[Mistake]) -> Iterator[Fault]:
    return (Fault(kind, "", node, reason) for node, reason in mistakes)


def _has(resolved: ResolvedQuery, name: str, place: int) -> bool:
    """Whether a rendering holds this name from this place. Any holds a fault with no name."""
    identifiers = (each.identifier for each in resolved.analysis.references)
    return not name or any(
        each.name.lower() == name and resolved.place_of(each) == place for each in identifiers
    )


class _ShapeTables(Tables):
    """Supplies the resolver with tables' shapes. Each column is labelled with its terms."""

    records_every_name = True
    lists_partly = True

    def __init__(self, rules: Rules, shape_of: Callable[[Key], Shape]) -> None:
        super().__init__(lenient_rules(rules))
        self._shape_of = shape_of
        self.keys: dict[str, tuple[UniqueKey, ...]] = {}
        self.partial: set[str] = set()

    def relation(self, name: TableName) -> Relation:
        """A table's shape as columns. Beside unlisted ones, the others' positions are unknown."""
        shape = self._shape_of(name.folded())
        self.keys[shape.rows] = self.keys.get(shape.rows, ()) + shape.keys
        if shape.is_partial:
            self.partial.add(shape.rows)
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


def _merged(variants: Sequence[Shape]) -> Shape:
    """One shape for all the renderings of a template, which changes if any of them does."""
    if len(variants) == 1:
        return variants[0]
    live = {each.key: each for shape in variants for each in shape.live}
    gone = {e.key: e for shape in variants for e in shape.columns if e.key not in live}
    columns = [_merged_column(each, variants) for each in live.values()]
    rows = list(dict.fromkeys(shape.rows for shape in variants))
    return Shape(
        digest(*rows) if rows[1:] else rows[0],
        (*columns, *gone.values()),
        tuple(dict.fromkeys(rest for shape in variants for rest in shape.rests)),
        tuple(key for key in variants[0].keys if all(key in each.keys for each in variants)),
        is_partial=any(each.is_partial for each in variants),
    )


def _merged_column(column: ShapeColumn, shapes: Sequence[Shape]) -> ShapeColumn:
    variants = [each for shape in shapes if (each := shape.find(column.name))]
    if len(variants) < len(shapes):
        column = replace(column, is_conditional=True)
    terms = list(dict.fromkeys(each.term for each in variants))
    if not terms[1:]:
        return column
    formulas = frozenset().union(*(each.formulas for each in variants))
    exact = column.exact if len({each.exact for each in variants}) == 1 else ""
    return replace(column, term=digest(terms), uncast="", formulas=formulas, exact=exact)
