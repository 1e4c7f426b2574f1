"""What the SQL patcher answers. Every offset counts characters of the text that it was given."""

from dataclasses import dataclass

from tidegate.code.edits import Splice
from tidegate.code.problems import Problem


@dataclass(frozen=True, slots=True)
class Candidate:
    """An edit that has not been proved yet."""

    splices: tuple[Splice, ...]
    broad: bool = False


@dataclass(frozen=True, slots=True)
class SqlOutcome:
    """What a change means for one SQL text: a proved edit, problems, or neither."""

    splices: tuple[Splice, ...] = ()
    """The proved edit. Empty if the text is unaffected or needs a person."""
    problems: tuple[Problem, ...] = ()
    broad: bool = False
    reads_table: bool = False
    builds: tuple[str, ...] = ()
    """The relations that the statements create or fill, as the code names them."""
    method: str = ""
