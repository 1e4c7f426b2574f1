"""Finds the key of a drift's run, also where a sibling of the table showed the drift first."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from itertools import compress
from typing import NamedTuple

from starter.client.runs import RunClient
from tidegate.catalog.model import Dataset, Drift, SchemaVersion
from tidegate.clients.datahub.decisions import records_of
from tidegate.drift.detection import counterpart, earlier_guesses
from tidegate.drift.origin import covering
from tidegate.kinds import RunRequest
from tidegate.runs.keys import RunKey, drift_key


class Sighting(NamedTuple):
    """A drift in the schema versions of one sibling, under whose URN `dataset` is."""

    dataset: Dataset
    versions: Sequence[SchemaVersion]
    drift: Drift


async def request_for(
    client: RunClient, dataset: Dataset, versions: Sequence[SchemaVersion], drift: Drift
) -> RunRequest:
    """Build the request for a drift, under the key of its run if it has had one."""
    own = Sighting(dataset, versions, drift)
    if key := await _known_key(client, own):
        return _request(own, key)
    async for theirs in other_sightings(client, dataset, drift):
        # A run that the sibling's ingestion started has the sibling's spelling of a new type.
        respelt = own._replace(drift=drift.replace(changes=theirs.drift.changes))
        if key := await _known_key(client, respelt):
            return _request(own, key)
        if key := await _known_key(client, theirs):
            return _request(theirs, key)
        if covering(await records_of(client.datahub, theirs.dataset), theirs.drift.version):
            return _request(theirs, _key(client, theirs))
    return _request(own, _key(client, own))


async def other_sightings(
    client: RunClient, dataset: Dataset, drift: Drift
) -> AsyncIterator[Sighting]:
    """Yield the drift as each other sibling that may key a run shows it, or will show it."""
    for other in dataset.under_other_keys():
        versions = await client.catalog.schema_versions(other)
        if same := counterpart(versions, drift):
            yield Sighting(other, versions, same)


def _request(seen: Sighting, key: RunKey) -> RunRequest:
    request = RunRequest.about(seen.dataset, key)
    return request.replace(changes=seen.drift.changes, ambiguities=seen.drift.ambiguities)


def _key(client: RunClient, seen: Sighting) -> RunKey:
    return drift_key(seen.dataset, seen.drift, shadow=client.settings.shadow)


async def _known_key(client: RunClient, seen: Sighting) -> RunKey | None:
    key, guesses = _key(client, seen), earlier_guesses(seen.versions, seen.drift)
    keys = [key, *(key.replace(version=guess) for guess in guesses)]
    known = await asyncio.gather(*map(client.has_run, keys))
    return next(compress(keys, known), None)
