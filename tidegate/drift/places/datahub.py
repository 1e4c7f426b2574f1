"""Reads from DataHub whether a table has gone, and follows it to where it is now."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from tidegate.catalog.assets import Asset, as_dataset, columns_of
from tidegate.catalog.model import Dataset, SchemaVersion
from tidegate.catalog.roles import is_queried
from tidegate.clients.datahub import DataHubClient, DataHubReader
from tidegate.clients.datahub.reader import read_tables
from tidegate.clients.datahub.writing.moved import find_moved
from tidegate.core.changes import Move
from tidegate.core.place import Place
from tidegate.core.urns import parse_dataset
from tidegate.drift.places.successors import Successors, TableLife, successors_of
from tidegate.drift.rules import PlaceView

_SCHEMA = "schemaMetadata"
_NO_RUN = "no-run-id-provided"


async def is_gone(client: DataHubClient, dataset: Dataset) -> bool:
    """Whether it is soft-deleted under every name that SQL has for it. A dbt node outlasts it."""
    queried = [urn for urn in dataset.urns if is_queried(urn)] or dataset.urns
    found = await client.read_values(queried, "status", "datasetKey")
    known = [each for each in found.values() if any(each.values())]
    return bool(known) and all(each["status"].get("removed") for each in known)


async def resolve_followed(catalog: DataHubReader, run: PlaceView) -> Dataset:
    """Read a drift run's dataset again, also once it is deleted."""
    if (
        run.place
        and run.place.is_gone
        and not await catalog.client.read(run.dataset.urn, "datasetKey")
    ):
        return run.dataset
    return await catalog.resolve(run.dataset.urn, as_key=True, or_removed=True)


async def read_place(
    client: DataHubClient, dataset: Dataset, earlier: Place | None, stated: Move | None = None
) -> Place | None:
    """Say where the table is today, or None if it has never left. `stated` outranks `earlier`."""
    gone = await is_gone(client, dataset)
    if earlier and earlier.is_gone and not gone:  # DataHub purges soft-deleted datasets in time
        gone = await client.read(dataset.urn, "datasetKey") is None
    if not (gone or earlier or stated):
        return None
    place = (earlier or Place()).replace(is_gone=gone)
    if stated:
        name = str(stated.destination(dataset.table))
        place = _at(place, name, dataset).replace(is_stated=True, inferred_because=None)
    elif not (gone or place.is_stated):
        place = _at(place, None, dataset)
    place = await _followed(client, dataset, place)
    names = sorted({*place.former, *place.mistaken})
    taken = [name for name in names if await find_moved(client, dataset, name)]
    return place.replace(former=tuple(e for e in names if e not in taken), mistaken=tuple(taken))


async def with_new_table(
    catalog: DataHubReader, dataset: Dataset, versions: Sequence[SchemaVersion], place: Place | None
) -> tuple[SchemaVersion, ...]:
    """Continue the table's schema versions with today's at its new place."""
    if not (place and place.new_urn and versions):
        return tuple(versions)
    new = await catalog.latest_schema(dataset.replace(urn=place.new_urn, siblings=()))
    if not new.columns or new.columns == versions[-1].columns:
        return tuple(versions)
    return (*versions, new.replace(version=versions[-1].version + 1))


async def _followed(client: DataHubClient, dataset: Dataset, place: Place) -> Place:
    """Find the new table. If that has gone too, or none is known, look for a successor."""
    new = await find_moved(client, dataset, place.move.new_table) if place.move else None
    if new and await is_gone(client, new):
        new = None
    if not (new or place.unshown):
        last = place.new_urn or dataset.urn
        found = await _successors(client, last) if place.is_gone else Successors()
        guess = found.names[0] if found.because else None
        place = _at(place, guess, dataset).replace(
            is_stated=False,
            inferred_because=found.because,
            candidates=() if guess else found.names,
        )
        new = await find_moved(client, dataset, guess) if guess else None
    if new is None:
        return place
    schema = await client.read(new.urn, _SCHEMA)
    return place.replace(new_urn=new.urn, new_version=schema.version if schema else 0)


def _at(place: Place, name: str | None, dataset: Dataset) -> Place:
    """The place under another name. The one that it had becomes a former one."""
    before, folded = place.move.new_table if place.move else "", (name or "").casefold()
    if before.casefold() == folded:
        return place
    names = {*place.former, *place.mistaken, before} - {""}
    return Place(
        is_gone=place.is_gone,
        move=Move(new_table=name) if name and folded != dataset.table.casefold() else None,
        former=tuple(sorted(each for each in names if each.casefold() != folded)),
    )


async def _successors(client: DataHubClient, urn: str) -> Successors:
    schema = await client.read(urn, _SCHEMA)
    paths = [each["fieldPath"] for each in schema.value.get("fields", ())] if schema else []
    if not paths or not (own := parse_dataset(urn)):
        return Successors()
    hits = client.having("dataset", "fieldPaths", max(paths, key=len), include_removed=True)
    near = [
        hit
        async for hit in hits
        if (other := parse_dataset(hit)) and (other.platform, other.env) == (own.platform, own.env)
    ]
    lives = await _lives(client, sorted({urn, *near}))
    gone = lives.pop(urn)
    # Its name with a platform instance, if any: a table does not move from one to another.
    instance = own.name.removesuffix(gone.name)
    others = [e for e in lives.values() if f",{instance}{e.name}," in e.urn]
    siblings = {asset.urn for table in await read_tables(client, [urn]) for asset in table}
    return successors_of(gone, [each for each in others if each.urn not in siblings])


async def _lives(client: DataHubClient, urns: Sequence[str]) -> dict[str, TableLife]:
    wanted = (_SCHEMA, "status", "deprecation", "dataPlatformInstance")
    found = await client.read_many(dict.fromkeys(urns, wanted))
    stamps = await client.system_metadata(urns, "datasetKey", _SCHEMA, "status")
    lives = {}
    for urn in urns:
        aspects, stamp = found.get(urn, {}), stamps[urn]
        values = {name: aspects[name].value if name in aspects else {} for name in wanted}
        asset, seen = Asset.from_aspects(urn, aspects), stamp[_SCHEMA]
        lives[urn] = TableLife(
            urn,
            as_dataset([asset]).table,
            columns_of(values[_SCHEMA]),
            created=_moment((stamp["datasetKey"].get("aspectCreated") or {}).get("time")),
            first_run=stamp["datasetKey"].get("runId"),
            last_seen=_moment(seen.get("lastObserved")),
            last_run=None if seen.get("runId") == _NO_RUN else seen.get("runId"),
            removed=_moment(stamp["status"].get("lastObserved")) if asset.removed else None,
            replaced_by=values["deprecation"].get("replacement"),
        )
    return lives


def _moment(millis: Any) -> datetime | None:
    return datetime.fromtimestamp(millis / 1000, UTC) if millis else None
