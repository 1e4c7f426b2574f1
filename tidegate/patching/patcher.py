"""What `patch_folder` asks of each language's patcher."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, Self

from tidegate.code.edits import Splice
from tidegate.code.files import SourceFile
from tidegate.code.problems import Problem
from tidegate.core.changes import Retype


@dataclass(frozen=True)
class PassedOn:
    """A column of a statement's result that is wider than it was."""

    relation: str
    """What the statement creates; empty for a bare query."""
    change: Retype
    offset: int


@dataclass(frozen=True)
class FileResult:
    """What a change means for a file or a text. With any problem, it is left as it is."""

    splices: tuple[Splice, ...] = ()
    problems: tuple[Problem, ...] = ()
    assurance: Literal["proved", "checked"] = "proved"
    method: str = ""
    broad: bool = False
    reads_table: bool = False
    builds: tuple[str, ...] = ()
    """The relations that it creates or fills, as the code names them."""
    notes: tuple[Problem, ...] = ()
    """Places that cannot be decided, and that nothing ties to the table. They hold nothing up."""
    creates: tuple[tuple[Path, str], ...] = ()
    """The new files that its splices rely on, each with its text."""
    passed_on: tuple[PassedOn, ...] = ()

    @property
    def is_clear(self) -> bool:
        """Whether the file needs neither an edit nor a person."""
        return not self.splices and not self.problems

    @classmethod
    def combined(cls, parts: Sequence[Self]) -> Self:
        """One result from those of a file's parts. It is as sure as its least sure edit."""
        if not any(part != _NOTHING for part in parts):  # as for nearly every file
            return cls()
        edited = [part for part in parts if part.splices]
        return cls(
            splices=tuple(dict.fromkeys(each for part in parts for each in part.splices)),
            problems=tuple(dict.fromkeys(each for part in parts for each in part.problems)),
            assurance="checked" if any(p.assurance == "checked" for p in edited) else "proved",
            method=" ".join(dict.fromkeys(part.method for part in edited)),
            broad=any(part.broad for part in edited),
            reads_table=any(part.reads_table for part in parts),
            builds=tuple(dict.fromkeys(name for part in parts for name in part.builds)),
            passed_on=tuple(each for part in parts for each in part.passed_on),
            notes=tuple(dict.fromkeys(each for part in parts for each in part.notes)),
            creates=tuple(dict.fromkeys(each for part in parts for each in part.creates)),
        )


_NOTHING = FileResult()


class Patcher(Protocol):
    """Patches the files of one language for one request."""

    def claims(self, location: Path) -> bool:
        """Whether the file is this patcher's. The first to claim a file gets it."""

    def patch(self, file: SourceFile) -> FileResult:
        """Work out the edits or problems of a file that this patcher claims."""
