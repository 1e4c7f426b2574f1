"""Looks into the pending triggers that are due, and starts the runs that they call for."""

import asyncio
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, get_args

import structlog

from starter.client.bursts import in_bursts
from starter.client.detection import caused_by
from starter.client.drift_keys import request_for
from starter.client.drift_runs import open_drift_runs, read_shown
from starter.client.launch import Launch, answer_incident, launch
from starter.client.runs import RunClient
from starter.triggers.change_feed import keep_triggers
from starter.triggers.filling import FillWatcher
from starter.triggers.gone import request_if_read
from tidegate.catalog.lineage import Impact
from tidegate.catalog.model import Dataset, SchemaVersion, may_write
from tidegate.catalog.roles import is_queried
from tidegate.catalog.sibling_schemas import lacks_previous
from tidegate.clients.datahub.batching import batched_reads
from tidegate.clients.datahub.decisions import records_of
from tidegate.clients.datahub.schema_history import RETENTION_REMEDY, read_history, why_unknown
from tidegate.core.batches import gather
from tidegate.core.errors import BadInput, SetupError
from tidegate.drift.detection import find_drifts
from tidegate.drift.grouping import held_until
from tidegate.drift.places.datahub import is_gone
from tidegate.drift.rules import DriftRun, schema_digest
from tidegate.drift.timeline import has_lasting_change
from tidegate.incident.rules import critical_datasets, incident_report, needs_approval
from tidegate.kinds import RunRequest
from tidegate.runs.plan import LineageSnapshot
from tidegate.runs.triggers import (
    Backlog,
    FillWatch,
    PendingTrigger,
    TriggerKind,
    capped_until,
    is_flapping,
    scope_of,
    status_mark,
)
from tidegate.store import Store

_SCHEMA = "schemaMetadata"
_TRIGGERS_PER_ROUND = 50
_MOST_SCHEMAS_PER_ROUND = 1000
_SCHEMAS_AT_ONCE = 32
_LONGEST_RETRY = timedelta(seconds=30)

log = structlog.get_logger()


class _Ready(NamedTuple):
    """A trigger that calls for a new drift run, which may start as part of a burst."""

    trigger: PendingTrigger
    dataset: Dataset
    request: RunRequest
    marks: dict[str, int]
    """The versions that count as seen once the run has started."""


class Dispatcher:
    """Turns pending triggers into runs.

    Every step may be repeated, so several may work on one store, and die at any point.
    """

    def __init__(self, client: RunClient, store: Store) -> None:
        self._client = client
        self._store = store
        self._pending = store.pending_triggers
        self._settings = client.settings
        self._watch = client.settings.watch
        self._filling = FillWatcher(client, store)
        self._capped: set[TriggerKind] = set()
        self._started: list[str] = []

    async def round(self) -> Backlog:
        """Handle the triggers that are due, incidents first, and report what is left."""
        self._started.clear()
        times, waiting = [], 0
        for kind in sorted(get_args(TriggerKind), key=lambda kind: kind != "incident"):
            await (self._answer_incidents() if kind == "incident" else self._answer_schemas())
            number, due_at = await asyncio.to_thread(self._pending.waiting, kind)
            room_at = await self._capped_until(kind) if due_at else None
            self._announce_cap(kind, number, room_at)
            waiting += number
            times += [max(due_at, room_at or due_at)] if due_at else []
        times += await self._look_at_watches()
        return Backlog(
            started=tuple(self._started),
            waiting=waiting,
            capped=tuple(sorted(self._capped)),
            next_at=min(times, default=None),
        )

    async def _look_at_watches(self) -> list[datetime]:
        """Look at the watched columns that are due. A sweep waits only for a full round's rest."""
        due = await asyncio.to_thread(self._pending.due, "filling", _now(), _TRIGGERS_PER_ROUND)
        for trigger in due:
            if await self._capped_until("drift"):
                return []
            await self._look_into(trigger)
        return [_now()] if len(due) == _TRIGGERS_PER_ROUND else []

    async def _answer_incidents(self) -> None:
        due = await asyncio.to_thread(self._pending.due, "incident", _now(), _TRIGGERS_PER_ROUND)
        for trigger in due:
            if await self._capped_until("incident"):
                break
            await self._look_into(trigger)

    async def _answer_schemas(self) -> None:
        """Look into all that are due, and start their runs once no other schema is settling."""
        due = await self._schemas_due(now := _now())
        if not due or await self._capped_until("drift"):
            return
        with batched_reads() if due[1:] else nullcontext():
            looked = await gather(map(self._look_into, due), at_once=_SCHEMAS_AT_ONCE)
        if not (ready := [each for each in looked if each]):
            return
        pending = await self._schemas_due(_now() + self._watch.quiet)
        if until := held_until([each.trigger for each in ready], pending, self._watch, now):
            for each in ready:
                await asyncio.to_thread(self._pending.postpone, each.trigger, until)
            return
        for request in await in_bursts(self._client, [(e.dataset, e.request) for e in ready]):
            if await self._capped_until("drift"):
                break
            keys = [each.key for each in request.tables or (request,)]
            await self._start(request, [each for each in ready if each.request.key in keys])

    async def _schemas_due(self, by: datetime) -> list[PendingTrigger]:
        return await asyncio.to_thread(self._pending.due, "drift", by, _MOST_SCHEMAS_PER_ROUND)

    async def _start(self, request: RunRequest, ready: list[_Ready]) -> None:
        try:
            await self._count(
                ready[0].trigger, await launch(self._client, request, by_person=False)
            )
        except Exception as error:
            for each in ready:
                await self._settle(each.trigger, self._after_failure(each.trigger, error))
            return
        versions = {name: version for each in ready for name, version in each.marks.items()}
        await asyncio.to_thread(self._pending.mark, versions, _now())
        for each in ready:
            await self._settle(each.trigger, None)

    async def _look_into(self, trigger: PendingTrigger) -> _Ready | None:
        """Handle one trigger, or return its request. One that fails holds up no other."""
        again_in: _Ready | timedelta | None = None
        try:
            if dataset := await self._watched(
                trigger.dataset, or_removed=bool(trigger.status_version)
            ):
                if trigger.incident:
                    await self._answer_incident(trigger, trigger.incident, dataset)
                elif trigger.filling:
                    again_in = await self._answer_watch(trigger, trigger.filling, dataset)
                elif trigger.status_version:
                    again_in = await self._answer_status(trigger, dataset)
                elif not await is_gone(self._client.datahub, dataset):
                    again_in = await self._answer_schema(trigger, dataset)
        except Exception as error:
            again_in = self._after_failure(trigger, error)
        if isinstance(again_in, _Ready):
            return again_in
        await self._settle(trigger, again_in)
        return None

    def _after_failure(self, trigger: PendingTrigger, error: Exception) -> timedelta:
        log.warning("cue_postponed", dataset=trigger.dataset, reason=str(error) or repr(error))
        return min(self._watch.quiet, _LONGEST_RETRY)

    async def _settle(self, trigger: PendingTrigger, again_in: timedelta | None) -> None:
        if again_in is None:
            await asyncio.to_thread(self._pending.remove, trigger)
        else:
            await asyncio.to_thread(self._pending.postpone, trigger, _now() + again_in)

    async def _watched(self, urn: str, *, or_removed: bool = False) -> Dataset | None:
        try:
            dataset = await self._client.catalog.resolve(urn, or_removed=or_removed)
        except SetupError:
            raise
        except BadInput as error:
            log.info("cue_dropped", dataset=urn, reason=str(error))
            return None
        return dataset if may_write(dataset, scope_of(self._settings)) else None

    async def _answer_incident(
        self, trigger: PendingTrigger, incident: str, dataset: Dataset
    ) -> None:
        info = await self._client.datahub.read(incident, "incidentInfo")
        if info and trigger.dataset in critical_datasets(incident, info.value):
            held = needs_approval(trigger.actor, self._watch.trusted_actors)
            report = incident_report(incident, None, None, needs_approval=held)
            launched = await answer_incident(
                self._client, dataset.urn, report, trigger.actor, by_person=False
            )
            await self._count(trigger, launched)

    async def _answer_watch(
        self, trigger: PendingTrigger, watch: FillWatch, dataset: Dataset
    ) -> timedelta | None:
        launched, goes_on = await self._filling.look(trigger, watch, dataset)
        if launched:
            await self._count(trigger, launched)
        return self._watch.fill_every if goes_on else None

    async def _answer_status(
        self, trigger: PendingTrigger, dataset: Dataset
    ) -> _Ready | timedelta | None:
        """Wake or ask for the run of a table that went or is back, or say when to look again."""
        client = self._client
        runs, gone = await open_drift_runs(client, dataset), await is_gone(client.datahub, dataset)
        if behind := [run for run in runs if gone != bool(run.place and run.place.is_gone)]:
            for run in behind:
                await client.signal(run.workflow_id, "reconsider")
                log.info("run_woken", run_id=run.workflow_id)
            return max(self._watch.quiet, _now() - trigger.noticed_at)
        seen = {status_mark(trigger.dataset): trigger.status_version}
        if not runs and (request := await request_if_read(client, dataset)):
            return _Ready(trigger, dataset, request, seen)
        await asyncio.to_thread(self._pending.mark, seen, _now())
        return None

    async def _answer_schema(
        self, trigger: PendingTrigger, dataset: Dataset
    ) -> _Ready | timedelta | None:
        """Wake the table's run, or ask for one. Otherwise returns how soon to look again."""
        client, quiet = self._client, self._watch.quiet
        holder, _ = await client.catalog.schema_holder(dataset) or (None, None)
        is_holder = holder == trigger.dataset
        is_watched = holder and (is_holder or is_queried(trigger.dataset))
        if not (is_watched and (own := await client.datahub.read(trigger.dataset, _SCHEMA))):
            return None
        if is_flapping(trigger, own.version, self._watch, _now()):
            await self._keep(trigger.replace(last_version=own.version))
            return quiet
        if is_holder:
            await self._filling.begin(trigger, dataset, await self._first_unread(trigger))
        runs = await open_drift_runs(client, dataset)
        if behind := [run for run in runs if not await self._has_caught_up(run)]:
            for run in behind:
                await client.signal(run.workflow_id, "reconsider")
                log.info("run_woken", run_id=run.workflow_id)
            # The trigger is kept, since a run may end before it has read the schema again.
            return max(quiet, _now() - trigger.noticed_at)
        if not runs and (request := await self._drift_run(trigger, dataset, is_holder=is_holder)):
            return _Ready(trigger, dataset, request, {trigger.dataset: own.version})
        await asyncio.to_thread(self._pending.mark, {trigger.dataset: own.version}, _now())
        return None

    async def _has_caught_up(self, run: DriftRun) -> bool:
        history = await read_shown(self._client, run)
        shown = run.progress.shown if run.progress else None
        return shown == schema_digest(history.versions) and run.has_caught_up_with(history.latest)

    async def _drift_run(
        self, trigger: PendingTrigger, dataset: Dataset, *, is_holder: bool
    ) -> RunRequest | None:
        """Ask for a run if the schema calls for one, or say that this cannot be known."""
        history = await read_history(self._client.catalog, dataset)
        versions, before = history.versions, trigger.before if is_holder else None
        recalled = []
        if before and lacks_previous(versions) and before.version < versions[0].version:
            recalled = [before.replace(case_sensitive=versions[0].case_sensitive)]
        elif history.forgetful:
            reason = why_unknown(history.forgetful)
            log.warning("schema_history_lost", reason=reason, remedy=RETENTION_REMEDY)
        # Of another sibling's versions, only what the holder does not show yet is news.
        first = await self._first_unread(trigger) if is_holder else history.latest + 1
        request = await self._request(dataset, (*recalled, *versions), first)
        if not (request and recalled):
            return request
        kept = LineageSnapshot(
            impact=Impact(dataset=dataset.urn), schemas={}, versions=tuple(recalled)
        )
        return request.replace(survey=await asyncio.to_thread(self._store.blobs.put, kept))

    async def _first_unread(self, trigger: PendingTrigger) -> int:
        marks = await asyncio.to_thread(
            self._pending.marks, [trigger.dataset], _now() - self._watch.lookback
        )
        return min([trigger.first_version, *(mark + 1 for mark in marks.values())])

    async def _request(
        self, dataset: Dataset, versions: tuple[SchemaVersion, ...], first: int
    ) -> RunRequest | None:
        """Ask for one run, which composes the versions that no run has read, if they break."""
        client = self._client
        records = await records_of(client.datahub, dataset)
        read = (each.last_schema_version for each in records if each.kind == "drift")
        # A record ahead of the schema is from before a hard delete, which restarts the count.
        first = max([first, *(each + 1 for each in read if each <= versions[-1].version)])
        wanted = None
        for drift in reversed([each for each in find_drifts(versions) if each.version >= first]):
            request = await request_for(client, dataset, versions, drift)
            attempt = await client.latest_attempt(request.key) or 1
            state = await client.state_of(request.key.run_id(attempt))
            if state and state.is_done:  # ahead of the ingestion, so code follows this version
                first = drift.version + 1
                break
            if wanted is None and not await caused_by(client, dataset, drift):
                wanted = request
        return wanted if has_lasting_change(versions, first) else None

    async def _keep(self, trigger: PendingTrigger) -> None:
        await asyncio.to_thread(keep_triggers, self._store, self._settings, [trigger])

    async def _count(self, trigger: PendingTrigger, launched: Launch) -> None:
        if launched.is_new:
            kind: TriggerKind = "incident" if trigger.incident else "drift"
            await asyncio.to_thread(self._pending.count_start, kind, launched.run_id, _now())
            log.info("run_started", run_id=launched.run_id, dataset=trigger.dataset)
            self._started.append(launched.run_id)

    async def _capped_until(self, kind: TriggerKind) -> datetime | None:
        starts = await asyncio.to_thread(
            self._pending.starts, kind, _now() - self._watch.max_runs_per
        )
        return capped_until(starts, self._watch)

    def _announce_cap(self, kind: TriggerKind, waiting: int, until: datetime | None) -> None:
        if until is None:
            self._capped.discard(kind)
        elif kind not in self._capped:
            self._capped.add(kind)
            log.warning(
                "storm_capped",
                kind=kind,
                waiting=waiting,
                until=until.isoformat(timespec="seconds"),
                remedy="They are kept, and start later. Raise watch.max_runs to go faster.",
            )


def _now() -> datetime:
    return datetime.now(UTC)
