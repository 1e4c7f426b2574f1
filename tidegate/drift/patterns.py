"""Finds columns that were renamed together, by one change to the start or end of their names."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from tidegate.catalog.model import Column
from tidegate.catalog.schemas import words_of
from tidegate.drift.names import letters_of

_LONGEST_AFFIX = 4
_AFFIXES_TRIED = 6
_FEWEST_EXTENDED = 3
# One word in the place of another is weaker evidence than a word added or removed.
_FEWEST_REPLACED = 5

_Affix = tuple[str, ...]


class Pattern(NamedTuple):
    """The columns that one change of prefix or suffix explains."""

    pairs: list[tuple[Column, Column]]
    replaces: bool
    """Whether one affix took the place of another."""


def sole_matches(olds: dict[Column, str], news: dict[Column, str]) -> list[tuple[Column, Column]]:
    """Pair the columns that have the same key, where it is not empty and no other has it."""
    old_uses, new_uses = Counter(olds.values()), Counter(news.values())
    by_key = {key: new for new, key in news.items() if key and new_uses[key] == 1}
    return [(old, by_key[key]) for old, key in olds.items() if key in by_key and old_uses[key] == 1]


def best_pattern(olds: Sequence[Column], news: Sequence[Column]) -> Pattern | None:
    """Find the change that explains most columns, without those that another explains as well."""
    patterns = [*_patterns(olds, news, lambda words: words)]
    patterns += _patterns(olds, news, lambda words: words[::-1])
    if not patterns:
        return None
    best = max(patterns, key=lambda each: (len(each.pairs), not each.replaces))
    tied = {pair for each in patterns if len(each.pairs) == len(best.pairs) for pair in each.pairs}
    old_uses, new_uses = Counter(old for old, _ in tied), Counter(new for _, new in tied)
    pairs = [(old, new) for old, new in best.pairs if old_uses[old] == new_uses[new] == 1]
    return best._replace(pairs=pairs) if pairs else None


def _patterns(
    olds: Sequence[Column], news: Sequence[Column], turn: Callable[[_Affix], _Affix]
) -> Iterator[Pattern]:
    """The changes of prefix, in the words as `turn` orders them."""
    stems = (_stems(columns, turn).items() for columns in (olds, news))
    for (removed, old_stems), (added, new_stems) in product(*stems):
        replaces = bool(removed and added)
        pairs = sole_matches(old_stems, new_stems)
        if replaces:
            # `q1` and `score1` have only a number in common, which says as little as a position.
            pairs = [pair for pair in pairs if any(map(str.isalpha, old_stems[pair[0]]))]
        if len(pairs) >= (_FEWEST_REPLACED if replaces else _FEWEST_EXTENDED):
            yield Pattern(pairs, replaces)


def _stems(
    columns: Sequence[Column], turn: Callable[[_Affix], _Affix]
) -> dict[_Affix, dict[Column, str]]:
    """For no affix and for each of the commonest, what is left of the names that have it."""
    names = {column: turn(words_of(column.name)) for column in columns}
    uses = Counter(
        words[:size]
        for words in names.values()
        for size in range(1, min(len(words), _LONGEST_AFFIX + 1))
    )
    common = [affix for affix, n in uses.most_common(_AFFIXES_TRIED) if n >= _FEWEST_EXTENDED]
    return {
        affix: {
            column: letters_of(turn(words[len(affix) :]))
            for column, words in names.items()
            if words[: len(affix)] == affix
        }
        for affix in ((), *common)
    }
