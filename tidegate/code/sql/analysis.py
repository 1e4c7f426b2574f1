"""What resolving one statement against one version of the schema finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from tidegate.code.problems import Problem
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.relations import Column, ColumnChange, Relation
from tidegate.code.sql.scope import Match, Scope
from tidegate.code.sql.tables import Applied, KnownTables

QueryResolver = Callable[["Analysis", exp.Expr, Scope | None, dict[str, Relation]], Relation]


@dataclass(eq=False)
class Reference:
    """A name in the text that the change may have a bearing on."""

    identifier: exp.Expr
    match: Match
    role: str
    scope: Scope | None = None
    """Set for an unqualified name in an expression, which a qualifier could pin down."""
    is_value: bool = True
    """False in a list of names, where neither a cast nor a qualifier can stand."""
    fields: tuple[str, ...] = ()
    is_shielded: bool = False
    """A cast back, or the choice of another field, keeps a change of type from showing."""
    renamed_field: tuple[exp.Expr, str] | None = None
    """The old name of a nested field in this use, and its new one."""

    @property
    def column(self) -> Column | None:
        return self.match.columns[0] if len(self.match.columns) == 1 else None

    @property
    def changes(self) -> list[ColumnChange]:
        return [
            change for column in self.match.columns if (change := column.change or column.struct)
        ]


@dataclass(eq=False)
class Analysis:
    catalog: KnownTables
    rules: Rules
    applied: Applied
    text: str
    resolve_query: QueryResolver
    """Expressions and FROM clauses hold queries, which hold them: this closes the circle."""
    form: str = ""
    """The canonical form. Statements with equal forms return and write the same."""
    result: Sequence[Column] = ()
    outputs: list[Column] = field(default_factory=list)
    """The columns whose names the statement's user sees."""
    references: list[Reference] = field(default_factory=list)
    taken_on_trust: dict[str, exp.Expr] = field(default_factory=dict)
    """Names that no schema confirms, each with its first use."""
    stars: dict[int, tuple[exp.Expr, Sequence[Column]]] = field(default_factory=dict)
    """By the node's id: each star that is the first to pass on a changed column."""
    implicit_names: list[tuple[exp.Expr, Column]] = field(default_factory=list)
    """Projections that are more than a column and have no alias."""
    usings: list[tuple[exp.Expr, Match, Match]] = field(default_factory=list)
    reads: list[exp.Table] = field(default_factory=list)
    """Where the table stands in a FROM clause."""
    named: list[exp.Table] = field(default_factory=list)
    """Those places, and the ones where it is written to."""
    touches_table: bool = False
    effects: list[str] = field(default_factory=list)
    """Terms that count even if nothing reads them: writes, and join keys that may be ambiguous."""
    builds: list[str] = field(default_factory=list)
    doubts: list[Problem] = field(default_factory=list)

    def query(self, node: exp.Expr, parent: Scope | None, ctes: dict[str, Relation]) -> Relation:
        return self.resolve_query(self, node, parent, ctes)

    def is_watched(self, name: str) -> bool:
        lower = name.lower()
        return lower in self.catalog.old_names or lower in self.catalog.new_names

    def note(self, reference: Reference) -> None:
        name, columns = reference.identifier.name, reference.match.columns
        if self.is_watched(name) or len(columns) > 1 or (columns and columns[0].struct):
            self.references.append(reference)
        if not self.is_watched(name) and not (columns and columns[0].spelling):
            self.taken_on_trust.setdefault(name.lower(), reference.identifier)


def start_of(node: exp.Expr) -> int:
    """Where the node's first name, literal or star is, or 0 if the parser kept no position."""
    starts = (part.meta_get("start") for part in node.walk())
    return min((start for start in starts if start is not None), default=0)


def span_of(node: exp.Expr) -> tuple[int, int] | None:
    """The characters of one name or star, with its quotes."""
    start, end = node.meta_get("start"), node.meta_get("end")
    return None if start is None or end is None else (start, end + 1)
