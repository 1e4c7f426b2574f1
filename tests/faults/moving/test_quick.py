"""A handful of the stories that `make stories` plays."""

import asyncio

from tests.faults.moving import report
from tests.faults.moving.play import play_story
from tests.faults.moving.script import QUICK, QUICK_SEED, script_of


async def test_runs_end_with_the_truth_while_the_world_moves(tmp_path, temporal, gitea):
    stories = [script_of(QUICK_SEED, number) for number in QUICK]

    outcomes = await asyncio.gather(
        *(play_story(each, tmp_path, temporal.address, gitea) for each in stories)
    )

    for each in outcomes:
        assert each.violations == [], report.explain(each)
        assert each.played == list(each.script.moves), report.explain(each)
