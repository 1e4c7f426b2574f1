"""Finds the settings files that give a table's name to a module."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tidegate.code.python.folder import PythonFolder
from tidegate.code.words import Words
from tidegate.core.table_name import TableName

_COMMENT = re.compile(r"(?:^|[ \t])#.*", re.M)
_KEY_BEFORE = re.compile(
    r"""(\w+)["']?\s*[:=](?:[\s\[-]|["']?[\w.]+["']?\s*(?:,|\n\s*-))*["']?\Z"""
)
_LOOK_BACK = 400
_LOADS_SETTINGS = re.compile(r"\b(json|yaml|toml\w*)\.\w*load|[cC]onfig[pP]arser|dotenv")
_DESCRIBES_TABLES = re.compile(r"^(sources|models|seeds|snapshots):", re.M)
# Nearly every file has these keys, and nearly every module spells them.
_COMMON_KEYS = {"name", "id", "key", "type", "value", "label", "title", "tags"}


@dataclass(frozen=True)
class SettingsFile:
    """A file that has the table's name as a value or a key."""

    location: Path
    text: str
    keys: frozenset[str]
    """The keys under which the name stands."""


class SettingsNaming:
    """The settings files of a folder that name one table."""

    def __init__(self, table: TableName, folder: PythonFolder) -> None:
        self._table = table
        self._folder = folder
        self._whole_value = re.compile(
            rf"""(?:^|[-:=,\[{{>"'])[ \t]*`?((?:[\w${{}}-]+[.:])*{re.escape(table.table)})`?"""
            r"""(?=[ \t]*(?:[:=,\]}<"'\r]|$))""",
            re.I | re.M,
        )

    def read_by(self, location: Path, source: str) -> list[SettingsFile]:
        """Those that a module names, whose key it looks up, or that it may load from beside it."""
        return [
            file
            for file in self.files
            if self._names_file(location, source, file.location)
            or _looks_up_key(location, source, file)
            or _loads_neighbour(location, source, file)
        ]

    @cached_property
    def files(self) -> list[SettingsFile]:
        """All the settings files that name the table."""
        word, found = Words([self._table.table]), []
        for location, text in self._folder.settings():
            if word.occur_in(text) and (keys := list(self._keys_in(_COMMENT.sub("", text)))):
                found.append(SettingsFile(location, text, frozenset(keys) - {"", *_COMMON_KEYS}))
        return found

    def _keys_in(self, text: str) -> Iterator[str]:
        """The key of each value that is the table's name; empty where it has none."""
        for value in self._whole_value.finditer(text):
            parts = ("" if "{" in part else part for part in re.split("[.:]", value[1]))
            if self._table.matches(list(parts)):
                key = _KEY_BEFORE.search(text, max(value.start() - _LOOK_BACK, 0), value.start(1))
                yield key[1].lower() if key else ""

    @cached_property
    def _namesakes(self) -> Counter[str]:
        return Counter(location.name for location, _ in self._folder.settings())

    def _names_file(self, module: Path, source: str, file: Path) -> bool:
        """Among files of one name, a module means the one that it is near or spells the path of."""
        if f"{file.parent.name}/{file.name}" in source:
            return True
        is_clear = self._namesakes[file.name] == 1 or _is_near(module, file)
        return is_clear and file.name in source


def _is_near(module: Path, file: Path) -> bool:
    """Whether the file is in a folder above the module, or directly inside one."""
    return (
        file.parent in module.parents
        or file.parent.parent in module.parents[:1]
        or (
            file.parent.parent in module.parents
            and bool(re.match("conf|setting", file.parent.name))
        )
    )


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
    if _DESCRIBES_TABLES.search(file.text) or not (is_listed or folder == module.parent):
        return False
    return bool(_LOADS_SETTINGS.search(source))
