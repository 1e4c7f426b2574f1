"""Reads what a pull request's branch holds, or what its merge brought, beside our own edits."""

from collections.abc import Sequence
from hashlib import sha1

from tidegate.clients.git.comparing import ChangedFile, LoggedCommit
from tidegate.clients.git.repository import GitRepository
from tidegate.core.errors import Refused
from tidegate.core.wording import headline, printable
from tidegate.patching.model import FilePatch
from tidegate.runs.branch import BranchContents, Commit, OtherFile

MOST_COMMITS, MOST_FILES = 100, 200
LARGEST_DIFF, ALL_DIFFS = 100_000, 1_000_000  # bytes


def read_contents(
    git: GitRepository,
    head: str,
    merge: str | None,
    bases: Sequence[str],
    offered: Sequence[FilePatch],
) -> BranchContents:
    """Compare the branch at `head`, or its `merge`, with the edits that we offered.

    `bases` are commits of the base branch, newest first. The first that lacks `head` is used.
    """
    before_merge = git.first_parent(merge) if merge and merge != head else None
    for base in dict.fromkeys(filter(None, (before_merge, *bases))):
        start, commits = git.since_fork(head, base)
        if commits:
            break
    if merge and before_merge:
        start = _before_landing(git, merge, before_merge, commits)
    end, ours = merge or head, {file.path: file for file in offered}
    changed = git.changed_files(start, end)
    intact = {each.path for each in changed if _is_our_edit(each, ours.get(each.path))}
    others = [each.path for each in changed if each.path not in intact]
    others.sort(key=lambda path: path not in ours)  # an edit to our edit matters most
    untouched = ours.keys() - {each.path for each in changed}  # the base may have had the edit
    missing = [path for path in untouched if git.read(end, path) != ours[path].content_after]
    theirs = [each for each in commits if not each.is_ours]
    return BranchContents(
        commits=tuple(map(_described, theirs[-MOST_COMMITS:])),
        commits_left_out=len(theirs[:-MOST_COMMITS]),
        files=_with_diffs(git, start, end, others[:MOST_FILES]),
        files_left_out=len(others[MOST_FILES:]),
        intact=tuple(sorted(intact)),
        missing=tuple(sorted(missing)),
    )


def _before_landing(
    git: GitRepository, merge: str, parent: str, commits: Sequence[LoggedCommit]
) -> str:
    """A merge or a squash is one commit on the base. A rebase copies each of the branch's."""
    start, at = parent, merge
    for each in reversed([each for each in commits if len(each.parents) == 1]):
        copy = git.logged(at)
        if (copy.authored, copy.subject) != (each.authored, each.subject):
            continue  # a rebase drops a commit that the base has already
        if (earlier := git.first_parent(at)) is None:
            raise Refused("The merge begins a history of its own.")
        start = at = earlier
    return start


def _is_our_edit(changed: ChangedFile, file: FilePatch | None) -> bool:
    if file is None or changed.changes_mode:
        return False
    return changed.blobs == (_blob_id(file.content_before), _blob_id(file.content_after))


def _blob_id(content: bytes | None) -> str:
    if content is None:
        return "0" * 40
    return sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def _described(commit: LoggedCommit) -> Commit:
    author, subject = headline(commit.author, 60), headline(commit.subject, 200)
    return Commit(id=commit.id, author=author, subject=subject)


def _with_diffs(
    git: GitRepository, start: str, end: str, paths: Sequence[str]
) -> tuple[OtherFile, ...]:
    files, room = [], ALL_DIFFS
    for path in paths:
        diff = git.diff(start, end, path)
        kept = diff if len(diff) <= min(room, LARGEST_DIFF) else b""
        room -= len(kept)
        files.append(OtherFile(path=printable(path), diff=kept.decode(errors="replace")))
    return tuple(files)
