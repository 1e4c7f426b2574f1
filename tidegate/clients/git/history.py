"""Reads past commits from the user's own checkout, and writes them to a scratch folder."""

from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tidegate.clients.git.trees import EXECUTABLE, FILE, parse_tree, stays_inside
from tidegate.clients.git.working_tree import read_blobs, run_git

_BLOBS_AT_ONCE = 500


class Commit(NamedTuple):
    """A commit, and the first of its parents."""

    id: str
    parent: str
    date: str
    subject: str


def last_commits(folder: Path, number: int) -> list[Commit]:
    """The branch's latest commits that touch the folder. A merge stands for all that it brought."""
    options = ("--first-parent", "--min-parents=1", "--no-show-signature", f"--max-count={number}")
    listing = run_git(folder, "log", "-z", *options, "--format=%H%n%P%n%cs%n%s", "HEAD", "--", ".")
    records = (each.split("\n", 3) for each in listing.decode(errors="replace").split("\0")[:-1])
    return [Commit(own, parents.split()[0], date, text) for own, parents, date, text in records]


def is_shallow(folder: Path) -> bool:
    """Whether the clone lacks the older commits."""
    return run_git(folder, "rev-parse", "--is-shallow-repository").strip() == b"true"


class Export:
    """A scratch folder that holds one commit of a repository at a time.

    Git does not write it, so no hook or filter runs. Links and submodules are left out.
    """

    def __init__(self, repository: Path, folder: Path) -> None:
        self.folder = folder
        self._repository = repository
        self._blobs: dict[Path, str] = {}
        (folder / ".git").mkdir(parents=True)  # marks the top, which no reader goes above

    def show(self, commit: str) -> None:
        """Make the folder hold a commit, writing only the files that differ from the last one."""
        wanted = self._blobs_of(commit)
        for location in self._blobs.keys() - wanted.keys():
            location.unlink(missing_ok=True)
            for parent in location.parents:
                if not parent.is_dir() or any(parent.iterdir()):
                    break
                parent.rmdir()
        changed = (each for each in wanted.items() if self._blobs.get(each[0]) != each[1])
        while batch := dict(islice(changed, _BLOBS_AT_ONCE)):
            for location, content in self._read(batch).items():
                if content is None:
                    location.unlink(missing_ok=True)
                else:
                    location.parent.mkdir(parents=True, exist_ok=True)
                    location.write_bytes(content)
        self._blobs = wanted

    def differences(self, commit: str) -> dict[Path, bytes | None]:
        """What another commit has in the files that differ from the folder's; None for no file."""
        other = self._blobs_of(commit)
        changed = {each: blob for each, blob in other.items() if self._blobs.get(each) != blob}
        return dict.fromkeys(sorted(self._blobs.keys() - other.keys())) | self._read(changed)

    def _read(self, blobs: dict[Path, str]) -> dict[Path, bytes | None]:
        return dict(zip(blobs, read_blobs(self._repository, blobs.values()), strict=True))

    def _blobs_of(self, commit: str) -> dict[Path, str]:
        listing = run_git(self._repository, "ls-tree", "-r", "-z", "--full-tree", commit)
        return {
            self.folder / entry.path: entry.object_id
            for entry in parse_tree(listing)
            # All of a commit's files are tracked, whatever a .gitignore says.
            if entry.mode in (FILE, EXECUTABLE)
            and stays_inside(entry.path)
            and entry.path.rpartition("/")[2] != ".gitignore"
        }
