"""Siblings: several datasets in DataHub that describe one table."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from tidegate.catalog.assets import Asset
from tidegate.catalog.lineage import Consumer
from tidegate.catalog.model import Dataset
from tidegate.core.table_name import TableName
from tidegate.core.urns import platform_of, short_name

# On these, whatever precedes database.schema.table is a platform instance, declared or not.
_THREE_LEVELS = frozenset(
    {"bigquery", "databricks", "dbt", "duckdb", "mssql", "postgres", "redshift", "snowflake"}
)


def sibling_groups(assets: Mapping[str, Asset]) -> list[list[Asset]]:
    """Group the assets by table. It is enough that one of two siblings names the other."""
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
    """Describe a group of siblings as one table, under the warehouse sibling's URN."""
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
    """Return the owners of the siblings that are not soft-deleted."""
    return tuple(sorted({owner for asset in group if not asset.removed for owner in asset.owners}))


def dataset_name_parts(name: str) -> list[str]:
    """Split a table name or a storage path into case-folded parts, for comparing."""
    return [part for part in TableName.parse(name.casefold().replace("/", ".")) if part]


def name_ends_in(urn: str, wanted: list[str]) -> bool:
    """Whether the dataset's name ends in these parts."""
    # Compared as text, since a URN seldom quotes a part that holds a dot.
    name = ".".join(dataset_name_parts(short_name(urn)))
    return f".{name}".endswith(f".{'.'.join(wanted)}")


def _sql_name(asset: Asset) -> str:
    name = short_name(asset.urn)
    if asset.instance and name.lower().startswith(f"{asset.instance.lower()}."):
        return name[len(asset.instance) + 1 :]
    parts = TableName.parse(name)
    has_instance = len(parts) > 3 and platform_of(asset.urn) in _THREE_LEVELS
    return str(TableName(parts[-3:])) if has_instance else name


def by_asset(consumers: Iterable[Consumer], own: Collection[str]) -> dict[str, list[Consumer]]:
    """Group consumers with their siblings, under the warehouse's URN and with its entry first.

    The URNs in `own` are left out.
    """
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
