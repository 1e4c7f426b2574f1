"""Finds the other runs that a run has to do with."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from temporalio.service import RPCError

from starter.client.runs import RunClient
from tidegate.change.model import ChangeRun
from tidegate.change.proposal import check_proposal
from tidegate.core.errors import BadInput, TidegateError
from tidegate.drift.burst import BurstRun
from tidegate.drift.doubts import questions_before
from tidegate.drift.rules import DriftRun
from tidegate.runs.keys import BURST
from tidegate.runs.relatives import Relation, Relative, Relatives
from tidegate.runs.state import Run, State

_MOST = 10
"""Of each relation."""
_MOST_SEARCHED = 50
_PATIENCE_SECONDS = 5


async def relatives_of(client: RunClient, run: Run) -> Relatives:
    """Find as much as can be read just now. The run is worth showing without the rest."""
    found: dict[str, Relative] = {}
    outdated = None
    with suppress(TidegateError, RPCError, TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            named = {run_id: relation for relation, run_id in _named_in(run)}
            for other in filter(None, await asyncio.gather(*map(client.look_up, named))):
                found[other.id] = Relative(named[other.id], other)
            if run.state.is_end and not run.state.is_done:
                found |= {each.run.id: each for each in await _later(client, run)}
                if isinstance(run, ChangeRun):
                    found |= {each.run.id: each for each in await _holders(client, run)}
                    outdated = await _why_outdated(client, run)
    return Relatives(tuple(found.values()), outdated)


def _named_in(run: Run) -> Iterator[tuple[Relation, str]]:
    """Those that the run's own state tells of."""
    for attempt in range(1, run.attempt)[-_MOST:]:
        yield Relation.EARLIER_ATTEMPT, run.key.run_id(attempt)
    if isinstance(run, ChangeRun) and run.rival:
        yield Relation.HELD_COLUMN, run.rival
    if isinstance(run, DriftRun):
        yield from ((Relation.ASKED, each.id) for each in questions_before(run)[-_MOST:])
        if run.joined:
            yield Relation.JOINED, run.joined
        if burst := run.burst or run.set_aside_by:
            yield Relation.BURST, burst
    if isinstance(run, BurstRun):
        yield from ((Relation.SET_ASIDE, each) for each in run.set_aside[:_MOST])
        # Until its outcome is recorded, a table's id leads back to the burst.
        ended = [each.id for each in run.tables if each.ending]
        yield from ((Relation.TABLE, each) for each in ended[:_MOST])


async def _later(client: RunClient, run: Run) -> list[Relative]:
    """The later attempts, and the runs that took over the question that this one left."""
    is_doubt = run.state == State.BLOCKED and bool(run.ambiguities) and not run.key.shadow
    prefixes = [f"drift-{run.key.name}-", f"drift-{BURST}-"] if is_doubt else [run.key.family]
    others = await client.starting_with(prefixes, _MOST_SEARCHED)
    # Temporal's list lags behind a start; asking by id does not.
    others += filter(None, [await client.look_up(run.key.run_id(run.attempt + 1))])
    later: dict[str, Relative] = {}
    for other in sorted(others, key=lambda each: each.started_at):
        if other.started_at <= run.started_at:
            continue
        # Mending what blocked a change may make a new version of the schema.
        if other.key == run.key or (run.key.kind == "change" and not run.key.shadow):
            later[other.id] = Relative(Relation.LATER_ATTEMPT, other)
        elif is_doubt and _answers(other, run):
            later[other.id] = Relative(Relation.ANSWERED, other)
    return list(later.values())[-_MOST:]


def _answers(later: Run, asked: Run) -> bool:
    tables = later.tables if isinstance(later, BurstRun) else (later,)
    has_joined = isinstance(later, DriftRun) and later.joined
    return not has_joined and any(each.dataset.urn in asked.dataset.urns for each in tables)


async def _holders(client: RunClient, run: ChangeRun) -> list[Relative]:
    others = [] if run.key.shadow else await client.open_runs_on(run.dataset, "change")
    return [
        Relative(Relation.HOLDS_COLUMN, each)
        for each in others
        if each.key.family != run.key.family and each.columns & run.columns
        if not each.state.is_end
    ]


async def _why_outdated(client: RunClient, run: ChangeRun) -> str | None:
    schema = await client.catalog.latest_schema(run.dataset)
    try:
        check_proposal(run.dataset, schema.columns, run.changes, run.probes)
    except BadInput as refusal:
        return str(refusal)
    return None
