"""What 1,000 runs that wait for approval cost their worker, at one poll each in 15 minutes."""

import asyncio
import time

import psutil

from tests.benchmarks.runs.results import Result, Row
from tidegate.config.settings import Timing

RUNS = 1000
MOST_MEGABYTES, MOST_OF_A_CORE = 500, 0.05
FIRST_POLLS, POLLS_IN_A_HISTORY = 6, 10
STARTS_AT_ONCE, POLLS_AT_ONCE = 12, 2
_POLL_SECONDS = 120


async def in_lanes(lanes, step, items):
    async def lane(remaining):
        for item in remaining:
            await step(item)

    shared = iter(items)
    async with asyncio.TaskGroup() as group:
        for _ in range(lanes):
            group.create_task(lane(shared))


async def poll(stack, drift):
    """Wakes the run, and returns when it has polled and set its next timer."""
    handle = stack.directory.temporal.get_workflow_handle(drift.run_id)
    woken = time.time()
    await handle.signal("wake")
    while time.time() - woken < _POLL_SECONDS:
        await asyncio.sleep(0.04)
        calls = stack.record.calls(drift.run_id)
        if any(call.began >= woken and is_last_of_a_poll(call) for call in calls):
            state = (await handle.describe()).raw_description
            if not (state.pending_activities or state.HasField("pending_workflow_task")):
                return
    raise AssertionError(f"{drift.run_id} did not finish its poll")


def is_last_of_a_poll(call):
    return call.step == "collect_answers"


async def age(stack, number, drift):
    """Gives it the polls of its first quarter of an hour, and so many more that the runs stand at
    every point between one continue-as-new and the next."""
    for _ in range(FIRST_POLLS + number % POLLS_IN_A_HISTORY):
        await poll(stack, drift)


async def cost_of(stack, awaitable):
    """The worker's CPU seconds with those of its children, the seconds, and its calls."""
    cpu, began = stack.cpu_seconds()["worker"], time.time()
    await awaitable
    cpu, seconds = stack.cpu_seconds()["worker"] - cpu, time.time() - began
    calls = stack.record.calls(*(drift.run_id for drift in stack.waiting))
    return cpu, seconds, [call for call in calls if call.began >= began]


async def measure(stack, options):
    worker, resident = psutil.Process(stack.processes["worker"].pid), []

    async def poll_and_weigh(drift):
        await poll(stack, drift)
        resident.append(worker.memory_info().rss / 1e6)

    async def start_and_age(number):
        if number < len(started):
            drift = started[number]
        else:
            (drift,) = await stack.run([databases.pop()])
        await age(stack, number, drift)

    await stack.warm_up()
    started = list(stack.waiting)
    databases = stack.new_databases(max(round(RUNS * options.scale) - len(started), 0))
    await in_lanes(STARTS_AT_ONCE, start_and_age, range(len(started) + len(databases)))
    await stack.quiet()

    count, period = len(stack.waiting), Timing().poll_max.total_seconds()
    one_round = in_lanes(POLLS_AT_ONCE, poll_and_weigh, stack.waiting)
    cpu, seconds, calls = await cost_of(stack, one_round)
    # More than `count` if timers came due meanwhile.
    polls = sum(map(is_last_of_a_poll, calls))
    # Each run has just set a new timer, so none is due.
    one_census = stack.settings.worker.metrics_refresh.total_seconds()
    idle_cpu, idle_seconds, _ = await cost_of(stack, asyncio.sleep(one_census))
    at_rest = idle_cpu / idle_seconds
    each = (cpu - at_rest * seconds) / polls
    share, megabytes = at_rest + each * count / period, max(resident)
    commands = sum(1 for call in calls if call.git)
    return Result(
        f"{count:,} waiting runs",
        [
            Row(
                f"worker under {MOST_MEGABYTES} MB",
                f"{megabytes:.0f} MB",
                megabytes < MOST_MEGABYTES,
            ),
            Row(
                f"and {MOST_OF_A_CORE:.0%} of a core",
                f"{share:.1%}, derived",
                share < MOST_OF_A_CORE,
            ),
        ],
        [
            f"a poll costs {each * 1000:.1f} ms of CPU time, from {polls:,} in {seconds:.0f} s",
            f"it makes {(len(calls) - commands) / polls:.1f} requests "
            f"and runs {commands / polls:.1f} git commands",
            f"between polls the worker uses {at_rest:.2%} of a core, over {idle_seconds:.0f} s",
            f"the share is that, plus {count:,} polls in {period:.0f} s",
        ],
    )
