"""A table as terms: strings that say where values and rows come from, whatever they are called.

Two columns with the same term hold the same values, and two tables with the same term for their
rows have the same rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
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
    change: str = ""
    """What the branch did to it, as a clause."""
    gone: bool = False
    """It is no longer there, and is kept so that a use of it can be explained."""
    may_be_gone: bool = False
    """The code no longer names it, so it is only there if it is among the unlisted columns."""
    former: "ShapeColumn | None" = None
    """What it was before a change of type."""
    star: int | None = None
    """Where a `*` first passed the change on."""

    @property
    def key(self) -> str:
        """Its name in lower case."""
        return self.name.lower()

    @property
    def core(self) -> str:
        """Its term without any cast."""
        return self.uncast or self.term

    def within(self, place: object) -> "ShapeColumn":
        """The same column as one of several sources gives it."""
        return replace(
            self,
            term=digest(place, self.term),
            uncast=self.uncast and digest(place, self.uncast),
            former=self.former and self.former.within(place),
        )


@dataclass(frozen=True)
class UnlistedColumns:
    """Columns that the code does not list."""

    term: str
    lacks: frozenset[str] = frozenset()
    """Lower-case names known not to be among them."""
    places: tuple[object, ...] = ()

    def pick(self, name: str) -> ShapeColumn:
        """The one of this name."""
        column = ShapeColumn(name, digest(self.term, name.lower()))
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

    @classmethod
    def unlisted(cls, term: str) -> "Shape":
        """A table of which no column is known."""
        return cls(term, rests=(UnlistedColumns(term),))

    @property
    def live(self) -> list[ShapeColumn]:
        """The listed columns that are not gone."""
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
        """The listed columns of this name."""
        return [column for column in self.columns if column.key == name.lower() and not column.gone]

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
        return None if any(each.key == name.lower() for each in self.columns) else self.guess(name)
