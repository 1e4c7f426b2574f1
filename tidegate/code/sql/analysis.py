"""What a name means at one place in a query, and all that resolving a statement finds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from typing import NamedTuple

from sqlglot import exp

from tidegate.code.problems import Problem
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.relations import (
    Column,
    Columns,
    Derivation,
    Join,
    Relation,
    Source,
    called,
    digest,
    layout,
)
from tidegate.code.sql.schemas import Tables


class Role(StrEnum):
    """What a statement uses a table or a column for."""

    READ = "read"
    WRITE = "write"
    STAR = "star"
    """A `*`, or anything else that takes the whole row."""
    OUTPUT = "output"
    FILTER = "filter"
    RESULT_FILTER = "result filter"
    """HAVING or QUALIFY."""
    JOIN = "join"
    GROUPING = "grouping"
    DISTINCT = "distinct"
    ORDERING = "ordering"
    UNREADABLE = "unreadable"
    """It stands in code that cannot be parsed."""


class Aliases(Enum):
    """How the select's own output names rank against its sources' columns."""

    HIDDEN = "hidden"
    LAST = "last"
    FIRST = "first"
    DISPUTED = "disputed"  # engines disagree, so an edit must be right under either reading


class Match(NamedTuple):
    """Every column that the name may mean. More than one means that we cannot tell."""

    columns: Sequence[Column] = ()
    stale: bool = False
    """It only matches a column's former name."""
    ambiguous: bool = False

    def term(self, name: str) -> str:
        """The term of the one column that is meant, or a term for the doubt."""
        if len(self.columns) == 1:
            return self.columns[0].value
        values = (column.value for column in self.columns)
        return "?" + digest(values if self.columns else [name])


@dataclass(eq=False)
class Scope:
    """The sources, CTEs and outputs that names in one query can refer to."""

    parent: "Scope | None" = None
    ctes: dict[str, Relation] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    """What an unqualified name or a bare star can see."""
    joins: list[Join] = field(default_factory=list)
    outputs: list[Column] = field(default_factory=Columns)
    aggregates: set[str] = field(default_factory=set)
    """The names of the outputs that WHERE cannot use."""
    aliases: Aliases = Aliases.HIDDEN
    role: Role = Role.OUTPUT
    last_resort: bool = False
    """The neighbours of a subquery in FROM, which only some engines let it see without LATERAL."""

    @property
    def depth(self) -> int:
        """How many queries enclose this one."""
        return self.parent.depth + 1 if self.parent else 0

    def outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def storage(self) -> str:
        """A term for what works only on the table itself, and not on a subquery in its place."""
        return repr([s.relation.is_stored for scope in self.outwards() for s in scope.sources])

    def source(self, path: Sequence[str]) -> Source | None:
        """The nearest source that a qualifier such as `o` or `shop.orders` names."""
        name = path[-1].lower() if path else ""
        for scope in self.outwards():
            for source in scope.sources:
                if not source.path or (name and source.path[-1] != name):
                    continue
                # A name may be qualified further than its table is, but an alias may not.
                if len(path) == 1 or (source.is_table and source.path.matches(path)):
                    return source
        return None

    def find(self, name: str, aliases: Aliases) -> Match:
        """The columns that an unqualified name may mean, here or in an enclosing query."""
        guesses: list[Column] = []
        for scope in self.outwards():
            if scope.last_resort and guesses:
                continue
            match, certain = scope._find_here(name, aliases if scope is self else scope.aliases)
            if certain:
                return match._replace(columns=[*guesses, *match.columns]) if guesses else match
            if not scope.last_resort:
                guesses += match.columns
        return Match(guesses)

    def _find_here(self, name: str, aliases: Aliases) -> tuple[Match, bool]:
        outputs = [] if aliases is Aliases.HIDDEN else called(self.outputs, name)
        if self.role in (Role.FILTER, Role.GROUPING) and name in self.aggregates:
            outputs = []
        if outputs and aliases is Aliases.FIRST:
            return _among(outputs), True
        match = find_among(self.columns, name)
        known = bool(match.columns and called(self.columns, name))
        if outputs and not known:
            guesses = () if match.stale else match.columns
            return _distinct([*guesses, outputs[-1]]), True
        if outputs and aliases is Aliases.DISPUTED:
            return _distinct([*match.columns, outputs[-1]]), True
        return match, known or match.stale


def find_among(columns: Sequence[Column], name: str) -> Match:
    """The columns among these that a name may mean."""
    if isinstance(columns, Columns):
        columns = columns.near(name)
    guesses = [column.pick(name) for column in columns if column.may_hold(name)]
    if known := called(columns, name):
        # The query was valid, so no other source has this name, unless the name is a new one.
        if guesses and any(column.former for column in known):
            return Match([*known, *guesses])
        merged = [column for column in known if column.merged_by]
        if merged and not any(column.former for column in known if not column.merged_by):
            return _among(merged)  # DuckDB prefers a USING column to its namesakes
        return _among(known)
    lower = name.lower()
    if stale := [column for column in columns if column.former == lower]:
        return Match(stale[:1], stale=True)
    return Match(guesses)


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
    resolve_query: Callable[["Analysis", exp.Expr, Scope | None, dict[str, Relation]], Relation]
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
    scopes: dict[int, Scope] = field(default_factory=dict)
    """By the node's id: what the names in each select can refer to."""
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
        return self.resolve_query(self, node, parent, ctes)

    def derive(
        self,
        node: exp.Expr,
        relation: Relation,
        inputs: Sequence[Relation] = (),
        joins: Sequence[Join] = (),
        sources: Sequence[Source] = (),
    ) -> Relation:
        """Record that `node` makes `relation` from `inputs`."""
        derivation = Derivation(node, inputs, relation.columns, joins, sources)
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

    def value_of_cast(self, reference: Reference, value: str, cast: exp.Expr) -> str | None:
        """The term for a cast of a column, if the cast hides a change of the column's type."""
        return None

    def value_of_coalesce(self, call: exp.Coalesce, scope: Scope) -> str | None:
        """The term for a coalesce, if it puts one column together from two."""
        return None

    def fixed_value(self, node: exp.Expr) -> str | None:
        """The term for an expression, if it is the value that a column has in every row."""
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


def _among(columns: Sequence[Column]) -> Match:
    if len(columns) == 1:
        return Match(columns)
    match = _distinct(columns)
    return match._replace(ambiguous=len(match.columns) > 1)


def _distinct(columns: Sequence[Column]) -> Match:
    by_value: dict[str, Column] = {}
    for column in columns:
        by_value.setdefault(column.value, column)
    return Match(list(by_value.values()))
