"""What the benchmark needs from a body of code: its mutations, and a way to execute it."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from tidegate.core.changes import Rename, Schemas
from tidegate.patching.model import PatchRequest


@dataclass(frozen=True)
class Mutation:
    table: str
    column: str
    new_name: str
    clashes: bool = False
    """Whether a table that is read together with this one already has the new name."""

    def __str__(self) -> str:
        return f"{self.table}.{self.column} to {self.new_name}"

    def request(self, dialect: str | None, schemas: Schemas) -> PatchRequest:
        rename = Rename(column=self.column, new_name=self.new_name)
        return PatchRequest(table=self.table, changes=(rename,), dialect=dialect, schemas=schemas)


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

    def before(self) -> Results:
        """Every file's result on the original data. Files that fail here are not judged."""

    def after(self, mutation: Mutation, patches: Mapping[str, bytes]) -> Results:
        """The results once the column is renamed and the files in `patches` have that content.

        It may leave out files that the mutation cannot reach, or that are not its to judge.
        """
