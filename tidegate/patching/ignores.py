"""Which files of a folder git ignores."""

import os
import subprocess
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from pathspec import GitIgnoreSpec

Ignores = tuple[tuple[str, GitIgnoreSpec], ...]
"""Each folder with the rules of its .gitignore, the nearest first."""
_LIST_FILES = ("git", "-c", "core.fsmonitor=false", "ls-files", "-z")
_GIT_SECONDS = 60


def parse_ignores(lines: Iterable[str]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(filter(_is_pattern, lines))


def _is_pattern(line: str) -> bool:
    """Git passes over a malformed line, where pathspec raises."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True


def matches(path: str, ignores: Ignores) -> bool:
    """A folder's path ends in a slash."""
    for folder, spec in ignores:
        verdict = spec.check_file(path[len(folder) + 1 :]).include
        if verdict is not None:
            return verdict
    return False


def folders_above(folder: Path) -> list[Path]:
    """Up to the top of the repository, the nearest first. None outside a repository."""
    chain = [folder, *folder.parents]
    top = next((index for index, each in enumerate(chain) if os.access(each / ".git", os.F_OK)), 0)
    return chain[1 : top + 1]


class Tracked:
    """A file that is committed runs whatever .gitignore says, as `*.sql` meant for dumps may."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __contains__(self, path: str) -> bool:
        return path in self._paths

    @cached_property
    def _paths(self) -> set[str]:
        try:
            listing = subprocess.run(
                _LIST_FILES, cwd=self._folder, capture_output=True, timeout=_GIT_SECONDS, check=True
            )
        except (OSError, subprocess.SubprocessError):
            return set()  # no repository, or no git
        files = {os.fsdecode(name) for name in listing.stdout.split(b"\0") if name}
        holders = {name.rpartition("/")[0] for name in files}
        folders = {f"{each}/" for name in holders for each in (name, *Path(name).parents)}
        return {f"{self._folder}/{name}" for name in files | folders}
