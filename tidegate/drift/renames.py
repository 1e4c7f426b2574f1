"""Infers renames by pairing removed columns with added ones, where one pairing stands out."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from tidegate.catalog.model import Column
from tidegate.catalog.schemas import same_type, type_family, words_of
from tidegate.core.wording import listed
from tidegate.drift.meanings import described_difference, difference
from tidegate.drift.names import Likeness, letters_of, likeness
from tidegate.drift.patterns import best_pattern, sole_matches

# Beyond this many pairs, a column is compared only with the likeliest few.
_MOST_PAIRS = 100 * 100
_SHORTLIST = 8
_MOST_PATTERNS = 20
_CANDIDATES_EACH = 5
_CANDIDATES_IN_ALL = 300
_EMPTY_DESCRIPTIONS = ("", "-", "deprecated", "n/a", "none", "null", "pii", "tbd", "todo")


class Strength(IntEnum):
    """The best kind of evidence that two columns are one. Below `NAME`, a person is asked."""

    UNSEARCHED = 0
    """None: there were too many columns to compare them all."""
    PLACE = 1
    DOUBTFUL = 2
    """The names share a word, or are alike but say that the values differ."""
    NAME = 3
    DESCRIPTION = 4


class Pairing(NamedTuple):
    """A removed column, an added one, and why they may be the same."""

    old: Column
    new: Column
    strength: Strength
    in_place: bool
    reason: str
    fills_its_place: bool = False
    """The new column has the old one's type, between the same two neighbours."""


class _Slot(NamedTuple):
    """Where a column sits among those that both versions have. None is the start, or the end."""

    after: int | None
    before: int | None


def pair_up(
    before: Sequence[Column], after: Sequence[Column], kept: Sequence[tuple[Column, Column]]
) -> tuple[list[Pairing], list[Pairing]]:
    """The pairings that are renames, and for each other column the few that a person may choose."""
    search = _Search(before, after, kept)
    if not (search.olds and search.news):
        return [], []
    search.match_exactly()
    search.match_patterns()
    search.match_the_rest()
    settled = sorted(search.settled, key=lambda pairing: search.old_places[pairing.old])
    return settled, search.likeliest_undecided()


class _Search:
    """Pairs the columns of two versions in passes, from the surest evidence to the weakest."""

    def __init__(
        self,
        before: Sequence[Column],
        after: Sequence[Column],
        kept: Sequence[tuple[Column, Column]],
    ) -> None:
        self.olds = _slots(before, {old.name: at for at, (old, _) in enumerate(kept)})
        self.news = _slots(after, {new.name: at for at, (_, new) in enumerate(kept)})
        self.old_places = {column: at for at, column in enumerate(before)}
        self.new_places = {column: at for at, column in enumerate(after)}
        self.settled: list[Pairing] = []
        self.undecided: list[Pairing] = []
        self._description_uses = Counter(column.description.strip() for column in before)

    def match_exactly(self) -> None:
        """Settle the columns that keep their letters, and then those that keep a description."""
        for key in (lambda column: letters_of(words_of(column.name)), self._description):
            keys = ({column: key(column) for column in side} for side in (self.olds, self.news))
            pairings = (self._pairing(*pair, is_sure=True) for pair in sole_matches(*keys))
            self._take([each for each in pairings if each and each.strength >= Strength.NAME])

    def match_patterns(self) -> None:
        """Take the columns whose names all changed in one way."""
        for _ in range(_MOST_PATTERNS):
            if not (pattern := best_pattern(list(self.olds), list(self.news))):
                return
            pairings = [
                pairing
                for old, new in pattern.pairs
                if not pattern.replaces or self.olds[old] == self.news[new]
                if (pairing := self._pairing(old, new, is_sure=True, in_pattern=True))
            ]
            if not pairings:
                return
            self._take(pairings)

    def match_the_rest(self) -> None:
        """Compare what is left pair by pair, and settle the pairings that stand out."""
        is_wide = len(self.olds) * len(self.news) > _MOST_PAIRS
        pairs = self._shortlisted() if is_wide else ((o, n) for o in self.olds for n in self.news)
        plausible = [pairing for pair in pairs if (pairing := self._pairing(*pair))]
        while clear := _clear_winners(plausible):
            self._take(clear)
            plausible = _without(plausible, clear)
        self.undecided += plausible
        if is_wide:
            # A column that was not compared with every other is not known to be dropped.
            asked, news = {pairing.old for pairing in plausible}, list(self.news)
            self.undecided += [
                Pairing(old, new, Strength.UNSEARCHED, in_place=False, reason="")
                for old in self.olds
                if old not in asked
                for new in self._nearest(old, news, 1)
            ]

    def likeliest_undecided(self) -> list[Pairing]:
        """A few candidates for each undecided column, and only one each if there are many."""
        groups = _grouped(self.undecided, lambda pairing: pairing.old.name)
        most = max(1, min(_CANDIDATES_EACH, _CANDIDATES_IN_ALL // max(len(groups), 1)))

        def rank(pairing: Pairing) -> tuple[int, int]:
            return -pairing.strength, self._distance(pairing.old, pairing.new)

        chosen = (pairing for group in groups for pairing in sorted(group, key=rank)[:most])
        return sorted(chosen, key=lambda e: (self.old_places[e.old], self.new_places[e.new]))

    def _take(self, pairings: Sequence[Pairing]) -> None:
        for pairing in pairings:
            del self.olds[pairing.old], self.news[pairing.new]
            (self.settled if pairing.strength >= Strength.NAME else self.undecided).append(pairing)

    def _shortlisted(self) -> Iterator[tuple[Column, Column]]:
        """Each old column with the new ones nearest to it, and those that share its rare words."""
        news, holders = list(self.news), defaultdict(list)
        for new in news:
            for clue in self._clues(new):
                holders[clue].append(new)
        for old in self.olds:
            shortlist = self._nearest(old, news, 3)
            for clue in self._clues(old):
                if len(sharing := holders.get(clue, [])) <= _SHORTLIST:
                    shortlist += sharing
            yield from ((old, new) for new in dict.fromkeys(shortlist))

    def _clues(self, column: Column) -> list[str]:
        return list(
            filter(None, dict.fromkeys((*words_of(column.name), self._description(column))))
        )

    def _nearest(self, old: Column, news: Sequence[Column], most: int) -> list[Column]:
        at = bisect_left(news, self.old_places[old], key=self.new_places.__getitem__)
        around = news[max(at - most, 0) : at + most]
        return sorted(around, key=lambda new: self._distance(old, new))[:most]

    def _distance(self, old: Column, new: Column) -> int:
        return abs(self.old_places[old] - self.new_places[new])

    def _description(self, column: Column) -> str:
        """Its description, unless that is boilerplate, which identifies no column."""
        text = column.description.strip()
        is_own = self._description_uses[text] == 1
        return text if is_own and text.casefold().rstrip(".") not in _EMPTY_DESCRIPTIONS else ""

    def _pairing(
        self, old: Column, new: Column, *, is_sure: bool = False, in_pattern: bool = False
    ) -> Pairing | None:
        """Weigh one pair. With `is_sure`, a key that only these two share has paired them."""
        in_place = self.olds[old] == self.news[new]
        # Added columns land at the end, so taking the last column's place says little.
        anchored = in_place and self.olds[old].before is not None
        typed = same_type(old.type, new.type)
        families = {type_family(old.type), type_family(new.type)}
        comparable = typed or len(families) == 1
        descriptions = old.description.strip(), new.description.strip()
        described = bool(self._description(old)) and descriptions[0] == descriptions[1]
        contradicted = all(descriptions) and descriptions[0] != descriptions[1]
        names = Likeness.SIMILAR if in_pattern else likeness(old.name, new.name)
        # A flag about a text or a date is another column, however it is named.
        convertible = comparable or "boolean" not in families or "number" in families

        if described:
            strength = Strength.DESCRIPTION
        elif (
            is_sure
            or (names is Likeness.SIMILAR and (typed or (anchored and convertible)))
            or (names >= Likeness.GENERIC and in_place and comparable)
        ):
            strength = Strength.NAME
        elif names and (in_place or comparable):
            strength = Strength.DOUBTFUL
        elif in_place and typed and not contradicted:
            strength = Strength.PLACE
        else:
            return None
        if strength >= Strength.NAME and (
            difference(old.name, new.name) or (contradicted and described_difference(*descriptions))
        ):
            strength = Strength.DOUBTFUL
        evidence = {
            "the same description": described,
            "a similar name": names >= Likeness.GENERIC,
            "the same position": in_place,
            "the same type": typed,
        }
        facts = listed([fact for fact, holds in evidence.items() if holds])
        reason = f"{new.name} appeared as {old.name} disappeared, with {facts}"
        if in_pattern:
            reason = "several names changed in this way"
        fills = anchored and typed and not contradicted
        return Pairing(old, new, strength, in_place, reason, fills)


def _slots(columns: Sequence[Column], kept: dict[str, int]) -> dict[Column, _Slot]:
    slots: dict[Column, _Slot] = {}
    waiting: list[Column] = []
    previous = None
    for column in columns:
        if column.name in kept:
            slots |= dict.fromkeys(waiting, _Slot(previous, kept[column.name]))
            waiting, previous = [], kept[column.name]
        else:
            waiting.append(column)
    return slots | dict.fromkeys(waiting, _Slot(previous, None))


def _clear_winners(plausible: Sequence[Pairing]) -> list[Pairing]:
    strong = [pairing for pairing in plausible if pairing.strength >= Strength.NAME]
    best_for_new = set(_sole_best(strong, lambda pairing: pairing.new.name))
    best_for_old = _sole_best(strong, lambda pairing: pairing.old.name)
    winners = [pairing for pairing in best_for_old if pairing in best_for_new]
    olds, news = _names(winners)
    # Where the name points to one column and the position to another that nothing else explains.
    rivals = [pairing for pairing in plausible if pairing.fills_its_place]
    contested_olds = {each.old.name for each in rivals if each.new.name not in news}
    contested_news = {each.new.name for each in rivals if each.old.name not in olds}
    return [
        winner
        for winner in winners
        if winner.in_place
        or winner.strength is Strength.DESCRIPTION
        or not (winner.old.name in contested_olds or winner.new.name in contested_news)
    ]


def _sole_best(plausible: Iterable[Pairing], key: Callable[[Pairing], str]) -> list[Pairing]:
    best = []
    for group in _grouped(plausible, key):
        first, *rest = sorted(group, key=lambda pairing: -pairing.strength)
        if not rest or first.strength > rest[0].strength:
            best.append(first)
    return best


def _grouped(pairings: Iterable[Pairing], key: Callable[[Pairing], str]) -> list[list[Pairing]]:
    groups = defaultdict(list)
    for pairing in pairings:
        groups[key(pairing)].append(pairing)
    return list(groups.values())


def _names(pairings: Sequence[Pairing]) -> tuple[Container[str], Container[str]]:
    return {each.old.name for each in pairings}, {each.new.name for each in pairings}


def _without(pairings: Iterable[Pairing], taken: Sequence[Pairing]) -> list[Pairing]:
    olds, news = _names(taken)
    return [each for each in pairings if each.old.name not in olds and each.new.name not in news]
