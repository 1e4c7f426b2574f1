"""Finds names by spelling. This decides which files deserve a look, never what is edited."""

import re
from collections.abc import Iterable, Iterator

from tidegate.core.changes import Schemas
from tidegate.core.table_name import TableName
from tidegate.patching.model import PatchRequest


class Words:
    """A search for any of some whole words, in any case."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words = sorted({word.lower() for word in words if word})
        alternatives = "|".join(map(re.escape, self._words)) or "(?!)"
        # In a string of a host language, a word may follow an escape such as \n directly.
        self._pattern = re.compile(rf"(?:(?<!\w)|(?<=\\[nrt]))(?:{alternatives})(?!\w)", re.I)

    def find(self, text: str) -> Iterator[re.Match[str]]:
        """Each occurrence, in order."""
        lowered = text.lower()
        if any(word in lowered for word in self._words):
            yield from self._pattern.finditer(text)

    def first(self, text: str) -> int | None:
        """The offset of the first occurrence."""
        return next((found.start() for found in self.find(text)), None)

    def occur_in(self, text: str) -> bool:
        return self.first(text) is not None


def columns_of(table: str, schemas: Schemas) -> dict[str, str] | None:
    """The columns of the one entry that names `table`, with more or fewer qualifiers."""
    wanted = TableName.parse(table).folded()
    matches = []
    for name, columns in schemas.items():
        parts = TableName.parse(name).folded()
        if parts == wanted:
            return columns
        if parts.matches(wanted):
            matches.append(columns)
    return matches[0] if len(matches) == 1 else None


def table_name(request: PatchRequest) -> str:
    """The changed table's own name, in lower case."""
    return TableName.parse(request.table).table.lower()


def changed_columns(request: PatchRequest) -> Words:
    """The changed columns' names; of a nested field, its own."""
    return Words(change.column.rpartition(".")[2] for change in request.changes)


def cased_like(new_name: str, written: str, old_name: str) -> str:
    """Spell the new name in capitals, or without them, if the code spells the old one so."""
    if written == old_name or new_name.lower() == old_name.lower():
        return new_name
    return new_name.upper() if written.isupper() else new_name.lower()
