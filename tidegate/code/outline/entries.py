"""The tree of keys and values that a settings file of any syntax is read into."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

MAX_DEPTH = 100
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


class Text(NamedTuple):
    """A key or a value as the file writes it, without its quotes."""

    written: str = ""
    start: int = 0
    quote: str = ""

    @property
    def end(self) -> int:
        return self.start + len(self.written)


_EMPTY = Text()


@dataclass(eq=False)
class Entry:
    """A key with its value or its children. The root and a list's items have an empty key."""

    key: Text = _EMPTY
    value: Text = _EMPTY
    parent: "Entry | None" = None
    children: list["Entry"] = field(default_factory=list)

    def add(self, key: Text = _EMPTY) -> "Entry":
        """Append a child, and return it."""
        self.children.append(Entry(key, parent=self))
        return self.children[-1]

    def child(self, key: str) -> "Entry | None":
        return next((each for each in self.children if each.key.written == key), None)

    @property
    def siblings(self) -> list["Entry"]:
        return [each for each in self.parent.children if each is not self] if self.parent else []

    @property
    def holder(self) -> "Entry":
        """The nearest entry with a key: itself, or for an item its list."""
        if self.key.written:
            return self
        return next((each for each in self.lineage() if each.key.written), self)

    def lineage(self) -> Iterator["Entry"]:
        """Itself, then its parent, and so on up to the root."""
        entry: Entry | None = self
        while entry:
            yield entry
            entry = entry.parent

    def walk(self) -> Iterator["Entry"]:
        """Itself and all that it holds, in the order of the file."""
        pending = [self]
        while pending:
            entry = pending.pop()
            yield entry
            pending += reversed(entry.children)


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """Split a name in any style into lower-case words.

    >>> words_of("sqlTable_name")
    ('sql', 'table', 'name')
    """
    return tuple(word.lower() for word in _WORD.findall(name))
