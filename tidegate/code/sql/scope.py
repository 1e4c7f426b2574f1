"""Which column a name means at one place in a query."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from typing import NamedTuple

from tidegate.code.sql.relations import Column, Join, Relation, Source, called, digest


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
    outputs: list[Column] = field(default_factory=list)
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
        """This scope, and then each that encloses it."""
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def storage(self) -> str:
        """A term for what works only on the table itself, and not on a subquery in its place."""
        return repr([s.relation.is_stored for scope in self.outwards() for s in scope.sources])

    def source(self, path: Sequence[str]) -> Source | None:
        """The nearest source that a qualifier such as `o` or `shop.orders` names."""
        for scope in self.outwards():
            for source in scope.sources:
                # A name may be qualified further than its table is, but an alias may not.
                fits = len(path) == 1 or source.is_table
                if fits and source.path and source.path.matches(path):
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
                return match._replace(columns=[*guesses, *match.columns])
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


def _among(columns: Sequence[Column]) -> Match:
    match = _distinct(columns)
    return match._replace(ambiguous=len(match.columns) > 1)


def _distinct(columns: Sequence[Column]) -> Match:
    by_value: dict[str, Column] = {}
    for column in columns:
        by_value.setdefault(column.value, column)
    return Match(list(by_value.values()))
