"""Which moves a story has, and when. A seed and a number always give the same script."""

import random
from typing import NamedTuple

from tests.faults.moving.moves import COMMANDS, WEIGHTS

BEFORE_START = "before the start"
BETWEEN_REQUESTS = "between requests"
WAITING = "while it waits"
BEFORE_MERGE = "just before the merge"
AFTER_MERGE = "just after the merge"
AFTER_END = "after the end"
MOMENTS = (BEFORE_START, BETWEEN_REQUESTS, WAITING, BEFORE_MERGE, AFTER_MERGE, AFTER_END)

START, MERGE = "start", "merge"
_REQUESTS_AFTER = {START: 45, MERGE: 30}
"""About how many requests a run makes from each of these until it waits or ends."""
_OPENINGS = {
    "rename": 16,
    "partial-flags": 2,
    "drop": 1,
    "drop-and-fill": 2,
    "replace-column": 1,
    "move-table": 2,
}
_NEED_A_RUN = (BETWEEN_REQUESTS, WAITING, BEFORE_MERGE, AFTER_MERGE)
_ONLY_AT = {
    "revert-merge": (BETWEEN_REQUESTS, AFTER_MERGE, AFTER_END),
    "own-fix": (BEFORE_START, WAITING, BETWEEN_REQUESTS, BEFORE_MERGE),
    "delete-ticket": _NEED_A_RUN,
    "lock-ticket": _NEED_A_RUN,
    "lose-store": (*_NEED_A_RUN, AFTER_END),
    "cancel": _NEED_A_RUN,
    "retry": _NEED_A_RUN,
}

_SUPERSEDING_EVERY = 10
_BESIDE_A_SUPERSESSION = {"drop-superseded": 25} | {
    move: weight
    for move, weight in (WEIGHTS | COMMANDS).items()
    if move.endswith(("-push", "-merge", "-base", "-ticket", "-commit")) or move in COMMANDS
}
"""The other moves take one name for each column."""

QUICK_SEED = 0
QUICK = {
    1: [("rename", WAITING), ("force-push", WAITING)],
    2: [("delete-ticket", WAITING), ("revert-schema", BEFORE_MERGE)],
    3: [("rename-base", WAITING), ("revert-merge", AFTER_END)],
}
"""The stories of `make test`. They are written out, so that a new move does not change them."""


class Planned(NamedTuple):
    move: str
    moment: str
    request: tuple[str, int] | None = None
    """Between requests: the first start or the first merge, and which request after it."""

    def __str__(self):
        when = "before request {1} after the {0}".format(*self.request) if self.request else None
        return f"{self.move} {when or self.moment}"


class Script(NamedTuple):
    seed: int
    number: int
    moves: tuple[Planned, ...]
    """The first is the change that the story is about."""

    def __str__(self):
        return f"story {self.number} of seed {self.seed}"

    def chance(self, purpose):
        return random.Random(f"{self.seed} {self.number} {purpose}")


def script_of(seed, number):
    if seed == QUICK_SEED and number in QUICK:
        moves = [("rename", BEFORE_START), *QUICK[number]]
        return Script(seed, number, tuple(Planned(*each) for each in moves))
    script = Script(seed, number, ())
    chance = script.chance("moves")
    moves = [Planned(_one_of(_OPENINGS, chance), BEFORE_START)]
    weights = WEIGHTS | COMMANDS
    if number % _SUPERSEDING_EVERY == 0:
        moves, weights = [Planned("supersede", BEFORE_START)], _BESIDE_A_SUPERSESSION
    for _ in range(chance.randint(2, 4)):
        move = _one_of(weights, chance)
        moment = chance.choice([*_ONLY_AT.get(move, MOMENTS), BETWEEN_REQUESTS])
        since = MERGE if move == "revert-merge" else chance.choice([START, MERGE])
        request = (since, chance.randint(1, _REQUESTS_AFTER[since]))
        moves.append(Planned(move, moment, request if moment == BETWEEN_REQUESTS else None))
    return script._replace(moves=tuple(moves))


def _one_of(weights, chance):
    return chance.choices(list(weights), list(weights.values()))[0]
