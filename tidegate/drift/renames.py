"""Infers renames by pairing removed columns with added ones, where one pairing stands out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from tidegate.catalog.model import Column
from tidegate.catalog.schemas import alike, same_type, share_a_word, type_family
from tidegate.core.wording import listed

# Beyond this the table was rebuilt, and comparing every pair would take minutes to say so.
_MOST_PAIRS = 300 * 300


class Strength(IntEnum):
    """The best kind of evidence that two columns are one."""

    DOUBTFUL = 1
    """Enough to ask a person, not enough to conclude."""
    PLACE = 2
    NAME = 3
    DESCRIPTION = 4


class Pairing(NamedTuple):
    """A removed column, an added one, and why they may be the same."""

    old: Column
    new: Column
    strength: Strength
    in_place: bool
    reason: str


class _Slot(NamedTuple):
    """Where a column sits among those that both versions have. None is the start, or the end."""

    after: str | None
    before: str | None


def pair_up(
    before: Sequence[Column], after: Sequence[Column], kept: Sequence[tuple[Column, Column]]
) -> tuple[list[Pairing], list[Pairing]]:
    """The pairings that are renames, and those that a person must choose from."""
    old_slots = _slots(before, {old.name for old, _ in kept})
    new_slots = _slots(after, {new.name for _, new in kept})
    if len(old_slots) * len(new_slots) > _MOST_PAIRS:
        return [], []
    # Boilerplate that several columns carry identifies none of them.
    uses = Counter(column.description.strip() for column in before)
    plausible = [
        pairing
        for old, old_slot in old_slots.items()
        for new, new_slot in new_slots.items()
        if (pairing := _pairing(old, new, old_slot, new_slot, uses[old.description.strip()] == 1))
    ]
    settled: list[Pairing] = []
    while clear := _clear_winners(plausible):
        settled += clear
        plausible = _without(plausible, clear)
    return settled, plausible


def _slots(columns: Sequence[Column], kept: Container[str]) -> dict[Column, _Slot]:
    slots: dict[Column, _Slot] = {}
    waiting: list[Column] = []
    previous = None
    for column in columns:
        if column.name in kept:
            slots |= dict.fromkeys(waiting, _Slot(previous, column.name.casefold()))
            waiting, previous = [], column.name.casefold()
        else:
            waiting.append(column)
    return slots | dict.fromkeys(waiting, _Slot(previous, None))


def _pairing(
    old: Column, new: Column, old_slot: _Slot, new_slot: _Slot, own_description: bool
) -> Pairing | None:
    in_place = old_slot == new_slot
    # Added columns land at the end, so taking the last column's place says little.
    anchored = in_place and old_slot.before is not None
    typed = same_type(old.type, new.type)
    comparable = typed or type_family(old.type) == type_family(new.type)
    descriptions = old.description.strip(), new.description.strip()
    described = all(descriptions) and descriptions[0] == descriptions[1] and own_description
    contradicted = all(descriptions) and descriptions[0] != descriptions[1]
    similar = alike(old.name, new.name)
    related = similar or share_a_word(old.name, new.name)

    if described:
        strength = Strength.DESCRIPTION
    elif similar and (anchored or typed or (in_place and comparable)):
        strength = Strength.NAME
    elif not contradicted and ((anchored and typed) or (in_place and related and comparable)):
        strength = Strength.PLACE
    elif (related and (in_place or comparable)) or (in_place and typed and not contradicted):
        strength = Strength.DOUBTFUL
    else:
        return None
    evidence = {
        "the same description": described,
        "a similar name": related,
        "the same position": in_place,
        "the same type": typed,
    }
    facts = listed([fact for fact, holds in evidence.items() if holds])
    reason = f"{new.name} appeared as {old.name} disappeared, with {facts}"
    return Pairing(old, new, strength, in_place, reason)


def _clear_winners(plausible: Sequence[Pairing]) -> list[Pairing]:
    best_for_new = set(_sole_best(plausible, lambda pairing: pairing.new.name))
    winners = [
        pairing
        for pairing in _sole_best(plausible, lambda pairing: pairing.old.name)
        if pairing in best_for_new and pairing.strength > Strength.DOUBTFUL
    ]
    return [winner for winner in winners if not _contested(winner, plausible, winners)]


def _contested(winner: Pairing, plausible: Sequence[Pairing], winners: Sequence[Pairing]) -> bool:
    """The name points to one column and the position to another, which nothing else explains."""
    if winner.in_place or winner.strength is Strength.DESCRIPTION:
        return False
    rivals = (
        pairing
        for pairing in plausible
        if pairing.strength is Strength.PLACE
        and (pairing.old is winner.old or pairing.new is winner.new)
    )
    return bool(_without(rivals, [other for other in winners if other is not winner]))


def _sole_best(plausible: Iterable[Pairing], key: Callable[[Pairing], str]) -> list[Pairing]:
    groups = defaultdict(list)
    for pairing in plausible:
        groups[key(pairing)].append(pairing)
    best = []
    for group in groups.values():
        first, *rest = sorted(group, key=lambda pairing: -pairing.strength)
        if not rest or first.strength > rest[0].strength:
            best.append(first)
    return best


def _without(pairings: Iterable[Pairing], taken: Sequence[Pairing]) -> list[Pairing]:
    olds, news = {each.old.name for each in taken}, {each.new.name for each in taken}
    return [each for each in pairings if each.old.name not in olds and each.new.name not in news]
