"""Thirty tables that change at once, against one, from the moment that their triggers are due."""

import asyncio
import time
from datetime import UTC, datetime
from statistics import median

from starter.triggers.change_feed import keep_triggers
from starter.triggers.dispatch import Dispatcher
from tests.benchmarks.runs.histories import stretch
from tests.benchmarks.runs.results import Result, Row, by_process
from tests.support.datahub import dataset_urn, schema_metadata
from tests.support.world import BEFORE, RENAMED
from tidegate.runs.triggers import schema_trigger

TABLES, ROUNDS, WARM_UP = 30, 5, 1
MOST = 3


async def repair(stack, names):
    """Seconds until the pull request and the ticket are open, and until the run waits."""
    client, settings = stack.directory, stack.settings
    urns = [dataset_urn(f"shop.raw.{name}") for name in names]
    for columns in (BEFORE, RENAMED):
        aspects = {"schemaMetadata": schema_metadata(columns), "status": {"removed": False}}
        stack.datahub.put_many(dict.fromkeys(urns, aspects))
    # The base branch has moved since the last run, so each must fetch.
    stack.gitea.commit(stack.repository, {f"notes/{names[0]}.md": "Moved on.\n"})
    noticed = datetime.now(UTC) - settings.watch.quiet
    keep_triggers(
        client.store, settings, [schema_trigger(e, 2, 2, settings.watch, noticed) for e in urns]
    )
    await stack.quiet()
    began, cpu = time.time(), stack.cpu_seconds()
    [run_id] = (await Dispatcher(client, client.store).round()).started
    started = time.time() - began
    while (run := await client.get(run_id)).state != "waiting":
        assert not run.ending, run.ending
        assert not run.trouble, run.trouble
        await asyncio.sleep(0.5)
    [(repo, _)] = run.pull_requests
    assert (repo.offered.files_to_patch, bool(run.ticket)) == (len(names), True)
    history = await stack.history(run_id)
    opened = stretch(history, until="create_ticket").ended - began
    spent = by_process(cpu, stack.cpu_seconds(), 1)
    return (started, opened, run.updated_at.timestamp() - began), spent


async def measure(stack, options):
    rounds = options.rounds or ROUNDS
    names = [[f"t{n}_{each}" for each in range(TABLES + 1)] for n in range(WARM_UP + rounds)]
    ones, bursts = [], []
    for number, (alone, *together) in enumerate(names):
        readers = {f"r/{e}.sql": f"select id, amount\nfrom raw.{e}\n" for e in (alone, *together)}
        stack.gitea.commit(stack.repository, readers)
        one, _ = await repair(stack, [alone])
        burst, spent = await repair(stack, together[: 2 if number < WARM_UP else None])
        ones.append(one)
        bursts.append(burst)
    one, burst = (
        [median(e) * 1000 for e in zip(*t[WARM_UP:], strict=True)] for t in (ones, bursts)
    )

    def compared(step):
        many, alone = burst[step], one[step]
        return f"{many / alone:.2f} times: {many:,.0f} ms against {alone:,.0f} ms"

    return Result(
        f"A burst of {TABLES} tables to one pull request and one ticket",
        [Row(f"at most {MOST} times one table", compared(1), burst[1] <= MOST * one[1])],
        [
            f"medians of {rounds} rounds, without the quiet period, which both wait for",
            f"until the run is started: {compared(0)}",
            f"until every tag and incident is written, and the run waits: {compared(2)}",
            f"CPU time of the last burst: {spent}",
        ],
    )
