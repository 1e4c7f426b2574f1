"""What a pull request really holds, or really merged, where that may be more than our edits."""

from tidegate.core.value import Value


class Commit(Value):
    """A commit on the branch that tidegate did not make."""

    id: str
    author: str
    """As the commit names them, which nothing has verified."""
    subject: str


class OtherFile(Value):
    """A file whose change is not, byte for byte, the edit that tidegate offered."""

    path: str
    diff: str
    """As git writes it; empty if it is too large to keep."""


class BranchContents(Value):
    """How a branch differs from our edits. It holds code, so it stays stored."""

    commits: tuple[Commit, ...] = ()
    """Oldest first."""
    files: tuple[OtherFile, ...] = ()
    intact: tuple[str, ...] = ()
    """The paths of our edits that are there unchanged."""
    missing: tuple[str, ...] = ()
    """The paths of our edits that are not there at all."""
    commits_left_out: int = 0
    files_left_out: int = 0


class BranchSummary(Value):
    """The contents in brief. Its size does not grow with the branch."""

    commit: str
    """The head that was read, or the merge."""
    address: str
    authors: tuple[str, ...]
    other_files: int
    missing: int

    @classmethod
    def of(cls, contents: BranchContents, commit: str, address: str) -> "BranchSummary":
        authors = list(dict.fromkeys(each.author for each in contents.commits))
        return cls(
            commit=commit,
            address=address,
            authors=(*authors[:3], *(["others"] if authors[3:] else [])),
            other_files=len(contents.files) + contents.files_left_out,
            missing=len(contents.missing),
        )
