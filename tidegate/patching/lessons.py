"""Edits that people made, kept by their shape so that they can be offered again."""

from typing import Literal

from tidegate.core.value import Value, digest_of

ChangeKind = Literal["rename", "retype", "drop"]
Occasion = Literal["handed over", "patched", "wrapped"]
"""What tidegate itself had done with the file."""


class EditShape(Value):
    """An edit in SQL's own words and `<slots>`. It holds no name and no literal."""

    change: ChangeKind
    occasion: Occasion
    place: str
    """`expression`, `output` (a whole item of a select list), or the clause of a removed item."""
    before: tuple[str, ...]
    after: tuple[str, ...]
    """Empty for a removal. A piece begins with a space if one went before it."""
    dialect: str | None = None
    """The only dialect known to have this syntax; None if all have it."""

    @property
    def id(self) -> str:
        """The same for two shapes that differ only in their spaces."""
        pieces = [[piece.strip() for piece in side] for side in (self.before, self.after)]
        identity = [self.change, self.occasion, self.place, self.dialect, pieces]
        return f"l-{digest_of(identity)[:12]}"

    def __str__(self) -> str:
        before, after = ("".join(side).strip() for side in (self.before, self.after))
        return f"{before} => {after}" if after else f"remove {before} from {self.place}"


class LessonOrigin(Value):
    """The run and the pull request in which a person made the edit."""

    run_id: str
    repository: str
    pull_request: int | None = None
    url: str | None = None


class Lesson(Value):
    """The shape of an edit, and where it was learned."""

    format_version: Literal[1] = 1
    shape: EditShape
    origin: LessonOrigin


class Lessons(Value):
    """The lessons on offer when a run first analysed a repository, newest first."""

    lessons: tuple[Lesson, ...] = ()


class LearnedEdit(Value):
    """A lesson, written out for one place in one file."""

    lesson: str
    occasion: Occasion
    origin: LessonOrigin
    line: int
    before: str
    after: str


class LearningResult(Value):
    """The ids of the lessons that people's commits bore on."""

    taught: tuple[str, ...] = ()
    reverted: tuple[str, ...] = ()
