"""What resolving one statement finds: its result, and what each name in it means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from tidegate.code.problems import Problem
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.relations import Column, Derivation, Join, Relation, layout
from tidegate.code.sql.schemas import Tables
from tidegate.code.sql.scope import Match, Role, Scope

QueryResolver = Callable[["Analysis", exp.Expr, Scope | None, dict[str, Relation]], Relation]


@dataclass(eq=False)
class Reference:
    """A name in the text, and the columns that it may mean."""

    identifier: exp.Expr
    match: Match
    role: Role
    scope: Scope | None = None
    """Set for an unqualified name in an expression, which a qualifier could pin down."""
    is_value: bool = True
    """False in a list of names, where neither a cast nor a qualifier can stand."""
    fields: Sequence[exp.Expr] = ()
    """The names of the nested fields that follow it."""
    depth: int = 0
    """How many queries enclose the one that it stands in."""

    @property
    def column(self) -> Column | None:
        """The column that it means, if there is exactly one."""
        return self.match.columns[0] if len(self.match.columns) == 1 else None


@dataclass(eq=False)
class Analysis:
    """All that the resolver records about one statement."""

    catalog: Tables
    rules: Rules
    text: str
    resolve_query: QueryResolver
    """Expressions and FROM clauses hold queries, which hold them: this closes the circle."""
    form: str = ""
    """The canonical form. Statements with equal forms return and write the same."""
    result: Relation | None = None
    outputs: list[Column] = field(default_factory=list)
    """The columns whose names the statement's user sees."""
    references: list[Reference] = field(default_factory=list)
    """The uses of watched names, and of names that may mean several columns."""
    misread: list[tuple[str, exp.Expr, Match]] = field(default_factory=list)
    """Watched names that may be columns, though the parser took them for something else."""
    taken_on_trust: dict[str, exp.Expr] = field(default_factory=dict)
    """Names that no schema confirms, each with its first use."""
    stars: dict[int, tuple[exp.Expr, Sequence[Column]]] = field(default_factory=dict)
    """By the node's id: each star that is the first to pass on a labelled column."""
    whole_rows: dict[int, tuple[exp.Expr, Sequence[Column]]] = field(default_factory=dict)
    """By the node's id: each expression or pivot that takes all of these columns at once."""
    subqueries: dict[int, Relation] = field(default_factory=dict)
    """By the node's id: each query inside an expression."""
    derivations: list[Derivation] = field(default_factory=list)
    """Every step that makes rows, each after its inputs."""
    implicit_names: list[tuple[exp.Expr, Column]] = field(default_factory=list)
    """Projections that are more than a column and have no alias."""
    usings: list[tuple[exp.Expr, Match, Match]] = field(default_factory=list)
    reads: list[exp.Table] = field(default_factory=list)
    """Where the target stands in a FROM clause."""
    named: list[exp.Table] = field(default_factory=list)
    """Those places, and the ones where it is written to."""
    touches_table: bool = False
    effects: list[str] = field(default_factory=list)
    """Terms that count even if nothing reads them: writes, and join keys that may be ambiguous."""
    builds: list[str] = field(default_factory=list)
    doubts: list[Problem] = field(default_factory=list)

    def query(self, node: exp.Expr, parent: Scope | None, ctes: dict[str, Relation]) -> Relation:
        """Resolve a query that stands inside `parent`, with these CTEs in sight."""
        return self.resolve_query(self, node, parent, ctes)

    def derive(
        self,
        node: exp.Expr,
        relation: Relation,
        inputs: Sequence[Relation] = (),
        joins: Sequence[Join] = (),
    ) -> Relation:
        """Record that `node` makes `relation` from `inputs`."""
        derivation = Derivation(node, inputs, relation.columns, joins)
        self.derivations.append(derivation)
        return relation._replace(derivation=derivation)

    def whole_row(self, node: exp.Expr, columns: Sequence[Column], *, named: bool = True) -> str:
        """Record that `node` takes all of these columns, and give the term for their row."""
        self.whole_rows[id(node)] = (node, columns)
        return layout(columns, named=named)

    def is_watched(self, name: str) -> bool:
        """Whether the caller asks about the uses of this name."""
        return name.lower() in self.catalog.watched

    def value_of(self, reference: Reference) -> str:
        """The term for a use of a column, or of a field in it."""
        value = reference.match.term(reference.identifier.name.lower())
        return value + "".join(f".{each.name.lower()!r}" for each in reference.fields)

    def value_of_cast(self, reference: Reference, value: str, kind: exp.Expr) -> str | None:
        """The term for a cast of a watched column, if that equals a plain column."""
        return None

    def note(self, reference: Reference) -> None:
        """Record a use of a name, if it is one that the caller may ask about."""
        name, columns = reference.identifier.name, reference.match.columns
        is_watched = self.catalog.records_every_name or self.is_watched(name)
        if is_watched or len(columns) > 1 or (columns and columns[0].struct_label):
            self.references.append(reference)
        if not is_watched and not (columns and columns[0].spelling):
            self.taken_on_trust.setdefault(name.lower(), reference.identifier)


def start_of(node: exp.Expr) -> int:
    """Where the node's first name, literal or star is, or 0 if the parser kept no position."""
    starts = (part.meta_get("start") for part in node.walk())
    return min((start for start in starts if start is not None), default=0)


def span_of(node: exp.Expr) -> tuple[int, int] | None:
    """The characters of one name or star, with its quotes."""
    start, end = node.meta_get("start"), node.meta_get("end")
    return None if start is None or end is None else (start, end + 1)
