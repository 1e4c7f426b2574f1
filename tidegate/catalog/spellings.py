"""Finds the URNs under which other tools' lineage names a table.

The connectors of BigQuery, PostgreSQL and others keep a table's case. Those of Tableau, Power BI,
LookML and dbt name the same table in lower case, which to DataHub is another dataset.
And DataHub's SQL parser adds `_yyyymmdd` to a sharded table's name, except in BigQuery's connector.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from tidegate.catalog.assets import Asset, ColumnMapping
from tidegate.catalog.lineage import LineageReader
from tidegate.core.urns import parse_dataset


class Spelling(NamedTuple):
    """Another URN for a table."""

    table: str
    other: str
    has_siblings: bool
    """If so, it is an asset with readers of its own, as when dbt builds the table."""


async def other_spellings(reader: LineageReader, assets: Iterable[Asset]) -> list[Spelling]:
    """List the assets' other URNs, except those that have a schema and so are other tables."""
    pairs = [(asset.urn, other) for asset in assets for other in _other_urns(asset)]
    if not pairs:
        return []
    wanted = {other: ("schemaMetadata", "siblings", "status") for _, other in pairs}
    found = await reader.read_many(wanted)
    spellings = []
    for table, other in pairs:
        values = {name: aspect.value for name, aspect in found.get(other, {}).items()}
        if values.get("status", {}).get("removed"):
            values = {}
        if not values.get("schemaMetadata", {}).get("fields"):
            has_siblings = bool(values.get("siblings", {}).get("siblings"))
            spellings.append(Spelling(table, other, has_siblings))
    return spellings


def also_reading(asset: Asset, other: str, table: str) -> Asset:
    """Make an asset read a table, and its columns, wherever it reads the table's other spelling."""

    def widened(mapping: ColumnMapping) -> ColumnMapping:
        named = (each for each in mapping.sources if each.asset.casefold() == other.casefold())
        more = (each._replace(asset=table) for each in named)
        return mapping._replace(sources=(*mapping.sources, *more))

    mappings = tuple(map(widened, asset.mappings))
    return replace(asset, inputs=asset.inputs | {table}, mappings=mappings)


def _other_urns(asset: Asset) -> list[str]:
    if not asset.live or parse_dataset(asset.urn) is None:
        return []
    platform, name, env = asset.urn.split(",")
    # Some tools lower the platform instance with the name, and some keep it.
    kept = len(asset.instance) if name.startswith(f"{asset.instance}.") else 0
    names = {name, name.lower(), name[:kept] + name[kept:].lower()}
    if asset.sharded:
        names |= {f"{each}_yyyymmdd" for each in names}
    return [f"{platform},{each},{env}" for each in sorted(names - {name})]
