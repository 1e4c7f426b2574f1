"""A table as terms, and what changed between two shapes of one table.

Terms are strings that say where values and rows come from, whatever they are called. Two columns
with the same term hold the same values, and two tables with the same term for their rows have the
same rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import blake2b

from tidegate.catalog.schemas import alike
from tidegate.core.changes import Change, Drop, Redefine, Rename, Retype

_UNNAMED_TYPE = "another type"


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


@dataclass(frozen=True)
class Difference:
    """What changed in one table. It is false if columns were only added or moved."""

    changes: tuple[Change, ...]
    shape: Shape
    """The new shape as its readers see it, with each changed column saying what happened."""
    rows: bool = False
    unlisted: bool = False
    """Columns that the code does not list may have changed too."""

    def __bool__(self) -> bool:
        return bool(self.changes or self.rows or self.unlisted)


def compare(
    table: str, before: Shape, after: Shape, *, declared: bool, is_approximate: bool = False
) -> Difference:
    """Find the columns that were renamed, dropped, retyped or redefined, and whether rows differ.

    In a `declared` table, such as a source, a column that is no longer listed is gone.
    In one that `is_approximate`, a term may differ only because some code could not be followed.
    """
    unlisted = False
    olds = {each.key: each for each in reversed(before.live)}
    lacking = sorted({name for rest in after.rests for name in rest.lacks})
    for name in (*(each.name for each in after.live), *lacking):
        if name.lower() not in olds and (guess := before.guess(name)):
            new = after.find(name)
            # Nothing says that an unlisted column existed, unless the new code takes it out.
            if new is None or name.lower() in lacking:
                olds[name.lower()] = guess
    successors = {
        key: next(iter(after.named(key)), None) if declared else after.find(key) for key in olds
    }
    added = [each for each in after.live if each.key not in olds]
    columns = {each.key: each for each in reversed(after.live)}
    changes: list[Change] = []
    lost: list[ShapeColumn] = []
    gone = [old for key, old in olds.items() if successors[key] is None]
    for old in sorted(olds.values(), key=lambda each: _place(before, each)):
        new = successors[old.key] or _successor(old, gone, added, before, after, declared)
        own: list[Change] = []
        if new is None or new.key != old.key:
            own.append(Rename(column=old.name, new_name=new.name) if new else Drop(column=old.name))
            lost.append(replace(old, gone=True, change=_clause(table, own[0]), star=None))
        if new and new.key != old.key:
            added.remove(new)
            if declared and new.core != old.core:
                new = replace(new, term=old.term, uncast=old.uncast)
        if new:
            new = replace(new, change="", star=None)
            change = _altered(old, new)
            if isinstance(change, Redefine) and (is_approximate or not after.named(new.name)):
                unlisted = True
                new = replace(new, may_be_gone=new.may_be_gone or not after.named(new.name))
            elif change:
                own.append(change)
                term = digest(new.type, old.term) if new.term == old.term else new.term
                former = old if isinstance(change, Retype) else None
                uncast = new.core if former else new.uncast
                new = replace(new, term=term, uncast=uncast, former=former)
                new = replace(new, change=_clause(table, change))
            columns[new.key] = new
        changes += own
    order = dict.fromkeys((*(each.key for each in after.live), *columns))
    shape = Shape(
        after.rows, (*(replace(columns[key], star=None) for key in order), *lost), after.rests
    )
    kept = {(rest.term, rest.places) for rest in after.rests}
    unlisted |= any((rest.term, rest.places) not in kept for rest in before.rests)
    return Difference(tuple(changes), shape, before.rows != after.rows, unlisted)


def _altered(old: ShapeColumn, new: ShapeColumn) -> Change | None:
    retyped = old.type and new.type and old.type != new.type
    if old.term == new.term and not retyped:
        return None
    if old.core == new.core:
        return Retype(
            column=old.name, new_type=new.type or _UNNAMED_TYPE, old_type=old.type or None
        )
    return Redefine(column=old.name)


def _successor(
    old: ShapeColumn,
    gone: list[ShapeColumn],
    added: list[ShapeColumn],
    before: Shape,
    after: Shape,
    declared: bool,
) -> ShapeColumn | None:
    """The new column with the same value or, where values are not shown, in the same place."""
    for same in (
        [e for e in added if e.term == old.term],
        [e for e in added if e.core == old.core],
    ):
        if same:
            return same[0]
    for new in added if declared else ():
        is_taken = any(new.core == other.core for other in gone)
        in_place = _place(before, old) == _place(after, new) and old.type == new.type
        if not is_taken and (in_place or alike(old.name, new.name)):
            return new
    return None


def _place(shape: Shape, column: ShapeColumn) -> int:
    return next((at for at, each in enumerate(shape.live) if each.key == column.key), -1)


def _clause(table: str, change: Change) -> str:
    column = f"{table}.{change.column}"
    match change:
        case Rename():
            return f"{column} is renamed to {change.new_name}"
        case Drop():
            return f"{column} is dropped"
        case Retype():
            return f"{table}.{change}"
        case _:
            return f"{column} is computed differently"
