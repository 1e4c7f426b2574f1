"""A table as DDL leaves it, and what each kind of ALTER TABLE does to its columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from sqlglot import exp

from tidegate.code.files import SourceFile
from tidegate.code.sql.dialects import type_name
from tidegate.code.sql.script import Statement
from tidegate.core.table_name import TableName


@dataclass(frozen=True)
class Step:
    """One statement of a file. `start`, `end` and `text` leave out the comments around it."""

    file: SourceFile
    statement: Statement

    @property
    def start(self) -> int:
        return self.statement.tokens[0].start

    @property
    def end(self) -> int:
        return self.statement.tokens[-1].end + 1

    @property
    def text(self) -> str:
        return self.file.text[self.start : self.end]


@dataclass(frozen=True)
class TableColumn:
    """A column that DDL names."""

    name: str
    origin: tuple[TableName, str]
    """The lower-case names of its table and of itself when it was first seen."""
    data_type: exp.Expr | None = None
    required: bool = False
    """An INSERT must give it a value."""
    rewrites: tuple[str, ...] = ()
    """The formulas that computed its values or replaced them."""
    cast_to: str = ""
    """The type that it was changed to from one that is unknown."""
    exact: str = ""
    """Its name as the engine keeps it, on a platform where quotes keep a name's case."""
    first_exact: str = ""
    """The same for the name that it had, if a rename is the first that DDL says of it."""
    is_added: bool = False
    """It came by ALTER TABLE."""

    @property
    def type(self) -> str:
        """Its type in one spelling, whatever the dialect; empty if it is unknown."""
        return type_name(self.data_type)


@dataclass(frozen=True)
class Table:
    """A table or a view. Unless it `is_complete`, it has more columns than DDL names."""

    origin: TableName
    """Its name when it was first seen."""
    file: SourceFile
    """The file that last changed it."""
    definition: Step | None = None
    """None if no DDL here creates it."""
    query: exp.Expr | None = None
    columns: tuple[TableColumn, ...] = ()
    is_complete: bool = False
    former_names: frozenset[str] = frozenset()
    """The lower-case names of the columns that were dropped or altered."""
    is_view: bool = False
    is_dropped: bool = False
    keys: tuple[frozenset[str], ...] = ()
    """The columns of its primary key and of each unique constraint, by their first names."""
    writes: tuple[str, ...] = ()
    """The statements that added or removed rows, among those that are followed."""

    def column(self, name: str) -> TableColumn | None:
        """The listed column of this name, in any case."""
        return next((each for each in self.columns if each.name.lower() == name.lower()), None)

    def names(self, unlisted: Sequence[str]) -> list[str]:
        """The names of all its columns, given those that it started with if DDL does not say."""
        if self.is_complete:
            return [each.name for each in self.columns]
        now = {each.origin[1]: each.name for each in self.columns}
        kept = [
            now.get(name.lower(), name)
            for name in unlisted
            if name.lower() in now or name.lower() not in self.former_names
        ]
        return list(dict.fromkeys([*kept, *(each.name for each in self.columns)]))

    def unique_sets(self) -> list[tuple[str, ...]]:
        """The lower-case names of the columns in each key that it still has."""
        now = {each.origin[1]: each.name.lower() for each in self.columns}
        return [tuple(sorted(now[e] for e in key)) for key in self.keys if key <= now.keys()]

    def keyed(self, keys: Iterable[Iterable[str]]) -> Self:
        """The table with more sets of columns that are unique."""
        first = {each.name.lower(): each.origin[1] for each in self.columns}
        added = (frozenset(first.get(name.lower(), name.lower()) for name in key) for key in keys)
        return replace(self, keys=(*self.keys, *added))

    def adding(self, columns: Iterable[TableColumn]) -> Self:
        """The table with these columns, but for those that it already has."""
        added = (
            # A column that takes a name over does not take the values with it.
            replace(each, rewrites=(*each.rewrites, "added again"))
            if each.name.lower() in self.former_names
            else each
            for each in columns
            if not self.column(each.name)
        )
        return replace(self, columns=(*self.columns, *(replace(e, is_added=True) for e in added)))

    def dropping(self, names: Iterable[str]) -> Self:
        gone = {name.lower() for name in names}
        kept = tuple(each for each in self.columns if each.name.lower() not in gone)
        return replace(self, columns=kept, former_names=self.former_names | gone)

    def altering(
        self,
        name: str,
        *,
        new_name: str = "",
        exact: tuple[str, str] = ("", ""),
        new_type: exp.Expr | None = None,
        formula: str = "",
        required: bool = False,
    ) -> Self:
        """The table with one column renamed, retyped, computed again or made NOT NULL.

        `exact` has the old name and the new one as the engine keeps them.
        """
        old, columns = self.column(name), self.columns
        if old is None:
            if self.is_complete or name.lower() in self.former_names:
                return self
            old = TableColumn(name, (self.origin, name.lower()), first_exact=exact[0])
            columns += (old,)
        new = replace(
            old,
            name=new_name or old.name,
            exact=exact[1] if new_name else old.exact,
            data_type=new_type or old.data_type,
            required=required or old.required,
            rewrites=(*old.rewrites, formula) if formula else old.rewrites,
            cast_to=old.cast_to if old.data_type else type_name(new_type),
        )
        columns = tuple(new if each is old else each for each in columns)
        return replace(self, columns=columns, former_names=self.former_names | {name.lower()})
