"""Finds what a module imports from its folder, by spelling and only when it is asked."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.files import FileView
from tidegate.code.python.notebooks import read_notebook
from tidegate.code.words import Words

_LABEL = re.compile(r"""^\s+label\s*=\s*["'](\w+)""", re.M)
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*\)|.*)", re.M)


@lru_cache(maxsize=256)
def imported_words(source: str) -> set[str]:
    """The packages, modules and names in a module's import statements."""
    return {w for found in _IMPORT.findall(source) for w in re.findall(r"\w+|\*", " ".join(found))}


def _dotted_imports(source: str) -> Iterator[str]:
    """Each name in the import statements that may be a module's, with its package."""
    for package, names in _IMPORT.findall(source):
        yield package
        prefix = f"{package}." if package.strip(".") else package
        yield from (prefix + name for name in re.findall(r"[\w.]+", names))


def module_name(location: Path) -> str:
    """The name by which a file is imported, without its package."""
    return location.parent.name if location.stem == "__init__" else location.stem


class PythonFolder:
    """The Python files of a folder."""

    def __init__(self, files: FileView) -> None:
        self._files = files
        self.imported_by = lru_cache(maxsize=512)(self._imported_by)

    @cached_property
    def sources(self) -> dict[Path, str]:
        """The text of each Python file. An unreadable one is empty, and reported elsewhere."""
        modules = (each for each in self._files.locations if kind_of(each) is FileKind.PYTHON)
        return {location: self._files.text(location) for location in modules}

    def path(self, location: Path) -> str:
        """The location as reports show it."""
        return self._files.path(location)

    def notebooks_with(self, word: Words) -> dict[Path, str]:
        """The Python of each notebook that spells a word."""
        found = {}
        for location in self._files.locations:
            text = self._files.text(location) if location.suffix == ".ipynb" else ""
            if word.occur_in(text) and (notebook := read_notebook(text)):
                found[location] = notebook.python
        return found

    def app_label(self, location: Path) -> str:
        """The label of the Django app that a module would belong to."""
        configs = (folder / "apps.py" for folder in location.parents)
        config = next((each for each in configs if each in self.sources), None)
        if config and (label := _LABEL.search(self.sources[config])):
            return label[1]
        folder = config.parent if config else location.parent
        return folder.parent.name if folder.name == "models" else folder.name

    @cached_property
    def file_names(self) -> Counter[str]:
        """How many files of any kind have each name."""
        return Counter(each.name for each in self._files.locations)

    @cached_property
    def _importers(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for location, source in self.sources.items():
            for word in imported_words(source):
                found.setdefault(word, []).append(location)
        return found

    def importers_of(self, location: Path) -> list[Path]:
        """The modules whose imports spell this one's name."""
        return [each for each in self._importers.get(module_name(location), ()) if each != location]

    def _imported_by(self, importer: Path, source: str) -> frozenset[Path]:
        """The modules that a module's imports may mean, with those that a package passes on."""
        found = {each for name in _dotted_imports(source) for each in self._meant(importer, name)}
        for package in [each for each in found if each.stem == "__init__"]:
            words = imported_words(self.sources[package])
            inner = (each for word in words for each in self._by_name.get(word, ()))
            found |= {each for each in inner if each.is_relative_to(package.parent)}
        return frozenset(found)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for location in self.sources:
            found.setdefault(module_name(location), []).append(location)
        return found

    def find(self, importer: Path, dotted: str) -> Path | None:
        """The one file that an import can mean."""
        found = self._meant(importer, dotted)
        return found[0] if len(found) == 1 else None

    def _meant(self, importer: Path, dotted: str) -> list[Path]:
        parts = tuple(filter(None, dotted.split(".")))
        dots = len(dotted) - len(dotted.lstrip("."))
        if not parts or dots > len(importer.parents):
            return []
        matches = {}
        for location in self._by_name.get(parts[-1], ()):
            path = location.parent if location.stem == "__init__" else location.with_suffix("")
            if path.parts[-len(parts) :] == parts and location != importer:
                matches[Path(*path.parts[: -len(parts)])] = location
        if nearest := matches.get(importer.parents[max(dots - 1, 0)]):
            return [nearest]
        return [] if dots else list(matches.values())

    def exports_of(self, location: Path) -> Callable[[str], bool]:
        """A test of whether any file that imports this module spells a given name."""
        texts = (self.sources[each] for each in self.importers_of(location))
        words = {word for text in texts for word in re.findall(r"\w+", text)}
        return lambda word: word in words and not word.startswith("__")
