"""From `drift` to an open pull request on a warm worker, against the floor."""

import time
from contextlib import aclosing
from statistics import median

from tests.benchmarks.runs.floor import Floor
from tests.benchmarks.runs.histories import stretch
from tests.benchmarks.runs.results import Result, Row

ROUNDS, WARM_UP = 9, 1
MOST = 1.5


async def one_round(stack, floor, number):
    # The base branch has moved since the last run, so each side must fetch.
    stack.gitea.commit(stack.repository, {f"notes/{number}.md": "Moved on.\n"})
    databases = stack.new_databases(1)
    await stack.quiet()
    began = time.time()
    [drift] = await stack.run(databases)
    shape = stretch(await stack.history(drift.run_id), until="create_pull_request")
    ours = shape.ended - began

    [twin] = floor.twins([drift], [shape])
    await stack.quiet()
    began = time.time()
    bare = await floor.workflow(twin)
    workflow = stretch(await stack.history(bare)).ended - began
    began = time.time()
    git = await floor.calls(twin)
    calls = time.time() - began
    return twin, (ours, workflow + calls, workflow, calls - git, git)


async def measure(stack, options):
    rounds = options.rounds or ROUNDS
    async with aclosing(Floor(stack)) as floor:
        found = [await one_round(stack, floor, number) for number in range(WARM_UP + rounds)]
    twins, times = zip(*found[WARM_UP:], strict=True)
    ours, least, workflow, http, git = (median(each) * 1000 for each in zip(*times, strict=True))
    ratio, ratios, twin = ours / least, [each[0] / each[1] for each in times], twins[-1]
    commands = [call.git[0] for call in twin.calls if call.git]
    result = f"{ratio:.2f} times: {ours:,.0f} ms against {least:,.0f} ms"
    return Result(
        "`drift` to an open pull request",
        [Row(f"at most {MOST} times the floor", result, ratio <= MOST)],
        [
            f"medians of {rounds} rounds, with ratios from {min(ratios):.2f} to {max(ratios):.2f}",
            f"the floor: {workflow:.0f} ms for a workflow of {twin.shape.activities} activities "
            f"and {twin.shape.local_activities} local, "
            f"{http:.0f} ms for {len(twin.calls) - len(commands)} requests, "
            f"{git:.0f} ms for git's {', '.join(commands)}",
            floor.verdict(),
        ],
    )
