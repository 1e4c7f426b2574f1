"""Judges the many readers of one table ahead of their turn, so that two cores can share them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tidegate.checking.comparing.outcomes import DefinitionOutcome
from tidegate.checking.definitions.model import Build, Definitions, Key
from tidegate.checking.definitions.readers import WORTH_A_FORK, Readers
from tidegate.core.cores import on_two_cores

_Outcomes = Mapping[Key, DefinitionOutcome]


class _Judged(NamedTuple):
    """An outcome in a form that can leave its process, which a definition cannot."""

    fields: dict[str, Any]
    reads: list[Key]
    rests_on: set[Key]
    """The definitions whose outcomes it may have looked at."""
    builds: tuple[Build, Build]
    """On the base and on the branch."""


class Ahead:
    """Keeps early outcomes, each for as long as the `outcomes` that it rests on stay the same."""

    def __init__(
        self, base: Definitions, branch: Definitions, readers: Readers, outcomes: _Outcomes
    ) -> None:
        self._olds, self._news = base.definitions, branch.definitions
        self._readers, self._outcomes = readers, outcomes
        self._early: dict[Key, tuple[_Judged, _Outcomes]] = {}

    def judge(self, keys: Sequence[Key], outcome_of: Callable[[Key], DefinitionOutcome]) -> None:
        """Judge these definitions, which the branch does not edit, if they are many."""
        if len(keys) >= WORTH_A_FORK:
            then = dict(self._outcomes)
            found = on_two_cores(lambda key: self._detached(outcome_of(key)), keys)
            self._early |= {key: (each, then) for key, each in zip(keys, found, strict=True)}

    def take(self, key: Key) -> DefinitionOutcome | None:
        """A definition's early outcome, if judging it now would give the same."""
        if key not in self._early:
            return None
        (judged, then), now = self._early.pop(key), self._outcomes
        if any(now.get(each) is not then.get(each) for each in judged.rests_on):
            return None
        self._olds[key].build, self._news[key].build = judged.builds
        reads = [now[each] for each in judged.reads]
        return DefinitionOutcome(self._news[key], reads=reads, **judged.fields)

    def _detached(self, outcome: DefinitionOutcome) -> _Judged:
        key = outcome.definition.key
        old, new = self._olds[key], self._news[key]
        names = (*self._readers.inputs(key), *old.body.reads, *new.body.reads)
        return _Judged(
            {name: e for name, e in vars(outcome).items() if name not in ("definition", "reads")},
            [each.definition.key for each in outcome.reads],
            set(filter(None, map(self._readers.resolve, names))),
            (old.build, new.build),
        )
