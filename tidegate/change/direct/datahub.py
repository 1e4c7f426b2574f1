"""Keeps what DataHub says of a table's columns across a direct change."""

from dataclasses import replace

from tidegate.catalog.assets import as_dataset
from tidegate.catalog.model import may_write
from tidegate.change.datahub import ColumnWriter
from tidegate.change.direct.model import AlteredTable, ColumnNotes
from tidegate.change.direct.rules import is_shown
from tidegate.clients.datahub import DataHubClient, DataHubReader
from tidegate.clients.datahub.reader import read_tables
from tidegate.clients.datahub.snapshot import read_fields, read_labels
from tidegate.clients.datahub.writing.moved import carry_to_moved, deprecate_moved, find_moved
from tidegate.clients.datahub.writing.writer import CatalogWriter
from tidegate.runs.altered import TableProgress


async def with_notes(client: DataHubClient, table: AlteredTable) -> AlteredTable:
    """Note what ingestion says of each column that goes, if DataHub has the column."""
    siblings = await read_fields(client, table.dataset)
    known = [old for old in table.moves if any(each.path_of(old) for each in siblings)]
    found = await read_labels(client, siblings, known)
    # What people added stays on the old dataset, and is read afresh unless the table moves too.
    ingested = [each for each in found if table.moved_to or not each.edited]
    notes = {
        old: ColumnNotes(
            labels=tuple(sorted({each.urn for each in ingested if each.column == old})),
            description=next(
                filter(None, (e.description(old, edited=False) for e in siblings)), ""
            ),
        )
        for old in known
    }
    return table.replace(notes=notes)


async def follow_table(
    writer: CatalogWriter, table: AlteredTable, progress: TableProgress
) -> TableProgress:
    """Once DataHub shows a table changed, carry its metadata over and note that."""
    client, settings = writer.client, writer.settings
    if table.moved_to:
        dataset = await find_moved(client, table.dataset, table.moved_to)
    else:
        found = await read_tables(client, [table.dataset.urn])
        live = (as_dataset(e, keyed_by=table.dataset.urn) for e in found if any(a.live for a in e))
        dataset = next(live, None)
        if dataset is None and table.dataset.urn not in writer.run.dataset.urns:
            return progress.replace(shown_in=0)  # deleted since, so it will never show it
    if dataset is None:
        return progress
    schema = await DataHubReader(client, settings).latest_schema(dataset)
    if not is_shown(table, schema):
        return progress
    if is_allowed := may_write(dataset, settings.write_allowlist):
        if table.moved_to:
            await carry_to_moved(writer, dataset)
        await _carry_columns(replace(writer, run=writer.run.replace(dataset=dataset)), table)
    if table.moved_to:
        await deprecate_moved(writer, dataset)
        progress = progress.replace(new_urn=dataset.urn)
    return progress.replace(shown_in=schema.version, unlabelled=not is_allowed)


async def _carry_columns(writer: CatalogWriter, table: AlteredTable) -> None:
    columns = ColumnWriter(writer)
    for old, new in table.moves.items():
        if new:
            notes = table.notes.get(old, ColumnNotes())
            await columns.carry_labels(old, new, notes.labels)
            await columns.carry_description(old, new, notes.description)
