"""Relations as the resolver sees them: named columns whose values are canonical terms.

A term is a string that says where a value comes from, with no column name that a query chose.
`0.1/'id'` is the base column `id` of the second source of the outermost query, whatever aliases
and stars it passed through. Terms compare whole statements. To follow one column or one relation
back to its inputs, use its `origin` or its `derivation`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, NamedTuple

from sqlglot import exp

from tidegate.core.table_name import TableName

FIXED = "!"
"""Begins the term of a value that is the same in every row, and so comes from no source."""


class Column(NamedTuple):
    """One column or, where `lacks` is set, all the columns that no schema tells us about."""

    name: str
    value: str
    source: "Source | None" = None
    spelling: str = ""
    lacks: frozenset[str] | None = None
    """Lower-case names known not to be among the unknown columns."""
    label: Any = None
    """What the caller put on a table's column. It stays until a select list names the column."""
    star: exp.Expr | None = None
    """The first star that passed a labelled column on."""
    from_catalog: bool = False
    """A catalog's spelling may differ in case from the engine's."""
    floating: bool = False
    """Its place among the unknown columns is unknown too."""
    former: str | None = None
    """A lower-case name that it no longer goes by. A use of that name is a stale match."""
    gone: bool = False
    """It does not exist, and is only listed so that a use of it can be recognised."""
    merged_by: exp.Expr | None = None
    """The join whose USING made one column out of two."""
    struct_label: Any = None
    """The caller's label for a struct whose fields it follows. It stays under any alias."""
    origin: "Origin | None" = None
    """Where its values come from; None for a column that the caller supplied."""

    @property
    def is_unknown(self) -> bool:
        """Whether it stands for any number of unknown columns."""
        return self.lacks is not None

    def may_hold(self, name: str) -> bool:
        """Whether it stands for unknown columns, one of which may have this name."""
        return self.lacks is not None and name.lower() not in self.lacks

    def pick(self, name: str) -> "Column":
        """The column called `name` among these unknown ones."""
        return Column(name, self.value + repr(name.lower()), self.source, origin=Picked(self, name))

    def without(self, name: str) -> "Column":
        """The same column or, for unknown ones, the same but for any of this name."""
        return self if self.lacks is None else self._replace(lacks=self.lacks | {name.lower()})


class Columns(list[Column]):
    """A list of columns that only ever grows, in which a name is found without a search."""

    def __init__(self, columns: Iterable[Column] = ()) -> None:
        super().__init__(columns)
        self._places: dict[str | None, list[int]] = {}
        self._indexed = 0

    def near(self, name: str) -> list[Column]:
        """In order, those that have or had this name in some case, and the unknown ones."""
        places = self._places
        for place in range(self._indexed, len(self)):
            column = self[place]
            key = column.name.lower() if column.lacks is None else None
            places.setdefault(key, []).append(place)
            if column.former and column.former != key:
                places.setdefault(column.former, []).append(place)
        self._indexed = len(self)
        found = places.get(name.lower(), [])
        return [self[at] for at in (sorted(found + places[None]) if None in places else found)]


@dataclass(eq=False, slots=True)
class Passed:
    """Another column's values, as the item of a FROM clause at `position` gives them."""

    column: Column
    position: int = 0


@dataclass(eq=False, slots=True)
class Computed:
    """The values of an item in a select list, or of a table function or a pivot."""

    node: exp.Expr


@dataclass(eq=False, slots=True)
class Picked:
    """The column of this name among unknown ones."""

    among: Column
    name: str


@dataclass(eq=False, slots=True)
class Combined:
    """The values of several columns, as in a UNION. None stands for a side that lacks it."""

    columns: Sequence[Column | None]


@dataclass(eq=False, slots=True)
class Unplaced:
    """Values that go by position in a row whose order is unknown, so may be any of `among`."""

    place: Column | int
    among: Sequence[Column]


Origin = Passed | Computed | Picked | Combined | Unplaced


class Join(NamedTuple):
    """One join, with the columns that USING or NATURAL pairs."""

    node: exp.Join
    position: int
    """How many sources stand to its left."""
    keys: list[Column]


@dataclass(eq=False, slots=True)
class Derivation:
    """How a query, or a pivot, a function or a sample in FROM, makes its rows from others."""

    node: exp.Expr
    inputs: Sequence["Relation"]
    columns: Sequence[Column]
    joins: Sequence[Join] = ()
    sources: Sequence["Source"] = ()
    """The items of its FROM clause."""


class Relation(NamedTuple):
    """What a table or a query holds: its rows and its columns."""

    rows: str
    """The term for which rows there are."""
    columns: Sequence[Column]
    is_stored: bool = False
    path: TableName | None = None
    """Set for a table other than the target."""
    derivation: Derivation | None = None
    """None for a table that the caller supplied."""


class Source:
    """A relation in a FROM clause."""

    def __init__(
        self,
        relation: Relation,
        prefix: str,
        path: Sequence[str],
        alias: exp.Expr | None = None,
        *,
        depth: int = 0,
        position: int = 0,
    ) -> None:
        self.relation = relation
        self.prefix = prefix
        self.depth = depth
        """How many queries enclose the one that it stands in."""
        self.path = TableName(path)
        """The lower-case alias, or the parts of the table's name where it has none."""
        self.alias = alias
        self.is_table = alias is not None and isinstance(alias.parent, exp.Table)
        """Whether it goes by its table's own name."""
        self.columns: list[Column] = Columns(
            Column(each.name, _from(prefix, each.value), self, *each[3:-1], Passed(each, position))
            for each in relation.columns
        )


def _from(prefix: str, value: str) -> str:
    return value if value.startswith(FIXED) else prefix + value


def unknown_columns(value: str = "", node: exp.Expr | None = None) -> Column:
    """Stand for all the columns of a table that has no schema, or that `node` gives."""
    return Column("", value, lacks=frozenset(), origin=Computed(node) if node else None)


def digest(parts: Iterable[str]) -> str:
    """One short term for many, so that a CTE used many times costs no more than one used once."""
    return blake2b(repr(list(parts)).encode(), digest_size=16).hexdigest()


def layout(columns: Iterable[Column], *, named: bool) -> str:
    """The term for a whole row: its values in order and, if `named`, their names."""
    row = [
        (column.name if named else "", column.value, column.floating, _lacking(column))
        for column in columns
        if not column.gone
    ]
    return digest([repr(row)])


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
    if isinstance(columns, Columns):
        columns = columns.near(name)
    exact = [column for column in columns if column.name == name and not column.gone]
    if exact:
        return exact
    lower = name.lower()
    return [c for c in columns if c.from_catalog and not c.gone and c.name.lower() == lower]
