"""Finds names by spelling. This decides which files deserve a look, never what is edited."""

import re
from collections.abc import Iterable, Iterator


class Words:
    """A search for any of some whole words, in any case."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words = sorted({word.lower() for word in words if word})
        alternatives = "|".join(map(re.escape, self._words)) or "(?!)"
        # In a string of a host language, a word may follow an escape such as \n directly.
        self._pattern = re.compile(rf"(?:(?<!\w)|(?<=\\[nrt]))(?:{alternatives})(?!\w)", re.I)

    def find(self, text: str) -> Iterator[re.Match[str]]:
        lowered = text.lower()
        if any(word in lowered for word in self._words):
            yield from self._pattern.finditer(text)

    def first(self, text: str) -> int | None:
        """The offset of the first occurrence."""
        return next((found.start() for found in self.find(text)), None)

    def occur_in(self, text: str) -> bool:
        return self.first(text) is not None


def word_set(text: str) -> frozenset[str]:
    """The words of a list that is written with spaces between them."""
    return frozenset(text.split())


def cased_like(new_name: str, written: str, old_name: str) -> str:
    """Spell the new name in capitals, or without them, if the code spells the old one so."""
    if written == old_name or new_name.lower() == old_name.lower():
        return new_name
    return new_name.upper() if written.isupper() else new_name.lower()
