"""Plans the trials from the references, and plays them until every fault has fired."""

import asyncio
import random

from tests.faults.hazards import HAZARDS
from tests.faults.plan import Trial, matrix, writes_to_fault
from tests.faults.stories import STORIES

RUNS = 230
_MAIN_STORIES = (
    "drift-merged",
    "change-finished",
    "change-direct",
    "finops-retired",
    "incident-replayed",
)
_ALL_SHARES = sum(story.share for story in STORIES)
_FURTHER_TRIES = 3


def plan(stories, references, runs, seed):
    writes = writes_to_fault(stories, references)
    trials = []
    for story in stories:
        trials += matrix(
            story.name, writes[story.name], round(runs * story.share / _ALL_SHARES), seed
        )
        for name, hazard in HAZARDS.items() if story.name in _MAIN_STORIES else ():
            details = hazard.details(references[story.name], random.Random(f"{seed} {name}"))
            trials += [Trial(story.name, hazard=name, detail=each) for each in details]
    # So that a sweep that is stopped early has seen something of everything.
    random.Random(seed).shuffle(trials)
    # The longest must not be left to finish alone.
    half = len(trials) // 2
    return trials[:half] + sorted(trials[half:], key=lambda each: -len(each.faults))


async def perform_all(stage, trials, note):
    """One fault can keep another's write from happening, which then gets a run of its own."""

    async def until_fired(trial):
        for _ in range(1 + _FURTHER_TRIES):
            outcome = await stage.perform(trial)
            note(outcome)
            unfired = tuple(each for each in trial.faults if each not in outcome.fired)
            if outcome.violations or not (unfired or (trial.hazard and not outcome.hazard_fired)):
                return
            trial = trial._replace(faults=unfired)

    await asyncio.gather(*map(until_fired, trials))
