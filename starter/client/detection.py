"""Works out what has drifted in a dataset, and which run that belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass

from starter.client.drift_keys import other_sightings, request_for
from starter.client.drift_runs import open_drift_runs
from starter.client.moved_tables import removed_by, request_if_away
from starter.client.runs import RunClient
from tidegate.catalog.model import Dataset, Drift
from tidegate.catalog.sibling_schemas import lacks_previous
from tidegate.clients.datahub.decisions import records_of
from tidegate.clients.datahub.schema_history import (
    RETENTION_REMEDY,
    SchemaHistory,
    read_history,
    why_unknown,
)
from tidegate.core.changes import Change, Move, as_flags
from tidegate.core.errors import BadInput
from tidegate.drift.detection import find_drifts, locate, undone_changes
from tidegate.drift.origin import covering
from tidegate.drift.places.datahub import with_new_table
from tidegate.drift.statements import with_stated_past
from tidegate.kinds import RunRequest
from tidegate.runs.altered import accounts_for
from tidegate.runs.state import State

_UNDONE = (
    "DataHub shows that {flags} was made and undone, so it is left out. "
    "If it is being made again, ingest the table first."
)
_ON_TRUST = "DataHub has kept no earlier version of the schema, so the flags are taken on trust."
_MISTAKEN = "An earlier run took {names} for this table. Correct any edits that were merged for it."


@dataclass(frozen=True)
class Detection:
    """What has drifted in a dataset, and which run that belongs to."""

    dataset: Dataset
    request: RunRequest | None
    """None if nothing has broken."""
    caused_by: str | None = None
    """The change run that brought this drift about, or the run that saw what DataHub forgot."""
    caveat: str | None = None
    """What the asker must know besides."""


async def detect_drift(
    client: RunClient,
    dataset_name: str,
    stated: Sequence[Change],
    requested_by: str | None,
    move: Move | None = None,
) -> Detection:
    """Find the stated changes, or else those of the latest schema version that broke something."""
    dataset = await client.catalog.resolve(dataset_name, or_removed=True)
    open_runs = [] if client.settings.shadow else await open_drift_runs(client, dataset)
    if open_runs and open_runs[0].dataset.urn != dataset.urn:  # it counts in its sibling's versions
        dataset = await client.catalog.resolve(
            open_runs[0].dataset.urn, as_key=True, or_removed=True
        )
    if away := await request_if_away(client, dataset, move):
        away = away.replace(requested_by=requested_by)
        return await _detect_move(client, dataset, away, stated, is_open=bool(open_runs))
    history = await read_history(client.catalog, dataset)
    versions = with_stated_past(history.versions, stated)
    caveat = _ON_TRUST if versions != history.versions else None
    if stated and locate(versions, stated).version > (versions[-1].version if versions else 0):
        undone = undone_changes(versions, stated)
        stated = [each for each in stated if each not in undone]
        caveat = _UNDONE.format(flags=as_flags(undone)) if undone else caveat
    drifts = (locate(versions, stated),) if stated else find_drifts(versions)
    if not drifts and history.forgetful:
        done = covering(await records_of(client.datahub, dataset), history.latest)
        known = [*(run.id for run in open_runs), *(record.run_id for record in done)]
        if not known or history.forgetful != dataset.urn:
            raise BadInput(why_unknown(history.forgetful), RETENTION_REMEDY)
        return Detection(dataset, None, caused_by=known[0])
    if not drifts:
        return Detection(dataset, None)
    if cause := await caused_by(client, dataset, drifts[-1]):
        return Detection(dataset, None, caused_by=cause)
    request = await request_for(client, dataset, versions, drifts[-1])
    is_own = request.dataset_urn == dataset.urn
    stated_in = (drifts[-1].version if is_own else request.key.version) if stated else None
    request = request.replace(requested_by=requested_by, stated_in=stated_in)
    return Detection(dataset, request, caveat=caveat or _forgetful_sibling(history))


async def _detect_move(
    client: RunClient,
    dataset: Dataset,
    request: RunRequest,
    stated: Sequence[Change],
    *,
    is_open: bool,
) -> Detection:
    """Complete the request for a table that has moved or gone."""
    place = request.place
    assert place, "`request_if_away` gives one"
    if place.is_stated and not place.move and (place.is_gone or not is_open):
        raise BadInput(f"--move gives {dataset.table} the name that it had.", "Give its new name.")
    if not (place.is_stated or is_open) and (cause := await removed_by(client, dataset)):
        return Detection(dataset, None, caused_by=cause)
    shown, _ = await read_history(client.catalog, dataset)
    versions = with_stated_past(await with_new_table(client.catalog, dataset, shown, place), stated)
    changes = locate(versions, stated).changes
    stated_in = request.key.version if stated or place.is_stated else None
    caveat = _MISTAKEN.format(names=", ".join(place.mistaken)) if place.mistaken else None
    return Detection(dataset, request.replace(changes=changes, stated_in=stated_in), caveat=caveat)


async def caused_by(client: RunClient, dataset: Dataset, drift: Drift) -> str | None:
    """Find the change run that brought a drift about.

    A column that goes before its run's contract phase is real breakage.
    """
    gone = {each.column.casefold() for each in (*drift.changes, *drift.ambiguities)}
    others = [(e.dataset, e.drift.version) async for e in other_sightings(client, dataset, drift)]
    sightings = [(dataset, drift.version), *others]
    version_by_urn = {keyed.urn: version for keyed, version in sightings}
    for run in await client.open_runs_on(dataset, "change"):
        contracting = run.released_plan and run.old_columns_may_go and not run.is_direct
        is_later = run.key.version < version_by_urn.get(run.dataset.urn, drift.version)
        if contracting and is_later and gone <= run.columns:
            return run.id
    for run in await client.open_runs("change"):
        if any(accounts_for(run.repaired_tables, *each, gone) for each in version_by_urn.items()):
            return run.id
    for keyed, version in sightings:
        for record in await records_of(client.datahub, keyed):
            if accounts_for(record.tables, keyed.urn, version, gone):
                return record.run_id
            meanwhile = record.first_schema_version < version <= record.last_schema_version
            completed = record.kind == "change" and record.state == State.COMPLETED
            if (
                completed
                and meanwhile
                and not record.is_direct
                and gone <= set(record.columns.splitlines())
            ):
                return record.run_id
    return None


def _forgetful_sibling(history: SchemaHistory) -> str | None:
    urn = history.forgetful
    return why_unknown(urn) if urn and not lacks_previous(history.versions) else None
