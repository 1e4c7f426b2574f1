"""A folder's files as they are on disk, or as another revision had them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from tidegate.code.files import SourceFile, Unreadable, read_source, walk
from tidegate.core.encoding import decode

Overlay = Mapping[Path, bytes | None]
"""The contents of the files that differ from those on disk. None stands for no file."""


@dataclass(frozen=True, eq=False)
class FileView:
    """The files under `root`, which is a folder or one file."""

    root: Path
    locations: list[Path]
    overlay: Overlay = field(default_factory=dict)
    _on_disk: dict[Path, SourceFile] = field(default_factory=dict)
    """The files that were read so far, shared with each overlaid view."""

    @classmethod
    def of(cls, root: Path, *, honour_ignores: bool = True) -> Self:
        """List what is on disk.

        An export of a commit needs `honour_ignores=False`: all of its files are tracked.
        """
        root = root.resolve()
        return cls(
            root, list(walk(root, honour_ignores=honour_ignores)) if root.is_dir() else [root]
        )

    def overlaid(self, overlay: Overlay) -> Self:
        """The same folder with other contents laid over it."""
        locations = _laid_over(self.root, self.locations, overlay)
        return replace(self, locations=locations, overlay=overlay)

    def walk(self, folder: Path, *, honour_ignores: bool = True) -> list[Path]:
        """List a folder that `locations` may not cover, such as an ignored one."""
        return _laid_over(folder, walk(folder, honour_ignores=honour_ignores), self.overlay)

    def path(self, location: Path) -> str:
        """The location as reports show it: relative to the root, with forward slashes."""
        if location == self.root:
            return location.name
        return location.as_posix().removeprefix(f"{self.root.as_posix().rstrip('/')}/")

    def read(self, location: Path) -> SourceFile:
        """Read a file without keeping it in memory. Raises Unreadable."""
        if location in self.overlay:
            return SourceFile(location, *decode(self.overlay[location] or b""))
        return self._on_disk.get(location) or read_source(location)

    def text_or_none(self, location: Path) -> str | None:
        """A file's text, which is kept for the next call; None if it is unreadable.

        A link counts as empty, since it may lead out of the folder.
        """
        if location not in self.overlay and location not in self._on_disk:
            try:
                if location.is_symlink():
                    return ""
                self._on_disk[location] = read_source(location)
            except Unreadable:
                return None
        return self.read(location).text

    def text(self, location: Path) -> str:
        """A file's text; empty if it is unreadable, which the caller reports elsewhere."""
        return self.text_or_none(location) or ""


def _laid_over(folder: Path, on_disk: Iterable[Path], overlay: Overlay) -> list[Path]:
    kept = [each for each in on_disk if each not in overlay]
    others = (each for each, content in overlay.items() if content is not None)
    return kept + [each for each in others if each.is_relative_to(folder)]
