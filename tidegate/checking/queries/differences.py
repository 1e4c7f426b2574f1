"""Finds what changed between two shapes of one table."""

from dataclasses import dataclass, replace

from tidegate.catalog.schemas import alike
from tidegate.checking.queries.shapes import Shape, ShapeColumn, digest
from tidegate.checking.queries.terms import NULL
from tidegate.core.changes import Change, Drop, Redefine, Rename, Retype

UNNAMED_TYPE = "another type"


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

    In a `declared` table, such as a seed, a column that is no longer listed is gone.
    In one that `is_approximate`, a term may differ only because some code could not be followed.
    """
    return _Comparison(table, before, after, declared, is_approximate).difference()


def unmarked(shape: Shape) -> Shape:
    """The shape of a new table, to whose readers nothing in it is a change."""
    return replace(shape, columns=tuple(map(_unmarked, shape.live)))


@dataclass
class _Comparison:
    """Pairs the columns of two shapes, and says what happened to each."""

    table: str
    before: Shape
    after: Shape
    declared: bool
    is_approximate: bool
    unlisted: bool = False

    def difference(self) -> Difference:
        """All the changes, and the new shape with each marked on its column."""
        columns: dict[str, ShapeColumn] = {}
        changes: list[Change] = []
        lost: list[ShapeColumn] = []
        for old, new in self._pairs():
            if naming := self._naming(old, new):
                changes.append(naming)
            if naming and (new is None or new.key != old.key):
                clause, new_name = self._clause(naming), new.name if new else ""
                lost.append(replace(old, gone=True, change=clause, new_name=new_name, star=None))
            if new:
                columns[new.key], own = self._altered(old, _unmarked(new))
                changes += own
        listed = [self._listed(each, columns) for each in self.after.live]
        picked = [each for key, each in columns.items() if not self.after.named(key)]
        kept = {(rest.term, rest.places) for rest in self.after.rests}
        self.unlisted |= any((rest.term, rest.places) not in kept for rest in self.before.rests)
        shape = replace(self.after, columns=(*listed, *picked, *lost))
        return Difference(tuple(changes), shape, self._rows_differ, self.unlisted)

    @property
    def _rows_differ(self) -> bool:
        return self.before.rows != self.after.rows

    def _listed(self, column: ShapeColumn, marked: dict[str, ShapeColumn]) -> ShapeColumn:
        is_first = self.after.named(column.name)[0] is column
        return marked[column.key] if is_first and column.key in marked else _unmarked(column)

    # Names

    def _pairs(self) -> list[tuple[ShapeColumn, ShapeColumn | None]]:
        """Each column that there was, with what it has become."""
        olds = self._olds()
        same = {key: self._namesake(key) for key in olds}
        gone = [old for key, old in olds.items() if same[key] is None]
        added = [each for each in self.after.live if each.key not in olds and not each.is_added]
        # The surest sign comes first, so that a weaker one takes no other column's successor.
        for fits in (self._has_same_values, self._has_same_formula, self._may_have_replaced):
            for old in gone:
                fitting = [new for new in added if not same[old.key] and fits(old, new)]
                if fitting:
                    exact = [new for new in fitting if new.term == old.term]
                    same[old.key] = (exact or fitting)[0]
                    added = [each for each in added if each is not same[old.key]]
        return [(old, same[key]) for key, old in olds.items()]

    def _olds(self) -> dict[str, ShapeColumn]:
        olds: dict[str, ShapeColumn] = {}
        for column in self.before.live:
            olds.setdefault(column.key, column)
        # Nothing says that an unlisted column existed, unless the new code takes it out.
        # A name that a rename upstream has only just given did not exist, though.
        given = {each.new_name.lower() for each in self.after.columns if each.gone}
        for name in sorted({name for rest in self.after.rests for name in rest.lacks} - given):
            if name not in olds and (guess := self.before.guess(name)):
                olds[name] = guess
        return olds

    def _namesake(self, name: str) -> ShapeColumn | None:
        return next(iter(self.after.named(name)), None) if self.declared else self.after.find(name)

    def _has_same_values(self, old: ShapeColumn, new: ShapeColumn) -> bool:
        """Whether they differ in casts at most. A cast or a constant needs one more sign."""
        if old.core != new.core:
            return False
        is_sure = self.declared or (old.term == new.term and not old.constant)
        return is_sure or alike(old.name, new.name) or self._is_in_place(old, new)

    def _has_same_formula(self, old: ShapeColumn, new: ShapeColumn) -> bool:
        """Whether the code is the same, where the terms cannot show it."""
        if not _is_computed_alike(old, new):
            return False
        if NULL in old.formulas and old.constant:
            return alike(old.name, new.name)
        return self._rows_differ and (alike(old.name, new.name) or self._is_in_place(old, new))

    def _may_have_replaced(self, old: ShapeColumn, new: ShapeColumn) -> bool:
        """Whether a table that only lists its columns suggests a rename."""
        is_in_place = self._is_in_place(old, new) and old.type == new.type
        return self.declared and (is_in_place or alike(old.name, new.name))

    def _is_in_place(self, old: ShapeColumn, new: ShapeColumn) -> bool:
        """Whether the two stand at the same position, or after the same column."""
        olds, news = ([each.key for each in shape.live] for shape in (self.before, self.after))
        if old.key not in olds:
            return False
        was, now = olds.index(old.key), news.index(new.key)
        return was == now or olds[was - 1 : was] == news[now - 1 : now] != []

    def _naming(self, old: ShapeColumn, new: ShapeColumn | None) -> Change | None:
        if new is None:
            return Drop(column=old.name)
        if new.key != old.key:
            guess = None
            if self.declared and new.core != old.core:
                guess = "a new column has its place and type, or a similar name"
            return Rename(column=old.name, new_name=new.name, inferred_because=guess)
        if old.exact and new.exact and old.exact != new.exact:
            return Rename(column=old.exact, new_name=new.exact)
        return None

    # Values

    def _altered(self, old: ShapeColumn, new: ShapeColumn) -> tuple[ShapeColumn, list[Change]]:
        """The changes to a column's type and values, and the column with them marked on it."""
        if self.declared and new.key != old.key and new.core != old.core:
            new = replace(new, term=old.term, uncast=old.uncast)
        if new.is_conditional and not old.is_conditional and self.before.named(old.name):
            self.unlisted = True
            clause = f"{self.table}.{old.name} is now missing under some settings"
            return replace(new, may_be_gone=True, change=clause), []
        is_retyped = self._is_retyped(old, new)
        is_redefined = old.core != new.core or (old.term != new.term and not is_retyped)
        if is_redefined and self._rows_differ and _is_computed_alike(old, new):
            is_redefined = False
        is_listed = bool(self.after.named(new.name))
        if is_redefined and (self.is_approximate or not is_listed):
            self.unlisted, is_redefined = True, False
            is_doubted = new.may_be_gone or not (is_listed or self.is_approximate)
            new = replace(new, may_be_gone=is_doubted)
        changes: list[Change] = []
        if is_retyped:
            new_type, old_type = new.type or UNNAMED_TYPE, old.type or None
            changes.append(Retype(column=old.name, new_type=new_type, old_type=old_type))
            former = old if old.core == new.core else replace(old, term=new.core, uncast="")
            term = digest(new.type, old.term) if new.term == old.term else new.term
            new = replace(new, term=term, uncast=new.core, former=former)
        if is_redefined:
            changes.append(Redefine(column=old.name))
        return replace(new, change=self._clause(changes[0])) if changes else new, changes

    def _is_retyped(self, old: ShapeColumn, new: ShapeColumn) -> bool:
        if old.type and new.type:
            return old.type != new.type
        if old.core == new.core:
            return old.term != new.term
        # The same formula with another type: it is now inside a TRY_CAST, or its rows differ.
        return old.type != new.type and _is_computed_alike(old, new)

    def _clause(self, change: Change) -> str:
        column = f"{self.table}.{change.column}"
        match change:
            case Rename():
                return f"{column} is renamed to {change.new_name}"
            case Drop():
                return f"{column} is dropped"
            case Retype():
                return f"{self.table}.{change}"
            case _:
                return f"{column} is computed differently"


def _is_computed_alike(old: ShapeColumn, new: ShapeColumn) -> bool:
    """Whether the two have the same formula, but for branches of a union that only one has."""
    fewer, more = sorted((old.formulas, new.formulas), key=len)
    return bool(fewer) and fewer <= more


def _unmarked(column: ShapeColumn) -> ShapeColumn:
    is_marked = column.change or column.former or column.star is not None
    return replace(column, change="", former=None, star=None) if is_marked else column
