"""What the folder engine asks of each language's patcher."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from tidegate.code.edits import Splice
from tidegate.code.files import SourceFile
from tidegate.patching.sql import Problem


@dataclass(frozen=True)
class FileResult:
    """One file's analysis. With any problem, the file is left as it is."""

    splices: tuple[Splice, ...] = ()
    problems: tuple[Problem, ...] = ()
    assurance: Literal["proved", "checked"] = "proved"
    method: str = ""
    broad: bool = False
    reads_table: bool = False
    builds: tuple[str, ...] = ()


class Patcher(Protocol):
    def claims(self, location: Path) -> bool:
        """Whether the file is this patcher's. The first to claim a file gets it."""

    def patch(self, file: SourceFile) -> FileResult: ...
