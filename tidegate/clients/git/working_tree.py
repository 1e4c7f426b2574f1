"""Reads, from the user's own checkout, what the files were before a branch changed them."""

import io
import os
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tidegate.clients.git.trees import EXECUTABLE, FILE
from tidegate.core.errors import BadInput, SetupError, did_you_mean
from tidegate.core.wording import headline

_FETCH_REMEDY = "Fetch it first; in GitHub Actions, check out with `fetch-depth: 0`."


@dataclass(frozen=True)
class MergeBase:
    """The commit from which a branch started, and the files that have changed since."""

    commit: str
    files: dict[Path, bytes | None]
    """The content of each file that differs in the working tree; None if the base had none."""


def read_base(folder: Path, ref: str) -> MergeBase:
    """Read the merge base of `ref` and HEAD, so that later commits on `ref` do not count."""
    commit = _merge_base(folder, ref)
    diff = ("diff", "--raw", "-z", "--no-abbrev", "--no-renames", "--relative", commit, "--")
    records = run_git(folder, *diff).split(b"\0")
    untracked = run_git(folder, "ls-files", "-z", "--others", "--exclude-standard").split(b"\0")
    files: dict[Path, bytes | None] = {folder / os.fsdecode(each): None for each in untracked[:-1]}
    blobs = {}
    for details, name in zip(records[::2], records[1::2], strict=False):
        mode, _, blob, *_ = details.decode().lstrip(":").split()
        files[folder / os.fsdecode(name)] = None
        if mode in (FILE, EXECUTABLE):
            blobs[folder / os.fsdecode(name)] = blob
    for location, content in zip(blobs, read_blobs(folder, blobs.values()), strict=True):
        if content is None:
            raise BadInput(f"The clone lacks the base's {location.name}.", _FETCH_REMEDY)
        files[location] = content
    return MergeBase(commit, files)


def read_blobs(folder: Path, object_ids: Iterable[str]) -> Iterator[bytes | None]:
    """The content of each blob; None for one that the clone lacks."""
    wanted = "".join(f"{each}\n" for each in object_ids).encode()
    contents = io.BytesIO(run_git(folder, "cat-file", "--batch", given=wanted))
    while header := contents.readline().split():
        yield contents.read(int(header[-1]) + 1)[:-1] if header[-1].isdigit() else None


def read_messages(folder: Path, base: str, head: str = "HEAD") -> dict[str, str]:
    """The message of each commit that `head` has and `base` lacks, by its short id."""
    records = run_git(
        folder, "log", "-z", "--no-show-signature", "--format=%h %B", f"{base}..{head}", "--"
    )
    parts = (each.partition(" ") for each in records.decode(errors="replace").split("\0")[:-1])
    return {commit: message for commit, _, message in parts}


def path_in_repository(folder: Path) -> str:
    """The folder's path from the top of its checkout; empty for the top itself."""
    return os.fsdecode(run_git(folder, "rev-parse", "--show-prefix")).removesuffix("\n")


def _merge_base(folder: Path, ref: str) -> str:
    names = run_git(folder, "for-each-ref", "--format=%(refname:short)").decode(errors="replace")
    verify = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    commit = run_git(folder, *verify, may_fail=True).decode().strip()
    if not commit:
        known = names.split()
        remote = f"Did you mean 'origin/{ref}'?" if f"origin/{ref}" in known else ""
        raise BadInput(
            f"--base {ref[:80]!r} is no branch, tag or commit of this repository.",
            remote or did_you_mean(ref, known, _FETCH_REMEDY),
        )
    shared = run_git(folder, "merge-base", commit, "HEAD", may_fail=True).decode().strip()
    if not shared:
        raise BadInput(
            f"{ref[:80]} and HEAD have no commit in common.",
            "If the clone is shallow, run `git fetch --unshallow` or use `fetch-depth: 0`.",
        )
    return shared


def run_git(folder: Path, *arguments: str, given: bytes = b"", may_fail: bool = False) -> bytes:
    """Run git with the user's configuration, which decides what counts as ignored or changed."""
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, input=given, capture_output=True, check=False)
    except FileNotFoundError:
        raise SetupError("git is not on the PATH.", "Install git 2.31 or later.") from None
    if done.returncode and not may_fail:
        stderr = headline(done.stderr.decode(errors="replace"), 300).rstrip(".")
        raise BadInput(f"git cannot read {folder} ({stderr}).", "Run this in a git checkout.")
    return b"" if done.returncode else done.stdout
