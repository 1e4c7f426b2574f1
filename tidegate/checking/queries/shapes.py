"""A table as terms: its shape.

Terms are strings that say where values and rows come from, whatever they are called. Two columns
with the same term hold the same values, and two tables with the same term for their rows have the
same rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b


def digest(*parts: object) -> str:
    """One short term for many parts."""
    return blake2b(repr(parts).encode(errors="replace"), digest_size=12).hexdigest()


@dataclass(frozen=True)
class ShapeColumn:
    """A column that the code names."""

    name: str
    term: str
    type: str = ""
    uncast: str = ""
    """The term inside its casts, if it has any."""
    constant: bool = False
    required: bool = False
    """An INSERT must give it a value."""
    exact: str = ""
    """Its name as the engine keeps it, on a platform where quotes keep a name's case."""
    is_added: bool = False
    """A statement added it, so it is no other column under a new name."""
    is_conditional: bool = False
    """Only some renderings of the template give it."""
    formulas: frozenset[str] = field(default=frozenset(), compare=False)
    """Rough terms that ignore which rows it is computed from: one for each branch of a union."""
    change: str = ""
    """What the branch did to it, as a clause."""
    gone: bool = False
    """It is no longer there, and is kept so that a use of it can be explained."""
    new_name: str = ""
    """What one that is gone is called now."""
    may_be_gone: bool = False
    """The code no longer names it, so it is only there if it is among the unlisted columns."""
    former: "ShapeColumn | None" = None
    """What it was before a change of type."""
    star: int | None = None
    """Where a `*` first passed the change on."""

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def core(self) -> str:
        """Its term without any cast."""
        return self.uncast or self.term

    def but(self, **changes: object) -> "ShapeColumn":
        """Like `dataclasses.replace`, which is slow for so many fields."""
        other = object.__new__(ShapeColumn)
        vars(other).update(vars(self), **changes)
        return other

    def within(self, place: object) -> "ShapeColumn":
        """The same column as one of several sources gives it."""
        return self.but(
            term=digest(place, self.term),
            uncast=self.uncast and digest(place, self.uncast),
            former=self.former and self.former.within(place),
        )


UniqueKey = tuple[ShapeColumn, ...]
"""Columns in which no two rows agree. With none, there is one row at most."""


@dataclass(frozen=True)
class UnlistedColumns:
    """Columns that the code does not list."""

    term: str
    lacks: frozenset[str] = frozenset()
    """Lower-case names known not to be among them."""
    places: tuple[object, ...] = ()
    doubted: frozenset[str] = frozenset()
    """Lower-case names that the code spelled on the base, and no longer does."""

    def pick(self, name: str) -> ShapeColumn:
        """The one of them that has this name."""
        term, is_doubted = digest(self.term, name.lower()), name.lower() in self.doubted
        column = ShapeColumn(name, term, formulas=frozenset([term]), may_be_gone=is_doubted)
        for place in self.places:
            column = column.within(place)
        return column

    def within(self, place: object) -> "UnlistedColumns":
        """The same columns as one of several sources gives them."""
        return replace(self, places=(*self.places, place))


@dataclass(frozen=True)
class Shape:
    """The terms for a table's rows and for each of its columns."""

    rows: str
    columns: tuple[ShapeColumn, ...] = ()
    rests: tuple[UnlistedColumns, ...] = ()
    keys: tuple[UniqueKey, ...] = field(default=(), compare=False)
    is_partial: bool = field(default=False, compare=False)
    """The table may have more columns than its query shows, so nothing proves that it lacks one."""

    @classmethod
    def unlisted(cls, term: str) -> "Shape":
        """A table of which no column is known."""
        return cls(term, rests=(UnlistedColumns(term),))

    @cached_property
    def live(self) -> list[ShapeColumn]:
        """The listed columns that are there."""
        return [column for column in self.columns if not column.gone]

    @property
    def content(self) -> str:
        """One term for all that it holds, without the names."""
        return digest(self.rows, *self.values())

    def values(self) -> Iterator[str]:
        """The terms of all its columns."""
        yield from (column.term for column in self.live)
        yield from (digest(rest.term, sorted(rest.lacks), rest.places) for rest in self.rests)

    def named(self, name: str) -> list[ShapeColumn]:
        """The listed columns of this name that are there."""
        return [column for column in self._by_name.get(name.lower(), ()) if not column.gone]

    def guess(self, name: str) -> ShapeColumn | None:
        """The column of this name among the unlisted ones, if they may hold it."""
        picks = [rest.pick(name) for rest in self.rests if name.lower() not in rest.lacks]
        if len(picks) > 1:
            return ShapeColumn(name, digest(*(pick.term for pick in picks)))
        return next(iter(picks), None)

    def find(self, name: str) -> ShapeColumn | None:
        """The column of this name, listed or not."""
        if known := self.named(name):
            return known[0]
        return None if name.lower() in self._by_name else self.guess(name)

    def unique_by(self, keys: Iterable[Sequence[str]]) -> "Shape":
        """The same shape, with these sets of its columns known to be unique too."""
        found = ([self.find(name) for name in key] for key in keys)
        whole = (tuple(filter(None, key)) for key in found if all(key))
        return replace(self, keys=(*self.keys, *whole))

    def sealed(self, term: str) -> "Shape":
        """The same names, types and keys, with the terms that `Shape.unlisted(term)` gives them."""
        rest = UnlistedColumns(term)
        columns = (replace(rest.pick(e.name), type=e.type, exact=e.exact) for e in self.live)
        lacks = [each.lacks for each in self.rests]
        rests = (replace(rest, lacks=frozenset.intersection(*lacks)),) if lacks else ()
        names = ([self._name_of(part) for part in key] for key in self.keys)
        return Shape(term, tuple(columns), rests, is_partial=self.is_partial).unique_by(
            key for key in names if all(key)
        )

    def _name_of(self, value: ShapeColumn) -> str:
        """The name under which the table gives these values; empty if it does not."""
        candidates = filter(None, (*self.live, self.find(value.name)))
        return next((each.name for each in candidates if each.term == value.term), "")

    @cached_property
    def _by_name(self) -> dict[str, list[ShapeColumn]]:
        found = defaultdict(list)
        for column in self.columns:
            found[column.key].append(column)
        return found
