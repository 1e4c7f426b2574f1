"""Watches a column that was added beside a similar one, and asks for a run if it takes over."""

import asyncio
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

import structlog

from starter.client.detection import detect_drift
from starter.client.launch import Launch, launch
from starter.client.runs import RunClient
from starter.triggers.change_feed import keep_triggers
from tidegate.catalog.filling import Counts, Filling, counts_in, judge_filling
from tidegate.catalog.model import Dataset
from tidegate.catalog.schemas import Schema
from tidegate.clients.warehouse.counts import count_values
from tidegate.core.changes import Supersede, as_flags
from tidegate.core.errors import Refused, TidegateError
from tidegate.drift.lookalikes import lookalikes, takeovers
from tidegate.runs.triggers import FillWatch, Lookalike, PendingTrigger
from tidegate.store import Store

_PROFILES_BEFORE = 4
_LATEST_PROFILES = 8
_TO_TELL = "Have the ingestion profile this table's columns, or list it in warehouse.allowlist."

log = structlog.get_logger()


class FillWatcher:
    """Keeps the watches in the store's pending triggers. Every step may be repeated."""

    def __init__(self, client: RunClient, store: Store) -> None:
        self._client = client
        self._store = store
        self._settings = client.settings

    async def begin(self, trigger: PendingTrigger, dataset: Dataset, first: int) -> None:
        """Watch the columns that were added beside similar ones, from version `first` on."""
        if self._settings.watch.fill_period is None:
            return
        versions = [e for e in await self._client.catalog.schema_versions(dataset) if e.columns]
        earlier = [each for each in versions if each.version < first]
        before = earlier[-1] if earlier else trigger.before or next(iter(versions), None)
        if not (before and versions):
            return
        if pairs := await asyncio.to_thread(lookalikes, before, versions[-1]):
            watch = FillWatch(version=versions[-1].version, pairs=pairs)
            await self._keep(
                PendingTrigger(
                    dataset=trigger.dataset,
                    noticed_at=trigger.noticed_at,
                    due_at=datetime.now(UTC),
                    filling=watch,
                )
            )
            log.info("columns_watched", dataset=dataset.urn, columns=sorted(watch.columns))

    async def look(
        self, trigger: PendingTrigger, watch: FillWatch, dataset: Dataset
    ) -> tuple[Launch | None, bool]:
        """Count and judge once. Returns the run that this called for, and whether to go on."""
        period, now = self._settings.watch.fill_period, datetime.now(UTC)
        schema = Schema(await self._client.catalog.latest_schema(dataset))
        pairs = tuple(e for e in watch.pairs if schema.column(e.old) and schema.column(e.new))
        if period is None or not pairs:
            return None, False
        is_over = now >= trigger.noticed_at + period
        watch = watch.replace(pairs=pairs, looks=watch.looks + 1)
        if watch.is_count_due(trigger.noticed_at, trigger.noticed_at + period, now):
            watch = await self._counted(watch.replace(asked_at=now), dataset)
        try:
            return await self._judge(trigger, watch, dataset, is_over=is_over)
        except Exception:
            # This is tried again soon, and must not query the warehouse each time.
            await self._keep(trigger.replace(filling=watch))
            raise

    async def _judge(
        self, trigger: PendingTrigger, watch: FillWatch, dataset: Dataset, *, is_over: bool
    ) -> tuple[Launch | None, bool]:
        pairs = watch.pairs
        counts = [*watch.counts, *await self._profiles(dataset, watch.columns, trigger.noticed_at)]
        verdicts = {each: judge_filling(each.old, each.new, counts) for each in pairs}
        found = list(takeovers(verdicts, counts))
        because = {(pair.old, pair.new): each.because for pair, each in verdicts.items()}
        changes = {
            e: Supersede(column=e.old, new_name=e.new, inferred_because=because[e.old, e.new])
            for e in found
        }
        launched = await self._launch(dataset, [changes[e] for e in found if not e.doubt])
        for pair in (each for each in found if each.doubt):
            log.warning(
                "column_stopped_filling",
                dataset=dataset.urn,
                reason=f"{pair.new} may have taken over from {pair.old}, but {pair.doubt}",
                counts=because[pair.old, pair.new],
                remedy=f"If it has: tidegate drift {dataset.table} {as_flags([changes[pair]])}",
            )
        settled = {name for each in found for name in (each.old, each.new)}
        left = {e: verdicts[e] for e in pairs if settled.isdisjoint((e.old, e.new))}
        if is_over or (watch.looks == 1 and not counts):
            _report(dataset, left, is_over=is_over)
        if is_over or not left:
            return launched, False
        await self._keep(trigger.replace(filling=watch.replace(pairs=tuple(left))))
        return launched, True

    async def _counted(self, watch: FillWatch, dataset: Dataset) -> FillWatch:
        warehouse = self._settings.warehouse
        if warehouse is None or all(each.is_remote for each in watch.pairs):
            return watch
        try:
            counts = await asyncio.to_thread(count_values, warehouse, dataset, watch.columns)
        except TidegateError as error:  # the profiles may still tell
            log.warning("columns_not_counted", dataset=dataset.urn, reason=str(error))
            return watch
        return watch.replace(counts=(*watch.counts, counts)) if counts else watch

    async def _profiles(
        self, dataset: Dataset, columns: Collection[str], noticed_at: datetime
    ) -> list[Counts]:
        """The counts from around the addition and the latest, of the first sibling with any."""
        read = self._client.datahub.timeseries
        for urn in dataset.urns:
            try:
                points = await read(urn, "datasetProfile", since=noticed_at, most=_LATEST_PROFILES)
                points += await read(urn, "datasetProfile", until=noticed_at, most=_PROFILES_BEFORE)
            except Refused as refusal:
                log.warning("columns_not_counted", dataset=urn, reason=str(refusal))
                continue
            if found := [counts for each in points if (counts := counts_in(each, columns))]:
                return found
        return []

    async def _launch(self, dataset: Dataset, changes: Sequence[Supersede]) -> Launch | None:
        if not changes:
            return None
        # A change run moves writers to its new column on purpose, and migrates the readers itself.
        runs = await self._client.open_runs_on(dataset, "change")
        changes = [e for e in changes if all(e.column.casefold() not in r.columns for r in runs)]
        if not changes:
            return None
        request = (await detect_drift(self._client, dataset.urn, changes, None)).request
        return await launch(self._client, request, by_person=False) if request else None

    async def _keep(self, trigger: PendingTrigger) -> None:
        await asyncio.to_thread(keep_triggers, self._store, self._settings, [trigger])


def _report(dataset: Dataset, verdicts: dict[Lookalike, Filling], *, is_over: bool) -> None:
    for pair, (verdict, because) in verdicts.items():
        if pair.is_remote:
            continue
        about = {"dataset": dataset.urn, "old": pair.old, "new": pair.new, "reason": because}
        if verdict == "unknown":
            log.warning("filling_unknown", **about, still_watched=not is_over, remedy=_TO_TELL)
        else:
            log.info("column_still_fills", **about)
