"""Finds the added columns that may take over from a similar one, and settles which have."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from tidegate.catalog.filling import Counts, Filling, differ_in_size
from tidegate.catalog.model import Column, SchemaVersion
from tidegate.catalog.schemas import Schema, same_type, type_family
from tidegate.drift.meanings import described_difference, difference
from tidegate.drift.names import Likeness, likeness
from tidegate.runs.triggers import Lookalike

# dlt puts the values that do not fit a column's type into a variant of it.
_VARIANT = re.compile(r"(.+)__v_[a-z]+", re.IGNORECASE)
_LOADERS_OWN = ("_dlt_", "_fivetran_", "_airbyte_", "_sdc_")
_MOST_EACH = 5


def lookalikes(before: SchemaVersion, after: SchemaVersion) -> tuple[Lookalike, ...]:
    """Pair each added column with the few most similar ones that both versions have."""
    earlier = Schema(before)
    columns = [
        each
        for each in Schema(after).children(None)
        if not each.name.casefold().startswith(_LOADERS_OWN)
    ]
    kept = [each for each in columns if earlier.column(each.name)]
    found: list[Lookalike] = []
    for new in (each for each in columns if not earlier.column(each.name)):
        pairs = filter(None, (_pair(old, new) for old in kept))
        found += sorted(pairs, key=lambda each: (each.is_remote, bool(each.doubt)))[:_MOST_EACH]
    return tuple(found)


def takeovers(
    verdicts: Mapping[Lookalike, Filling], counts: Sequence[Counts]
) -> Iterator[Lookalike]:
    """Yield the superseded pairs. Those that share a column, and so compete, are in doubt."""
    found = [pair for pair, each in verdicts.items() if each.verdict == "superseded"]
    sure = [pair for pair in found if not pair.doubt]
    uses = Counter(name for pair in sure for name in (pair.old, pair.new))
    for pair in found:
        if pair.doubt:
            if not (uses[pair.old] or uses[pair.new]):
                yield pair
        elif differ_in_size(pair.old, pair.new, counts):
            yield pair.replace(doubt="its values are of another size")
        elif uses[pair.old] == uses[pair.new] == 1:
            yield pair
        else:
            yield pair.replace(doubt="another column fits as well")


def _pair(old: Column, new: Column) -> Lookalike | None:
    pair = Lookalike(old=old.name, new=new.name)
    if variant := _VARIANT.fullmatch(new.name):
        return pair if variant[1].casefold() == old.name.casefold() else None
    if not (names := likeness(old.name, new.name)):
        return None
    is_comparable = same_type(old.type, new.type) or type_family(old.type) == type_family(new.type)
    if names is Likeness.SHARED_WORD:
        remote = pair.replace(doubt="the names only share a word", is_remote=True)
        return remote if is_comparable else None
    if not is_comparable:
        return pair.replace(doubt=f"one is {old.type} and the other {new.type}", is_remote=True)
    differs = difference(old.name, new.name) or (
        old.description
        and new.description
        and described_difference(old.description, new.description)
    )
    return pair.replace(doubt=f"the two seem to differ in {differs}") if differs else pair
