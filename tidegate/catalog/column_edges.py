"""Finds the assets that only a column edge ties to a dataset.

DataHub files such an edge under the field's URN and matches URNs exactly, so each spelling that
lineage may have used for each column is looked up.
"""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tidegate.catalog.assets import Asset
from tidegate.catalog.labels import field_urn
from tidegate.catalog.lineage import Direction, LineageReader
from tidegate.core.batches import chunks, gather
from tidegate.core.urns import column_name, entity_type, parse_field

_SCHEMA = "schemaMetadata"
_FIELDS_PER_LOOKUP = 4000
_EARLIER_SCHEMAS = 5


class ColumnEdges(NamedTuple):
    """The assets whose columns an entity says that it reads, and that it writes."""

    inputs: frozenset[str]
    outputs: frozenset[str]


def column_edges(asset: Asset, values: Mapping[str, Any]) -> ColumnEdges:
    """Return the column edges in an asset's own aspects that no table edge repeats."""
    job = values.get("dataJobInputOutput", {})
    of_job = job.get("fineGrainedLineages") or ()
    of_table = values.get("upstreamLineage", {}).get("fineGrainedLineages") or ()
    read = [
        *(urn for entry in (*of_table, *of_job) for urn in entry.get("upstreams") or ()),
        *(each.get("schemaFieldUrn") for each in values.get("inputFields", {}).get("fields", ())),
        *(job.get("inputDatasetFields") or ()),
    ]
    written = [
        *(urn for entry in of_job for urn in entry.get("downstreams") or ()),
        *(job.get("outputDatasetFields") or ()),
    ]
    return ColumnEdges(
        _parents(read, but=(asset.urn, *asset.inputs)),
        _parents(written, but=(asset.urn, *asset.outputs)),
    )


async def former_paths(reader: LineageReader, datasets: Sequence[str]) -> list[str]:
    """Read the field paths of the schemas before the latest, which lineage may still name."""
    latest = await reader.read_many(dict.fromkeys(datasets, (_SCHEMA,)))
    earlier = await gather(
        reader.read(urn, _SCHEMA, version)
        for urn, aspects in latest.items()
        if (schema := aspects.get(_SCHEMA))
        for version in range(max(schema.version - _EARLIER_SCHEMAS, 1), schema.version)
    )
    return [path for schema in earlier if schema for path in _paths(schema.value)]


async def column_neighbours(
    reader: LineageReader,
    datasets: Sequence[Asset],
    direction: Direction,
    subject: Mapping[str, Sequence[str]],
) -> set[str]:
    """Return the entities that the indexes tie to these datasets' columns. Some may be stale.

    `subject` has the datasets of the table that was asked about, each with further paths to try.
    """
    tables = {each.urn: (each.urn, *each.siblings) for each in datasets}
    described = (urn for table in tables.values() for urn in table)
    found = await reader.read_many(dict.fromkeys(described, (_SCHEMA,)))
    paths = {urn: _paths(each[_SCHEMA].value) for urn, each in found.items() if _SCHEMA in each}
    by_dataset = {}
    for urn, table in tables.items():
        own = [*(path for each in table for path in paths.get(each, ())), *subject.get(urn, ())]
        by_dataset[urn] = [field_urn(urn, path) for path in sorted(_spellings(own))]
    fields = [each for some in by_dataset.values() for each in some]
    batches = list(chunks(fields, _FIELDS_PER_LOOKUP))
    if direction is Direction.UPSTREAM:
        lookups = [_writers(reader, some) for some in batches]
    else:
        lookups = [_showing(reader, some) for some in batches]
        # A mapping may also name a table as a whole.
        for some in chunks([*tables, *fields], _FIELDS_PER_LOOKUP):
            lookups += (_deriving(reader, kind, some) for kind in ("dataset", "dataJob"))
        lookups += (_mapped_from(reader, by_dataset[urn]) for urn in by_dataset if urn in subject)
    return {urn for some in await gather(lookups) for urn in some}


async def _showing(reader: LineageReader, fields: Sequence[str]) -> set[str]:
    """The charts and dashboards with these `inputFields`, and jobs with `inputDatasetFields`."""
    # Unlike the edge between two fields, `consumesField` is there without a `schemaField` too.
    edges = reader.relationships(("Consumes", "consumesField"), fields)
    return {edge.source async for edge in edges}


async def _deriving(reader: LineageReader, kind: str, fields: Sequence[str]) -> set[str]:
    """The entities whose `fineGrainedLineages` read these fields."""
    # The graph would answer once for each column, and its edges do not name the job.
    return {urn async for urn in reader.having(kind, "fineGrainedUpstreams", *fields)}


async def _mapped_from(reader: LineageReader, fields: Sequence[str]) -> set[str]:
    """The assets that have a column which the graph derives from these fields."""
    # The search index holds only the first 1,000 of an entity's `fineGrainedUpstreams`.
    edges = reader.relationships(("DownstreamOf",), fields)
    return {field.parent async for edge in edges if (field := parse_field(edge.source))}


async def _writers(reader: LineageReader, fields: Sequence[str]) -> set[str]:
    """The jobs that may write these fields."""
    jobs = {edge.source async for edge in reader.relationships(("Produces",), fields)}
    edges = reader.relationships(("DownstreamOf",), fields, outgoing=True)
    sources = sorted({edge.destination async for edge in edges})
    for some in chunks(sources, _FIELDS_PER_LOOKUP):
        jobs |= await _deriving(reader, "dataJob", some)
    return jobs


def _paths(schema: Mapping[str, Any]) -> list[str]:
    return [field["fieldPath"] for field in schema.get("fields", ())]


def _spellings(paths: Iterable[str]) -> set[str]:
    """Each path as it is stored, and as a plain name in its own, lower and upper case."""
    return {spelling for path in set(paths) for spelling in (path, *_plain_spellings(path))} - {""}


def _plain_spellings(path: str) -> Iterator[str]:
    name = column_name(path)
    for form in {name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)}:
        yield from (form, form.lower(), form.upper())


def _parents(urns: Iterable[str | None], but: Iterable[str]) -> frozenset[str]:
    # Column lineage may spell a dataset in another case than table lineage does.
    named = {urn.casefold() for urn in but}
    parents = {field.parent if (field := parse_field(urn)) else urn for urn in urns if urn}
    return frozenset(
        urn
        for urn in parents
        if urn.casefold() not in named and entity_type(urn) not in ("", "schemaField")
    )
