"""Finds what has drifted in a dataset, and which run that belongs to."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from starter.client.runs import RunClient
from tidegate.catalog.model import Dataset, Drift, SchemaVersion
from tidegate.core.changes import Change
from tidegate.drift.detection import earlier_guesses, find_drifts, locate
from tidegate.kinds import RunRequest
from tidegate.runs.keys import RunKey, drift_key
from tidegate.runs.state import State

_EARLIER_DRIFTS_CHECKED = 5


@dataclass(frozen=True)
class Detection:
    dataset: Dataset
    request: RunRequest | None
    """None if nothing has broken."""
    unhandled: tuple[Drift, ...] = ()
    """Earlier breaking versions that never had a run."""
    caused_by: str | None = None
    """The change run that brought this drift about, and has dealt with it."""


async def detect_drift(
    directory: RunClient, dataset_name: str, stated: Sequence[Change], requested_by: str | None
) -> Detection:
    """The stated changes, or else those of the latest schema version that broke something."""
    dataset = await directory.catalog.resolve(dataset_name)
    versions = await directory.catalog.schema_versions(dataset)
    drifts = (locate(versions, stated),) if stated else find_drifts(versions)
    if not drifts:
        return Detection(dataset, None)
    if cause := await caused_by(directory, dataset, drifts[-1]):
        return Detection(dataset, None, caused_by=cause)
    *earlier, latest = drifts
    request = await request_for(directory, dataset, versions, latest)
    unhandled = [
        drift
        for drift in earlier[-_EARLIER_DRIFTS_CHECKED:]
        if not drift.ambiguities
        and not await _known_key(directory, dataset, versions, drift)
        and not await caused_by(directory, dataset, drift)
    ]
    return Detection(dataset, request.replace(requested_by=requested_by), tuple(unhandled))


async def request_for(
    directory: RunClient, dataset: Dataset, versions: Sequence[SchemaVersion], drift: Drift
) -> RunRequest:
    """Under the key of the drift's run, if it has had one."""
    known = await _known_key(directory, dataset, versions, drift)
    return RunRequest(
        key=known or _key(directory, dataset, drift),
        dataset_urn=dataset.urn,
        table=dataset.table,
        changes=drift.changes,
        ambiguities=drift.ambiguities,
    )


def _key(directory: RunClient, dataset: Dataset, drift: Drift) -> RunKey:
    return drift_key(dataset, drift, shadow=directory.settings.shadow)


async def _known_key(
    directory: RunClient, dataset: Dataset, versions: Sequence[SchemaVersion], drift: Drift
) -> RunKey | None:
    async def has_run(key: RunKey) -> bool:
        # Temporal's list lags behind a start; asking by id does not.
        return bool(await directory.state_of(key.run_id()) or await directory.latest_attempt(key))

    key = _key(directory, dataset, drift)
    keys = [key, *(key.replace(version=guess) for guess in earlier_guesses(versions, drift))]
    known = await asyncio.gather(*map(has_run, keys))
    return next(compress(keys, known), None)


async def caused_by(directory: RunClient, dataset: Dataset, drift: Drift) -> str | None:
    """A column that goes before its run's contract phase is real breakage."""
    gone = {each.column.casefold() for each in (*drift.changes, *drift.ambiguities)}
    for run in await directory.open_runs_on(dataset.urn, dataset.table, "change"):
        contracting = run.released_plan and run.old_columns_may_go
        if contracting and run.key.version < drift.version and gone <= run.columns:
            return run.id
    for record in await directory.records_of(dataset):
        meanwhile = record.first_schema_version < drift.version <= record.last_schema_version
        completed = record.kind == "change" and record.state == State.COMPLETED
        if completed and meanwhile and gone <= set(record.columns.splitlines()):
            return record.run_id
    return None
