"""Plays stories in which the world moves during a drift run, and checks what the runs say."""

import argparse
import asyncio
import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from pathlib import Path

import tests.conftest  # noqa: F401 - keeps the developer's own services out of the environment
from tests.faults.moving import report
from tests.faults.moving.play import PATIENCE, play_story
from tests.faults.moving.script import script_of
from tests.faults.running import cpu_seconds, say, shared_servers


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.moving", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, nargs="+", default=[1, 2, 3], help="they share the stories")
    add("--count", type=int, default=200, help="how many stories in all")
    add("--only", nargs="+", default=[], metavar="WORD", help="stories' numbers, or moves")
    add("--list", action="store_true", help="print each story's planned moves, and stop")
    add("--tell", action="store_true", help="print what happened in sound stories too")
    add("--lanes", type=int, default=5 * (os.cpu_count() or 2), help="how many stories at once")
    add("--patience", type=float, default=PATIENCE, help="seconds in which a remedy must work")
    return parser.parse_args()


def chosen_scripts(options):
    if numbers := [int(word) for word in options.only if word.isdecimal()]:
        return [script_of(seed, number) for seed in options.seed for number in numbers]
    scripts = (script_of(seed, number) for number in count(1) for seed in options.seed)
    return [
        each
        for each in islice(scripts, options.count)
        if set(options.only) <= {planned.move for planned in each.moves}
    ]


async def measure(options, scripts, *surroundings):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(4 * options.lanes))
    lanes, outcomes, began = asyncio.Semaphore(options.lanes), [], time.monotonic()

    async def play(story):
        async with lanes:
            outcome = await play_story(story, *surroundings, options.patience)
        outcomes.append(outcome)
        told = report.explain(outcome) if outcome.violations or options.tell else story
        verdict = "BROKEN" if outcome.violations else "sound"
        say(f"{time.monotonic() - began:5.0f} s, {len(outcomes)} played: {verdict} {told}")

    try:
        await asyncio.gather(*map(play, scripts))
    finally:
        print(f"{report.table(outcomes)}\n\n{report.summary(outcomes)}", flush=True)
    return [f"{each.script}: {each.violations[0]}" for each in outcomes if each.violations]


def main():
    options = parse_arguments()
    if not (scripts := chosen_scripts(options)):
        sys.exit("No story matches --only.")
    if options.list:
        print(*(f"{each}: {'; '.join(map(str, each.moves))}" for each in scripts), sep="\n")
        return
    folder = Path(tempfile.mkdtemp(prefix="tidegate-stories-"))
    with shared_servers(folder) as (temporal, gitea):
        failures = asyncio.run(measure(options, scripts, folder, temporal.address, gitea))
        say(f"It took {cpu_seconds():.0f} s of CPU, the servers' included.")
    if failures:
        sys.exit("\n".join(failures))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
