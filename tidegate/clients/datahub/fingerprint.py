"""Reads the facts about a table as they are now."""

from collections.abc import Sequence
from datetime import UTC, datetime

from tidegate.catalog.fingerprints.model import CatalogFingerprint
from tidegate.catalog.fingerprints.taking import fingerprint_of
from tidegate.catalog.labels import LABEL_ASPECTS, labels_in
from tidegate.catalog.model import Dataset
from tidegate.catalog.siblings import as_dataset
from tidegate.catalog.snapshot import CatalogSnapshot, Label
from tidegate.clients.datahub.client import DataHubClient
from tidegate.clients.datahub.labels import named_labels, read_names
from tidegate.clients.datahub.names import read_tables
from tidegate.clients.datahub.reader import DataHubReader
from tidegate.clients.datahub.snapshot import read_assertions
from tidegate.config.settings import DataHubSettings


async def read_fingerprint(
    client: DataHubClient,
    settings: DataHubSettings,
    urn: str,
    columns: Sequence[str] = (),
    *,
    bounded: bool = True,
) -> CatalogFingerprint:
    """Read the table's catalog fingerprint as it is now.

    It covers the labels on `columns` or, given none, on all. A column that the schema lacks is no
    error.
    """
    reader = DataHubReader(client, settings)
    tables = await read_tables(client, [urn])
    table = next((each for each in tables if any(asset.live for asset in each)), None)
    if table is None:
        return CatalogFingerprint(dataset=urn, columns=tuple(columns), by_name={}, deleted=True)
    dataset = as_dataset(table)
    schema = await reader.latest_schema(dataset)
    snapshot = CatalogSnapshot(
        taken_at=datetime.now(UTC),
        dataset=dataset,
        schema_version=schema.version,
        columns=schema.columns,
        impact=(await reader.downstream(dataset)).replace(columns=tuple(columns)),
        schemas={},
        labels=await named_labels(client, dataset, columns or [c.name for c in schema.columns]),
        assertions=await read_assertions(client, dataset),
    )
    on_table = await _table_labels(client, dataset)
    return fingerprint_of(snapshot, settings.pending_tag, table_labels=on_table, bounded=bounded)


async def _table_labels(client: DataHubClient, dataset: Dataset) -> list[Label]:
    found = await client.read_many(dict.fromkeys(dataset.urns, LABEL_ASPECTS))
    holders = {
        label: holder
        for holder, aspects in found.items()
        for label in labels_in({name: aspect.value for name, aspect in aspects.items()})
    }
    names = await read_names(client, holders)
    return [Label(urn=urn, name=names[urn], column="", holder=holders[urn]) for urn in holders]
