"""Finds the settings files that are about the table only because another file says so."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from threading import Lock
from weakref import WeakKeyDictionary

from cachetools import cached

from tidegate.code.files import FileView, SourceFile
from tidegate.code.outline.entries import Entry
from tidegate.code.outline.readers import has_outline, read_outline
from tidegate.code.problems import Unparsable
from tidegate.code.table_mentions import TableMentions
from tidegate.patching.settings import keys
from tidegate.patching.settings.ties import Ties

_FILE = re.compile(r"(?<![\w.-])(?:[\w-]+/)*[\w.-]+\.(?:json|ya?ml|avsc)\b")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MAY_LINK = re.compile(r"\.(json|ya?ml|avsc)\b|suite|uuid")


class Links:
    """Follows one step from the entries that are about the table.

    Such an entry may give the file of its schema or checks, or a `uuid` for charts to use.
    """

    def __init__(self, files: FileView, table: TableMentions) -> None:
        self._files = files
        self._table = table

    def is_linked(self, file: SourceFile) -> bool:
        """Whether an entry about the table points to the file, or the file to such an entry."""
        return any(
            _points_to(holder, entry, file.location) or _has_id_in(entry, file.text)
            for holder, entry in self._pointers
            if holder != file.location
        )

    @cached_property
    def _pointers(self) -> list[tuple[Path, Entry]]:
        return [
            (location, entry)
            for location in _may_link(self._files)
            if self._table.words.occur_in(self._files.text(location))
            for entry in self._entries_about_table(location)
            if keys.holds_rules(entry) or entry.key.written == "uuid"
        ]

    def _entries_about_table(self, location: Path) -> Iterator[Entry]:
        ties = Ties(self._table, in_path=None)
        with suppress(Unparsable):
            for root in read_outline(location, self._files.text(location)):
                scopes = (each for each in ties.scopes(root) if each.is_sure)
                yield from (entry for scope in scopes for entry in scope.entries)


@cached(WeakKeyDictionary(), key=lambda files: files, lock=Lock())
def _may_link(files: FileView) -> list[Path]:
    """The files that may point to another. A check asks for them with each changed table."""
    settings = filter(has_outline, files.locations)
    return [each for each in settings if _MAY_LINK.search(files.text(each))]


def _points_to(holder: Path, entry: Entry, location: Path) -> bool:
    """Whether the value is the file's path from a folder above, or the name of its suite."""
    value = entry.value.written
    if value == location.stem:
        return "suite" in entry.holder.key.written
    paths = _FILE.findall(value) if location.name in value else ()
    return any(folder / path == location for path in paths for folder in holder.parents)


def _has_id_in(entry: Entry, text: str) -> bool:
    return bool(_UUID.fullmatch(entry.value.written)) and entry.value.written in text
