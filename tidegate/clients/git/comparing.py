"""Reads git's lists of commits and of changed files."""

import os
from typing import NamedTuple

AUTHOR_NAME, AUTHOR_EMAIL = "tidegate", "tidegate@noreply.invalid"
LOG_FORMAT = "--format=%H%x00%P%x00%an%x00%ae%x00%at%x00%cn%x00%ce%x00%s"


class LoggedCommit(NamedTuple):
    """One commit of a history."""

    id: str
    parents: tuple[str, ...]
    author: str
    """Of a commit of ours that somebody amended or rebased, that person."""
    authored: str
    """Who first made it and when, which a rebase keeps."""
    subject: str
    is_ours: bool


class ChangedFile(NamedTuple):
    """A file that differs between two commits."""

    path: str
    blobs: tuple[str, str]
    """The ids of its content before and after; zeros where it does not exist."""
    changes_mode: bool


def parse_log(listing: bytes) -> list[LoggedCommit]:
    """Read the output of `git log` with `LOG_FORMAT`."""
    commits = []
    for line in filter(None, listing.decode(errors="replace").split("\n")):
        commit, parents, author, email, at, committer, by, subject = line.split("\0", 7)
        name = committer if email == AUTHOR_EMAIL else author
        commits.append(
            LoggedCommit(
                commit, tuple(parents.split()), name, f"{email} {at}", subject, by == AUTHOR_EMAIL
            )
        )
    return commits


def parse_changed_files(listing: bytes) -> list[ChangedFile]:
    """Read the output of `git diff-tree -r -z`."""
    fields, files = os.fsdecode(listing).split("\0"), []
    for facts, path in zip(fields[:-1:2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, status = facts.removeprefix(":").split()
        files.append(ChangedFile(path, (old, new), status in "MT" and old_mode != new_mode))
    return files
