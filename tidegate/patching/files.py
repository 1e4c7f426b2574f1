"""Lists and reads a folder's files without ever leaving it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from tidegate.patching.encoding import Encoding, decode

MAX_FILE_BYTES = 2 * 1024 * 1024
_CHUNK_BYTES = 4 * 1024 * 1024
_NEVER_CODE = {".git", ".hg", ".svn", "node_modules", "__pycache__", "site-packages"}
_Ignores = tuple[tuple[str, GitIgnoreSpec], ...]


class Unreadable(Exception):
    """The message says why, as a finding's reason."""


@dataclass(frozen=True)
class SourceFile:
    location: Path
    text: str
    encoding: Encoding


def read_source(location: Path) -> SourceFile:
    try:
        with location.open("rb") as stream:
            oversized = os.fstat(stream.fileno()).st_size > MAX_FILE_BYTES
            data = b"" if oversized else stream.read()
    except OSError as error:
        raise Unreadable(f"The file cannot be read: {error.strerror}.") from error
    if oversized:
        raise Unreadable(f"The file is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
    return SourceFile(location, *decode(data))


def may_contain(location: Path, word: str) -> bool:
    """Search a file of any size and encoding. One that cannot be opened may contain anything."""
    needle = max(word.lower().encode("ascii", "replace").split(b"?"), key=len)
    try:
        with location.open("rb") as stream:
            tail = b""
            while chunk := stream.read(_CHUNK_BYTES):
                window = tail + chunk.replace(b"\0", b"").lower()
                if needle in window:
                    return True
                tail = window[-len(needle) :]
    except OSError:
        return True
    return False


def walk(folder: Path, *, honour_ignores: bool = True) -> Iterator[Path]:
    """Regular files in name order, and folders that cannot be listed. Links are not followed."""
    pending: list[tuple[str, _Ignores]] = [(str(folder), ())]
    while pending:
        current, ignores = pending.pop()
        try:
            with os.scandir(current) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            yield Path(current)
            continue
        files = [entry for entry in entries if entry.is_file(follow_symlinks=False)]
        names = {entry.name for entry in files}
        if "pyvenv.cfg" in names and current != str(folder):
            continue
        if honour_ignores and ".gitignore" in names:
            ignores = ((current, _read_ignores(Path(current, ".gitignore"))), *ignores)
        yield from (Path(entry.path) for entry in files if not _ignored(entry.path, ignores))
        pending += [
            (entry.path, ignores)
            for entry in reversed(entries)
            if entry.is_dir(follow_symlinks=False)
            and entry.name not in _NEVER_CODE
            and not _ignored(entry.path + "/", ignores)
        ]


def _read_ignores(location: Path) -> GitIgnoreSpec:
    try:
        lines = read_source(location).text.splitlines()
    except Unreadable:
        lines = []
    return GitIgnoreSpec.from_lines(filter(_is_pattern, lines))


def _is_pattern(line: str) -> bool:
    """Git passes over a malformed line, where pathspec raises."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True


def _ignored(path: str, ignores: _Ignores) -> bool:
    for folder, spec in ignores:
        verdict = spec.check_file(path[len(folder) + 1 :]).include
        if verdict is not None:
            return verdict
    return False
