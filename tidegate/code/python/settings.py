"""Tells which of the files that have a table's name give it to a module."""

import re
from pathlib import Path

from tidegate.code.python.folder import PythonFolder
from tidegate.code.python.spelling import Spelling
from tidegate.code.table_settings import SettingsFile, TableSettings

_LOADS_SETTINGS = re.compile(r"\b(json|yaml|toml\w*)\.\w*load|[cC]onfig[pP]arser|dotenv")
_DESCRIBES_TABLES = re.compile(r"^(sources|models|seeds|snapshots):", re.M)


class ModuleSettings:
    """Matches a folder's modules with the settings that name one table."""

    def __init__(self, settings: TableSettings, folder: PythonFolder) -> None:
        self._settings = settings
        self._folder = folder

    def read_for(self, location: Path, source: str) -> list[SettingsFile]:
        """The settings files that the module, or one of its importers, reads."""
        if not self._settings.files:
            return []
        callers = {each: self._folder.sources[each] for each in self._folder.importers_of(location)}
        readers = (callers | {location: source}).items()
        return [file for each, text in readers for file in self._read_by(each, text)]

    def may_give_table(self, location: Path, source: str, spelling: Spelling) -> bool:
        """Whether the module spells a key that has the table's name, or is run with that name."""
        words = spelling.names | set(filter(str.isidentifier, spelling.strings))
        return (
            any(map(self._settings.stands_for_table, words))
            or not words.isdisjoint(self._imported_keys(location, source))
            or self._is_set_by_subclass(location, source)
            or self._settings.is_passed_to(location)
        )

    def _imported_keys(self, location: Path, source: str) -> set[str]:
        """The keys in the modules that this one imports, and in the files that those read."""
        imported = self._folder.imported_by(location, source)
        files = [each for each in self._settings.files if each.location in imported]
        files += [f for each in imported for f in self._read_by(each, self._folder.sources[each])]
        return {key for file in files for key in file.keys}

    def _is_set_by_subclass(self, location: Path, source: str) -> bool:
        importers = self._folder.importers_of(location)
        return any(
            re.search(rf"\b(self|cls)\.{key}\b", source)
            and re.search(rf"^class .*\(.*\n(?:(?: .*)?\n)*? +{key}( = |: )", file.text, re.M)
            for file in self._settings.files
            for key in (file.keys if file.location in importers else ())
        )

    def _read_by(self, location: Path, source: str) -> list[SettingsFile]:
        """Those that a module names, whose key it looks up, or that it may load from beside it."""
        return [
            file
            for file in self._settings.files
            if not file.is_code
            and (
                self._names_file(location, source, file.location)
                or _looks_up_key(location, source, file)
                or _loads_neighbour(location, source, file)
            )
        ]

    def _names_file(self, module: Path, source: str, file: Path) -> bool:
        """Among files of one name, a module means the one that it is near or spells the path of."""
        if file.name not in source:
            return False
        is_clear = self._folder.file_names[file.name] == 1 or _is_near(module, file)
        return is_clear or f"{file.parent.name}/{file.name}" in source


def _is_near(module: Path, file: Path) -> bool:
    """Whether the file is above the module, in a folder beside it, or in a `conf` above it."""
    folder = file.parent
    if folder in module.parents or folder.parent == module.parent:
        return True
    return folder.parent in module.parents and folder.name.startswith(("conf", "setting"))


def _looks_up_key(module: Path, source: str, file: SettingsFile) -> bool:
    for key in file.keys if _is_near(module, file.location) else ():
        if re.search(rf"""(["']){key}\1|(conf\w*|cfg|settings)\.{key}\b""", source, re.I):
            return True
    return False


def _loads_neighbour(module: Path, source: str, file: SettingsFile) -> bool:
    folder = file.location.parent
    is_listed = _is_near(module, file.location) and re.search(
        rf"""["'/]{re.escape(folder.name)}(["']|/(\*|\{{|["']))""", source
    )
    if not (is_listed or folder == module.parent) or _DESCRIBES_TABLES.search(file.text):
        return False
    return bool(_LOADS_SETTINGS.search(source))
