"""A folder as the base had it, or as it is now."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tidegate.code.dbt.project import PROJECT_FILE
from tidegate.code.files import Unreadable, read_source
from tidegate.core.encoding import decode


def following_moves(base_files: Mapping[Path, bytes | None]) -> dict[Path, bytes | None]:
    """The base as if a dbt project that the branch moves had been in its new folder already."""
    projects = [each for each in base_files if each.name == PROJECT_FILE]
    left = [each.parent for each in projects if not each.exists()]
    arrived = [each.parent for each in projects if base_files[each] is None]
    if len(left) != 1 or len(arrived) != 1:
        return dict(base_files)
    moved = {
        each: arrived[0] / each.relative_to(left[0])
        for each, content in base_files.items()
        if content is not None and each.is_relative_to(left[0]) and not each.exists()
    }
    stayed = {each: content for each, content in base_files.items() if each not in moved}
    return stayed | {new: base_files[old] for old, new in moved.items()}


@dataclass
class Revision:
    overlay: Mapping[Path, bytes | None]
    """The files that differ from those on disk. None stands for one that did not exist."""
    on_disk: dict[Path, str | None] = field(default_factory=dict)
    """A cache, which both revisions share."""

    def listing(self, folder: Path, present: Iterable[Path]) -> list[Path]:
        kept = [each for each in present if each not in self.overlay]
        others = (each for each, content in self.overlay.items() if content is not None)
        return kept + [each for each in others if each.is_relative_to(folder)]

    def text(self, location: Path) -> str:
        return self.readable(location) or ""

    def readable(self, location: Path) -> str | None:
        if location in self.overlay:
            return decode(self.overlay[location] or b"")[0]
        if location not in self.on_disk:
            try:
                self.on_disk[location] = "" if location.is_symlink() else read_source(location).text
            except Unreadable:
                self.on_disk[location] = None
        return self.on_disk[location]
