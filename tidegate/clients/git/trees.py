"""The files of a commit: reads their list, and writes them to a folder that none can leave."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from tidegate.core.errors import BadInput

FILE, EXECUTABLE, SYMLINK, SUBMODULE = "100644", "100755", "120000", "160000"
_CHUNK = 1024 * 1024


class TreeEntry(NamedTuple):
    """One file, link or submodule in a commit."""

    mode: str
    object_id: str
    path: str


def parse_tree(listing: bytes) -> list[TreeEntry]:
    """Parse the output of `git ls-tree -z`."""
    entries = []
    for record in listing.split(b"\0")[:-1]:
        details, _, path = os.fsdecode(record).partition("\t")
        mode, _, object_id = details.split()
        entries.append(TreeEntry(mode, object_id, path))
    return entries


def stays_inside(path: str) -> bool:
    """Whether a path from a commit leads neither out of the checkout nor into .git."""
    parts = set(path.casefold().split("/"))
    return "\0" not in path and parts.isdisjoint(("", ".", "..", ".git"))


def write_tree(entries: Sequence[TreeEntry], contents: IO[bytes], folder: Path) -> None:
    """Write the entries into `folder`. `contents` is what `git cat-file --batch` gave for them."""
    # With every folder made first and the links last, nothing is written through a link.
    for parent in {entry.path.rpartition("/")[0] for entry in entries}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    links: list[tuple[Path, str]] = []
    for entry in entries:
        size = int(contents.readline().split()[2])
        if entry.mode == SYMLINK:
            links.append((folder / entry.path, os.fsdecode(contents.read(size))))
        else:
            _write_file(folder / entry.path, contents, size, entry.mode == EXECUTABLE)
        contents.read(1)
    _link_inside(links, folder)


def modes_of(files: Mapping[str, bytes | None], tree: list[TreeEntry]) -> dict[str, str]:
    """Return each file's mode, refusing to write over a link, a submodule or a folder."""
    modes = dict.fromkeys(files, FILE) | {entry.path: entry.mode for entry in tree}
    folders = {str(folder) for path in modes for folder in PurePosixPath(path).parents}
    for path in files:
        below_a_file = any(str(folder) in modes for folder in PurePosixPath(path).parents)
        regular = modes[path] in (FILE, EXECUTABLE) and path not in folders
        if below_a_file or not regular or not stays_inside(path):
            raise BadInput(
                f"{path!r} is not the path of a regular file in the repository.",
                "Make this change by hand.",
            )
    return modes


def _write_file(path: Path, contents: IO[bytes], size: int, executable: bool) -> None:
    with path.open("xb") as file:
        for offset in range(0, size, _CHUNK):
            file.write(contents.read(min(_CHUNK, size - offset)))
    if executable:
        path.chmod(0o755)


def _link_inside(links: Sequence[tuple[Path, str]], folder: Path) -> None:
    """Make the links, then remove those that lead out, perhaps through one another."""
    made = [(path, target) for path, target in links if target and "\0" not in target]
    for path, target in made:
        path.symlink_to(target)
    leading_out = [p for p, _ in made if not Path(os.path.realpath(p)).is_relative_to(folder)]
    for path in leading_out:
        path.unlink()
