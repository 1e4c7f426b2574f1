"""Finds what a module imports from its folder, by spelling and only when it is asked."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.files import FileView

_SETTINGS = (FileKind.SETTINGS, FileKind.YAML)
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*\)|.*)", re.M)


def imported_words(source: str) -> set[str]:
    """The packages, modules and names in a module's import statements."""
    return {w for found in _IMPORT.findall(source) for w in re.findall(r"\w+|\*", " ".join(found))}


def module_name(location: Path) -> str:
    """The name by which a file is imported, without its package."""
    return location.parent.name if location.stem == "__init__" else location.stem


class PythonFolder:
    """The Python and settings files of a folder."""

    def __init__(self, files: FileView) -> None:
        self._files = files

    @cached_property
    def sources(self) -> dict[Path, str]:
        """The text of each Python file. An unreadable one is empty, and reported elsewhere."""
        modules = (each for each in self._files.locations if kind_of(each) is FileKind.PYTHON)
        return {location: self._files.text(location) for location in modules}

    def settings(self) -> Iterator[tuple[Path, str]]:
        """Each settings file, with its text."""
        for location in self._files.locations:
            if kind_of(location) in _SETTINGS or location.name.endswith(".env"):
                yield location, self._files.text(location)

    @cached_property
    def _imports(self) -> dict[Path, set[str]]:
        return {location: imported_words(source) for location, source in self.sources.items()}

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for location in self.sources:
            found.setdefault(module_name(location), []).append(location)
        return found

    def find(self, importer: Path, dotted: str) -> Path | None:
        """The one file that an import can mean."""
        parts = tuple(filter(None, dotted.split(".")))
        dots = len(dotted) - len(dotted.lstrip("."))
        if not parts or dots > len(importer.parents):
            return None
        matches = {}
        for location in self._by_name.get(parts[-1], ()):
            path = location.parent if location.stem == "__init__" else location.with_suffix("")
            if path.parts[-len(parts) :] == parts and location != importer:
                matches[Path(*path.parts[: -len(parts)])] = location
        if nearest := matches.get(importer.parents[max(dots - 1, 0)]):
            return nearest
        return next(iter(matches.values())) if len(matches) == 1 and not dots else None

    def exports_of(self, location: Path) -> Callable[[str], bool]:
        """A test of whether any file that imports this module spells a given name."""
        name = module_name(location)
        words = {
            word
            for other, imported in self._imports.items()
            if name in imported and other != location
            for word in re.findall(r"\w+", self.sources[other])
        }
        return lambda word: word in words and not word.startswith("__")
