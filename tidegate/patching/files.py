"""Lists and reads a folder's files without ever leaving it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from tidegate.patching.encoding import Encoding, decode
from tidegate.patching.ignores import Ignores, Tracked, folders_above, matches, parse_ignores

MAX_FILE_BYTES = 2 * 1024 * 1024
_CHUNK_BYTES = 4 * 1024 * 1024
_NEVER_CODE = {".git", ".hg", ".svn", "node_modules", "__pycache__", "site-packages"}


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
    tracked = Tracked(folder)

    def is_wanted(path: str, ignores: Ignores) -> bool:
        return not matches(path, ignores) or path in tracked

    pending = [(str(folder), _inherited_ignores(folder) if honour_ignores else ())]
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
            ignores = ((current, _read_ignores(Path(current))), *ignores)
        yield from (Path(entry.path) for entry in files if is_wanted(entry.path, ignores))
        pending += [
            (entry.path, ignores)
            for entry in reversed(entries)
            if entry.is_dir(follow_symlinks=False)
            and entry.name not in _NEVER_CODE
            and is_wanted(entry.path + "/", ignores)
        ]


def _inherited_ignores(folder: Path) -> Ignores:
    """None where they rule out the folder itself, since that was asked for by name."""
    ignores = tuple((str(each), _read_ignores(each)) for each in folders_above(folder))
    return () if matches(f"{folder}/", ignores) else ignores


def _read_ignores(folder: Path) -> GitIgnoreSpec:
    location = folder / ".gitignore"
    try:
        return parse_ignores(
            () if location.is_symlink() else read_source(location).text.splitlines()
        )
    except Unreadable:
        return parse_ignores(())
