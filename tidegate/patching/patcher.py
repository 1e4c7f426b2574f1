"""What `patch_folder` asks of each language's patcher."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from tidegate.code.edits import Splice
from tidegate.code.files import SourceFile
from tidegate.code.problems import Problem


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

    @property
    def is_clear(self) -> bool:
        """Whether the file needs neither an edit nor a person."""
        return not self.splices and not self.problems


class Patcher(Protocol):
    """Patches the files of one language for one request."""

    def claims(self, location: Path) -> bool:
        """Whether the file is this patcher's. The first to claim a file gets it."""

    def patch(self, file: SourceFile) -> FileResult:
        """Work out the edits or problems of a file that this patcher claims."""
