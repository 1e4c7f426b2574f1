"""Relations as the resolver sees them: named columns whose values are canonical terms.

A term is a string that says where a value comes from, with no column name that a query chose.
`0.1/'id'` is the base column `id` of the second source of the outermost query, whatever aliases
and stars it passed through.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple

from sqlglot import exp

from tidegate.core.changes import Change

# Ends the term of a column whose type has changed, until a cast to the old type takes it off.
RETYPED = "~"


@dataclass(eq=False)
class ColumnChange:
    """Everything that happens to one column of the table."""

    old_name: str
    new_name: str
    changes: tuple[Change, ...] = ()
    dropped: bool = False
    retyped: bool = False
    old_type: str | None = None
    new_type: str | None = None
    fields: tuple[tuple[str, ...], ...] = ()
    """Paths of the nested fields that change, where the column itself stays."""
    field_names: dict[tuple[str, ...], str] = field(default_factory=dict)
    """The new names of those that are only renamed."""

    @property
    def renamed(self) -> bool:
        return self.old_name != self.new_name

    def __str__(self) -> str:
        return " and ".join(map(str, self.changes))


class Column(NamedTuple):
    """One column or, where `lacks` is set, all the columns that no schema tells us about."""

    name: str
    value: str
    source: "Source | None" = None
    spelling: str = ""
    lacks: frozenset[str] | None = None
    """Lower-case names known not to be among the unknown columns."""
    change: ColumnChange | None = None
    """Set as long as the column goes by the name that the table gives it."""
    star: exp.Expr | None = None
    """The first star that passed the changed column on."""
    from_catalog: bool = False
    """A catalog's spelling may differ in case from the engine's."""
    floating: bool = False
    """Its place among the unknown columns is unknown too."""
    former: str | None = None
    """The lower-case name that it lost in the change."""
    gone: bool = False
    merged_by: exp.Expr | None = None
    """The join whose USING made one column out of two."""
    struct: ColumnChange | None = None
    """Set, under any alias, for a column whose nested fields change."""

    @property
    def is_unknown(self) -> bool:
        return self.lacks is not None

    def may_hold(self, name: str) -> bool:
        return self.lacks is not None and name.lower() not in self.lacks

    def pick(self, name: str) -> "Column":
        """The column called `name` among these unknown ones."""
        return Column(name, self.value + repr(name.lower()), self.source)

    def without(self, name: str) -> "Column":
        return self if self.lacks is None else self._replace(lacks=self.lacks | {name.lower()})


class Relation(NamedTuple):
    rows: str
    """The term for which rows there are."""
    columns: Sequence[Column]
    is_stored: bool = False
    path: tuple[str, ...] = ()
    """Set for a table other than the changed one."""


class Source:
    """A relation in a FROM clause."""

    def __init__(
        self, relation: Relation, prefix: str, path: tuple[str, ...], alias: exp.Expr | None
    ) -> None:
        self.relation = relation
        self.prefix = prefix
        self.path = path
        """The lower-case alias, or the parts of the table's name where it has none."""
        self.alias = alias
        self.is_table = alias is not None and isinstance(alias.parent, exp.Table)
        """Whether it goes by its table's own name."""
        self.columns = [
            Column(column.name, prefix + column.value, self, *column[3:])
            for column in relation.columns
        ]


def unknown_columns(value: str = "") -> Column:
    return Column("", value, lacks=frozenset())


def digest(parts: Iterable[str]) -> str:
    """One short term for many, so that a CTE used many times costs no more than one used once."""
    return blake2b(repr(list(parts)).encode(), digest_size=16).hexdigest()


def layout(columns: Iterable[Column], *, named: bool) -> str:
    """The term for a whole row: its values in order and, if `named`, their names."""
    return digest(
        repr((column.name if named else "", column.value, column.floating, _lacking(column)))
        for column in columns
        if not column.gone
    )


def _lacking(column: Column) -> list[str] | None:
    return None if column.lacks is None else sorted(column.lacks)


def placed(columns: Iterable[Column]) -> list[Column]:
    """The leading columns whose positions are known."""
    known = []
    for column in columns:
        if column.is_unknown or column.floating:
            break
        if not column.gone:
            known.append(column)
    return known


def called(columns: Sequence[Column], name: str) -> list[Column]:
    """The known columns that the key `name` refers to."""
    exact = [column for column in columns if column.name == name and not column.gone]
    if exact:
        return exact
    lower = name.lower()
    return [c for c in columns if c.from_catalog and not c.gone and c.name.lower() == lower]
