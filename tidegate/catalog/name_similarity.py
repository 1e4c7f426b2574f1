"""Tells whether two column names could mean the same thing."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+|\d+")
# Words that say what kind of value a column holds, and nothing about which.
_GENERIC = frozenset(
    {"at", "by", "code", "count", "date", "flag", "has", "id", "is", "key", "of", "on", "type"}
)


def alike(one: str, other: str) -> bool:
    """Whether one name is the other with words added, joined, shortened or reordered."""
    fewer, more = sorted((_words(one), _words(other)), key=len)
    short, long = sorted(("".join(fewer), "".join(more)), key=len)
    if short == long or (2 * len(short) > len(long) and _shortens(short, long)):
        return True
    return not _GENERIC.issuperset(fewer) and all(
        any(_same_word(word, each) for each in more) for word in fewer
    )


def share_a_word(one: str, other: str) -> bool:
    """Whether one name holds all the other's words, or both have a word that is not generic."""
    first, second = _words(one), _words(other)
    if set(first) <= set(second) or set(second) <= set(first):
        return True
    return any(
        _same_word(word, each)
        for word in set(first) - _GENERIC
        for each in set(second) - _GENERIC
        if not word.isdigit()
    )


@lru_cache(maxsize=4096)
def _words(name: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in _WORD.findall(name.rpartition(".")[2])) or (name,)


def _same_word(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    misspelt = len(short) > 4 and short[0] == long[0] and sorted(short) == sorted(long)
    return short == long or misspelt or _shortens(short, long)


def _shortens(short: str, long: str) -> bool:
    """Whether one abbreviates the other, as `qty` does `quantity`. Digits must be the same."""
    if len(short) < 2 or short[0] != long[0] or _digits(short) != _digits(long):
        return False
    letters = iter(long)
    return all(letter in letters for letter in short)


def _digits(text: str) -> list[str]:
    return list(filter(str.isdigit, text))
