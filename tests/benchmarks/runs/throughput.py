"""200 runs started at once, each as far as its wait for approval, against the floor."""

import asyncio
import time
from contextlib import aclosing
from statistics import median

from tests.benchmarks.runs.floor import Floor
from tests.benchmarks.runs.histories import stretch
from tests.benchmarks.runs.results import Result, Row, by_process

RUNS, ROUNDS = 200, 1
LEAST = 0.7


async def one_round(stack, floor, count):
    databases = stack.new_databases(count)
    await stack.quiet()
    before, began = stack.cpu_seconds(), time.time()
    drifts = await stack.run(databases)
    our_cpu = by_process(before, stack.cpu_seconds(), count)
    shapes = [stretch(await stack.history(drift.run_id)) for drift in drifts]
    ours = max(shape.ended for shape in shapes) - began

    twins = floor.twins(drifts, shapes)
    await stack.quiet()
    before, began = stack.cpu_seconds(), time.time()
    # Side by side, so that neither part leaves a core idle while the other could use it.
    await asyncio.gather(*map(floor.workflow, twins), *map(floor.calls, twins))
    least = time.time() - began
    commands = [sum(1 for call in twin.calls if call.git) for twin in twins]
    notes = [
        f"a run has {median(shape.activities for shape in shapes):.0f} activities, "
        f"{median(len(twin.calls) for twin in twins) - median(commands):.0f} requests "
        f"and {median(commands):.0f} remote git commands",
        f"CPU time for each run of the last round: {our_cpu}",
        f"and for its floor: {by_process(before, stack.cpu_seconds(), count)}",
    ]
    return ours, least, notes


async def measure(stack, options):
    count = max(round(RUNS * options.scale), 2)
    await stack.warm_up()
    async with aclosing(Floor(stack)) as floor:
        await one_round(stack, floor, 1)
        rounds = [await one_round(stack, floor, count) for _ in range(options.rounds or ROUNDS)]
    ours, least, notes = zip(*rounds, strict=True)
    ratio = median(least) / median(ours)
    result = (
        f"{ratio:.2f}: {count / median(ours):.2f} runs a second against {count / median(least):.2f}"
    )
    pairs = "; ".join(f"{a:.1f} s against {b:.1f} s" for a, b in zip(ours, least, strict=True))
    return Result(
        f"{count} runs at once",
        [Row(f"at least {LEAST} of the floor's throughput", result, ratio >= LEAST)],
        [f"by round: {pairs}", *notes[-1], floor.verdict()],
    )
