"""Does for each table of a burst what its own run would, in one activity for them all."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from temporalio import activity

from activities.catalog import CatalogActivities, Joining, LineageView, Rival, drift_claim
from activities.outcomes import OutcomeActivities
from activities.resources import Activities, Resources
from tidegate.clients.datahub.batching import batched_reads
from tidegate.core.batches import gather
from tidegate.core.errors import Impossible
from tidegate.core.value import Value
from tidegate.drift.rules import DriftRun, SchemaView
from tidegate.runs.audit import CONCLUDED, LAST_EVENT, next_entry
from tidegate.runs.keys import document_urn
from tidegate.runs.plan import Observation
from tidegate.runs.state import ChainHead, RunHeader, RunT

T = TypeVar("T")
_TABLES_AT_ONCE = 32


class Tables(Value):
    """Some tables of a burst, each as a run of its own."""

    runs: tuple[DriftRun, ...]
    burst_chain: ChainHead = ChainHead()
    """Each table's record names it, so that DataHub vouches for the burst's audit chain too."""


class Observations(Value):
    """What was read of a burst's tables, by their runs' ids."""

    seen: dict[str, Observation]
    impossible: dict[str, str]
    """Why the others can never be read. DataHub may have lost them, for one."""


async def for_each(tables: Iterable[RunT], work: Callable[[RunT], Awaitable[T]]) -> dict[str, T]:
    """Do the work for the tables side by side, and give the results by their runs' ids."""

    async def one(table: RunT) -> tuple[str, T]:
        return table.id, await work(table)

    with batched_reads():
        return dict(await gather(map(one, tables), at_once=_TABLES_AT_ONCE))


class BurstActivities(Activities):
    """Reads and writes DataHub for the tables of a burst."""

    def __init__(self, resources: Resources, outcomes: OutcomeActivities) -> None:
        super().__init__(resources)
        self._catalog, self._outcomes = CatalogActivities(resources), outcomes

    @activity.defn(name="observe_tables")
    async def observe_tables(self, tables: Tables) -> Observations:
        """Observe each table. One that can never be read fails no other."""

        async def observe(table: DriftRun) -> Observation | Impossible:
            try:
                return await self._catalog.observe_dataset(SchemaView.of(table))
            except Impossible as error:
                return error

        found = await for_each(tables.runs, observe)
        seen = {run_id: each for run_id, each in found.items() if isinstance(each, Observation)}
        errors = {run_id: each for run_id, each in found.items() if isinstance(each, Impossible)}
        if errors and not seen:
            raise next(iter(errors.values()))
        return Observations(seen=seen, impossible={e: str(errors[e]) for e in errors})

    @activity.defn(name="walk_lineages_again")
    async def refresh_lineages(self, tables: Tables) -> dict[str, str]:
        """Store each table's lineage as it is today, and give the addresses."""
        return await for_each(
            tables.runs, lambda e: self._catalog.refresh_lineage(LineageView.of(e))
        )

    @activity.defn(name="has_any_schema_moved")
    async def has_any_moved(self, tables: Tables) -> bool:
        """Whether DataHub shows another schema for any table than the burst last read."""
        shown = await for_each(tables.runs, self._catalog.read_schema_digest)
        return any(each.progress and each.progress.shown != shown[each.id] for each in tables.runs)

    @activity.defn(name="claim_tables")
    async def claim_tables(self, tables: Tables) -> dict[str, Rival]:
        """Claim each table's drift for the burst, and name the runs that have some already."""
        rivals = await for_each(
            tables.runs, lambda each: self._catalog.join_open_run(Joining(run=RunHeader.of(each)))
        )
        return {run_id: rival for run_id, rival in rivals.items() if rival}

    @activity.defn(name="flag_tables")
    async def flag_tables(self, tables: Tables) -> None:
        """Put the pending tag on each table, and raise its incident."""

        async def flag(table: DriftRun) -> None:
            await self._begin_chain(table)
            await self._catalog.tag_dataset(table)
            await self._catalog.raise_incident(table)

        await for_each(tables.runs, flag)

    @activity.defn(name="record_tables")
    async def record_tables(self, tables: Tables) -> None:
        """Record each table's outcome under its own run's id, and leave the table to later runs."""

        async def record(table: DriftRun) -> None:
            assert table.ending, "a table is concluded before it is recorded"
            ending, claim = table.ending, self._resources.store.claims.claim
            table = await self._begin_chain(table)
            table = await self._log(
                table, CONCLUDED, **ending.model_dump(), burst_chain=tables.burst_chain
            )
            await self._outcomes.record_outcome(table)
            table = table.replace(recorded=True, state=ending.state, faults=())
            await self._log(table, LAST_EVENT, state=ending.state, document=document_urn(table.id))
            # No workflow has the table's own id, so whoever comes next may take the claim.
            await asyncio.to_thread(claim, drift_claim(table), table.id, instead_of=table.burst)

        await for_each(tables.runs, record)

    async def _begin_chain(self, table: DriftRun) -> DriftRun:
        """The entry is the same whenever it is made."""
        begun = table.replace(chain=ChainHead(), updated_at=table.started_at)
        begun = await self._log(begun, "started", dataset=table.dataset.urn, burst=table.burst)
        return table.replace(chain=begun.chain)

    async def _log(self, table: DriftRun, event: str, **facts: object) -> DriftRun:
        entry = next_entry(table.chain, table.id, table.updated_at, event, facts)
        table = table.replace(chain=entry.head)
        await asyncio.to_thread(self._resources.store.journal.save, table, (entry,))
        return table
