"""Chooses the answers to a template's conditions with which it is rendered."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence

from tidegate.code.dbt.conditions import Condition

MAX_VARIANTS = 64
Answers = Mapping[Condition, bool]


def explore(run: Callable[[Answers], Answers], given: Answers) -> list[Answers]:
    """Walk every path through the conditions, the default one first, and give what each forced.

    `run` renders with some answers forced, and returns those of the open conditions in the order
    in which it met them. Past the limit, a few more follow, so that any two conditions meet in all
    four ways.
    """
    found: list[Answers] = []
    # Each comes with the number of leading conditions whose other answers are queued already.
    pending: deque[tuple[Answers, int]] = deque([(given, 0)])
    seen: dict[tuple[Condition, bool], None] = {}
    while pending and len(found) < MAX_VARIANTS:
        forced, settled = pending.popleft()
        found.append(forced)
        for place, (condition, outcome) in enumerate(run(forced).items()):
            if place >= settled and condition not in forced:
                other = ({**forced, condition: not outcome}, place + 1)
                # A branch that has not been taken yet comes before any mere combination.
                (pending.append if (condition, not outcome) in seen else pending.appendleft)(other)
                seen[condition, not outcome] = None
    if pending:
        conditions = list(dict.fromkeys(condition for condition, _ in seen))
        found += [{**forced, **given} for forced in _pairwise(conditions)]
    return found


def _pairwise(conditions: Sequence[Condition]) -> Iterator[Answers]:
    """Answers in which any two conditions meet in all four ways.

    Two indexes differ in some bit, and all agree in the one above the highest.
    """
    for bit in range(len(conditions).bit_length() + 1):
        for side in (0, 1):
            yield {each: index >> bit & 1 == side for index, each in enumerate(conditions)}
