"""A run's edits as people are shown them: what its pull requests really hold, or really merged."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from starter.client.runs import RunDetails
from tidegate.core.errors import DataLost
from tidegate.core.wording import count, some_of
from tidegate.patching.model import FilePatch
from tidegate.runs.branch import BranchContents, Commit, OtherFile
from tidegate.runs.repo_change import RepoChange
from tidegate.runs.state import Run

if TYPE_CHECKING:
    from tidegate.store import Store

_UNREAD = "Its contents cannot be shown here, only what tidegate offered. Read it on the forge."
_MOST_NAMED = 10


@dataclass(frozen=True)
class Edits:
    """The edits of one pull request, or those planned for one repository."""

    repository: str
    ours: tuple[FilePatch, ...]
    """Real edits first, and generated files last."""
    differing: RepoChange | None = None
    """The pull request, if it is not just what we offered."""
    commits: tuple[Commit, ...] = ()
    others: tuple[OtherFile, ...] = ()
    notes: tuple[str, ...] = ()
    is_vouched_for: bool = True
    """Whether `ours` are known to be there as they were proved or checked."""

    @property
    def heading(self) -> str:
        if self.differing is None:
            return f"Edits in {self.repository}"
        return f"{'Merged with' if self.differing.is_merged else 'Now in'} {self.differing.label}"


def load_edits(store: "Store", run: Run, details: RunDetails) -> list[Edits]:
    """Each repository's edits, and then what people added to the run's earlier pull requests."""
    repos, found = {each.repository: each for each in run.proposals}, []
    for name, analysis in details.analyses.items():
        repo, ours = repos.get(name), _real_first(analysis.report.patched)
        found.append(_as_read(store, repo, ours) if repo and repo.may_differ else Edits(name, ours))
    earlier = (each for each, _ in run.pull_requests if each not in run.proposals)
    found += [_as_read(store, each, ()) for each in earlier if each.may_differ]
    return [each for each in found if each.ours or each.differing]


def _real_first(files: Iterable[FilePatch]) -> tuple[FilePatch, ...]:
    return tuple(sorted(files, key=lambda file: file.is_generated))


def _as_read(store: "Store", repo: RepoChange, ours: tuple[FilePatch, ...]) -> Edits:
    summary = repo.current_contents
    try:
        read = store.existing().blobs.get(summary.address, BranchContents) if summary else None
    except DataLost:
        read = None
    if read is None:
        return Edits(repo.repository, ours, repo, notes=(_UNREAD,), is_vouched_for=False)
    intact = tuple(file for file in ours if file.path in read.intact)
    return Edits(repo.repository, intact, repo, read.commits, read.files, _notes(read))


def _notes(read: BranchContents) -> tuple[str, ...]:
    notes = []
    if read.missing:
        notes.append(f"Left out: tidegate's edits to {some_of(read.missing, _MOST_NAMED)}.")
    unshown = read.files_left_out + sum(not file.diff for file in read.files)
    for number, noun in ((unshown, "changed file"), (read.commits_left_out, "older commit")):
        if number:
            notes.append(f"Too much to show here: {count(number, noun)}. See the pull request.")
    return tuple(notes)
