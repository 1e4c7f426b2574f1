"""Siblings: several datasets in DataHub that describe one table."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from tidegate.catalog.assets import Asset
from tidegate.catalog.lineage import Consumer
from tidegate.catalog.model import Dataset
from tidegate.core.urns import platform_of, short_name

# On these, whatever precedes database.schema.table is a platform instance, declared or not.
_THREE_LEVELS = frozenset(
    {"bigquery", "databricks", "dbt", "duckdb", "mssql", "postgres", "redshift", "snowflake"}
)


def sibling_groups(assets: Mapping[str, Asset]) -> list[list[Asset]]:
    """The assets by table. It is enough that one of two siblings names the other."""
    linked = defaultdict(set)
    for asset in assets.values():
        for sibling in filter(assets.__contains__, asset.siblings):
            linked[asset.urn].add(sibling)
            linked[sibling].add(asset.urn)
    groups = []
    grouped: set[str] = set()
    for urn in assets:
        if urn not in grouped:
            group = [urn]
            grouped.add(urn)
            for member in group:
                group += linked[member] - grouped
                grouped |= linked[member]
            groups.append([assets[member] for member in sorted(group)])
    return groups


def as_dataset(group: Sequence[Asset]) -> Dataset:
    warehouse, *others = sorted(
        group,
        key=lambda each: (platform_of(each.urn) == "dbt", each.removed, not each.primary, each.urn),
    )
    return Dataset(
        urn=warehouse.urn,
        siblings=tuple(sorted(other.urn for other in others)),
        table=_sql_name(warehouse),
        platform=platform_of(warehouse.urn),
        owners=owners_of(group),
    )


def owners_of(group: Sequence[Asset]) -> tuple[str, ...]:
    return tuple(sorted({owner for asset in group if not asset.removed for owner in asset.owners}))


def path_parts(name: str) -> list[str]:
    """A table name or path as it is compared: split, unquoted and case-folded."""
    parts = (part.strip('"`[] ') for part in re.split("[./]", name.casefold()))
    return [part for part in parts if part]


def is_called(urn: str, wanted: list[str]) -> bool:
    """Whether the dataset's name ends in these `path_parts`."""
    return path_parts(short_name(urn))[-len(wanted) :] == wanted


def _sql_name(asset: Asset) -> str:
    name = short_name(asset.urn)
    if asset.instance and name.lower().startswith(f"{asset.instance.lower()}."):
        return name[len(asset.instance) + 1 :]
    return ".".join(name.split(".")[-3:]) if platform_of(asset.urn) in _THREE_LEVELS else name


def by_asset(consumers: Iterable[Consumer], own: Collection[str]) -> dict[str, list[Consumer]]:
    """Siblings, under the warehouse's URN and with its entry first. `own` are no consumers."""
    groups: dict[str, list[Consumer]] = defaultdict(list)
    for each in consumers:
        if each.urn not in own:
            groups[min((each.urn, *each.siblings), key=_warehouse_first)].append(each)
    return {
        asset: sorted(siblings, key=lambda each: _warehouse_first(each.urn))
        for asset, siblings in groups.items()
    }


def _warehouse_first(urn: str) -> tuple[bool, str]:
    return platform_of(urn) == "dbt", urn
