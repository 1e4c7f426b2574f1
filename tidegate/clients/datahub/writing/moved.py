"""Follows a table to its new name in DataHub, for a change run or a drift run."""

from dataclasses import replace

from tidegate.catalog.assets import as_dataset, columns_of
from tidegate.catalog.labels import SchemaFields
from tidegate.catalog.model import Dataset, may_write
from tidegate.clients.datahub import DataHubClient
from tidegate.clients.datahub.reader import read_tables
from tidegate.clients.datahub.snapshot import read_fields, read_labels
from tidegate.clients.datahub.writing import edits
from tidegate.clients.datahub.writing.once import AspectEdit, Json
from tidegate.clients.datahub.writing.writer import CatalogWriter
from tidegate.core.prose import Code, paragraph
from tidegate.core.urns import short_name, tag_urn

_LISTS = {"ownership": "owners", "globalTags": "tags", "glossaryTerms": "terms"}
_DESCRIPTIONS = ("editableDatasetProperties", "datasetProperties")
_FIELDS = "editableSchemaMetadata"


async def find_moved(client: DataHubClient, dataset: Dataset, new_table: str) -> Dataset | None:
    """Find the live table of that name on the dataset's platform, instance and environment."""
    name = short_name(dataset.urn)
    instance = name.removesuffix(dataset.table) if name.endswith(dataset.table) else ""
    spellings = dict.fromkeys((new_table, new_table.lower(), new_table.upper()))
    urns = [dataset.urn.replace(f",{name},", f",{instance}{each},") for each in spellings]
    for table in await read_tables(client, [urn for urn in urns if urn != dataset.urn]):
        if any(each.live and each.urn in urns for each in table):
            return as_dataset([each for each in table if each.urn != dataset.urn])
    return None


async def record_move(writer: CatalogWriter, new_table: str) -> None:
    """Carry what is known of the run's table to the new one, and point the old one at that."""
    old = writer.run.dataset
    if (new := await find_moved(writer.client, old, new_table)) is None:
        return
    if may_write(new, writer.settings.write_allowlist):
        await carry_to_moved(writer, new)
        is_back = edits.undo_deprecation(lambda held: held.get("replacement") == old.urn)
        for urn in new.urns:
            await writer.ensure("moved back", urn, "deprecation", is_back)
    await deprecate_moved(writer, new)


async def carry_to_moved(writer: CatalogWriter, new: Dataset) -> None:
    """Give the new table the owners, tags, terms and descriptions of the run's, where it has none.

    The caller sees to it that the new table is on the write allow-list.
    """
    target = replace(writer, run=writer.run.replace(dataset=new))
    await _carry_table(writer, target)
    await _carry_columns(writer, target)


async def deprecate_moved(writer: CatalogWriter, new: Dataset) -> None:
    """Mark the run's table deprecated, with a pointer to the one that takes its place."""
    note = paragraph("Moved to ", Code(new.table), ". See the run ", Code(writer.run.id), ".")
    notice = edits.deprecation(note, writer.actor, writer.run.updated_at)
    edit = edits.deprecate(notice | {"replacement": new.urn}, is_ours=lambda _: False)
    for urn in await writer.assets():
        if urn not in new.urns:  # a dbt node can outlast the move of its table
            await writer.ensure("moved", urn, "deprecation", edit)


async def _carry_table(source: CatalogWriter, target: CatalogWriter) -> None:
    old, new = source.run.dataset, target.run.dataset
    found = await source.client.read_values([*old.urns, *new.urns], *_LISTS, *_DESCRIPTIONS)
    pending = tag_urn(source.settings.pending_tag)

    def entries(table: Dataset, aspect: str) -> list[Json]:
        held = (each for urn in table.urns for each in found[urn][aspect].get(_LISTS[aspect], ()))
        distinct = {each.get("owner") or each.get("tag") or each["urn"]: each for each in held}
        return [each for name, each in distinct.items() if name != pending]

    def description(table: Dataset) -> str:
        texts = (
            found[u][aspect].get("description") for aspect in _DESCRIPTIONS for u in table.urns
        )
        return next(filter(None, texts), "")

    for aspect, field in _LISTS.items():
        if (wanted := entries(old, aspect)) and not entries(new, aspect):
            stamp = {"auditStamp": source.stamp} if aspect == "glossaryTerms" else {}
            await target.ensure(f"carry {field}", new.urn, aspect, _fill(field, wanted, stamp))
    if (text := description(old)) and not description(new):
        await target.ensure("describe", new.urn, _DESCRIPTIONS[0], _fill("description", text, {}))


async def _carry_columns(source: CatalogWriter, target: CatalogWriter) -> None:
    client, new = source.client, target.run.dataset
    schema = await client.read(new.urn, "schemaMetadata")
    names = [each.name for each in columns_of(schema.value if schema else {})]
    before, after = await read_fields(client, source.run.dataset), await read_fields(client, new)
    labelled = {each.column for each in await read_labels(client, after, names)}
    labels: dict[str, list[str]] = {}
    for each in await read_labels(client, before, names):
        if each.column not in labelled and (path := after[0].path_of(each.column)):
            labels.setdefault(path, []).append(each.urn)
    steps = [edits.add_field_labels(labels, source.stamp)]
    for name in names:
        text, path = _described(before, name), after[0].path_of(name)
        if text and path and not _described(after, name):
            steps.append(edits.describe_field(path, text))

    def edit(current: Json | None) -> Json | None:
        value = current
        for step in steps:
            value = step(value) or value
        return None if value is current else value

    await target.ensure("carry columns", new.urn, _FIELDS, edit)


def _described(siblings: list[SchemaFields], column: str) -> str:
    texts = (each.description(column, edited=by) for by in (True, False) for each in siblings)
    return next(filter(None, texts), "")


def _fill(field: str, value: object, rest: Json) -> AspectEdit:
    """Set a field of an aspect, unless it holds something."""
    return lambda held: None if held and held.get(field) else {**rest, **(held or {}), field: value}
