"""What the benchmark needs from a body of code: its mutations, and a way to execute it."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from tidegate.core.changes import Move, Rename, Schemas, Supersede
from tidegate.patching.model import PatchRequest

EVERY_TABLE = "*"


@dataclass(frozen=True)
class Mutation:
    table: str
    column: str
    new_name: str
    clashes: bool = False
    """Whether a table that is read together with this one already has the new name."""
    kind: str = "rename"
    """Or `supersede`, or `move`. A move has no column, and `new_name` is the table's."""

    def __str__(self) -> str:
        return f"{'.'.join(filter(None, (self.table, self.column)))} to {self.new_name}"

    def tables(self, schemas: Schemas) -> dict[str, str]:
        """The tables that it changes, each with its name afterwards."""
        if self.table != EVERY_TABLE:
            return {self.table: self.new_name if self.kind == "move" else self.table}
        return {
            each: f"{self.new_name}_{each}" if "." in each else f"{self.new_name}.{each}"
            for each in schemas
        }

    def request(self, dialect: str | None, schemas: Schemas) -> PatchRequest:
        request = PatchRequest(table=self.table, changes=(), dialect=dialect, schemas=schemas)
        if self.kind == "move":
            return request.replace(move=Move(new_table=self.new_name))
        change = Rename if self.kind == "rename" else Supersede
        return request.replace(changes=(change(column=self.column, new_name=self.new_name),))


def moves_of(readers: Mapping[str, str]) -> Iterator[Mutation]:
    """The moves of each table, given the SQL of its readers; then all tables' at once.

    A table gets a fresh name, another schema, and the commonest name of its readers' CTEs.
    """
    for table, sql in readers.items():
        schema, dot, name = table.rpartition(".")
        yield Mutation(table, "", f"{table}_moved", kind="move")
        yield Mutation(table, "", f"landing.{name}", kind="move")
        names = Counter(re.findall(r"\b([a-z_]\w*)\s+as\s*\(", sql.lower())).most_common()
        for new in [e for e, _ in names if f"{schema}{dot}{e}" not in readers][:1]:
            yield Mutation(table, "", f"{schema}{dot}{new}", clashes=True, kind="move")
    yield Mutation(EVERY_TABLE, "", "landing", kind="move")


def mutations_of(
    table: str, column: str, own: Iterable[str], neighbours: Iterable[str]
) -> Iterator[Mutation]:
    """A plain rename, and one onto the first of the joined tables' columns that is free."""
    yield Mutation(table, column, f"{column}_renamed")
    taken = {name.casefold() for name in own}
    clash = next((name for name in neighbours if name.casefold() not in taken), None)
    if clash:
        yield Mutation(table, column, clash, clashes=True)


@dataclass(frozen=True)
class Result:
    """What executing one file gave. Equal results have the same names and rows, in any order."""

    names: tuple[str, ...] = ()
    row_count: int = 0
    digest: str = ""
    failed: bool = False
    error: str = field(default="", compare=False)

    @classmethod
    def of(cls, names: Iterable[str], rows: Iterable[object]) -> "Result":
        lines = sorted(map(repr, rows))
        return cls(tuple(names), len(lines), hashlib.sha256("\n".join(lines).encode()).hexdigest())

    @classmethod
    def failure(cls, error: object) -> "Result":
        return cls(failed=True, error=str(error).partition("\n")[0])


# By the file's path from the subject's root, as in a `PatchReport`.
Results = Mapping[str, Result]


class Subject(Protocol):
    """Code and the data that it runs on. It never changes the folder that it was given."""

    @property
    def root(self) -> Path:
        """The folder to patch."""

    @property
    def schemas(self) -> Schemas:
        """The source tables before any mutation."""

    def mutations(self) -> Sequence[Mutation]: ...

    def moves(self) -> Sequence[Mutation]: ...

    def before(self) -> Results:
        """Every file's result on the original data. Files that fail here are not judged."""

    def after(self, mutation: Mutation, patches: Mapping[str, bytes]) -> Results:
        """The results once the mutation is made and the files in `patches` have that content.

        It may leave out files that the mutation cannot reach, or that are not its to judge.
        """
