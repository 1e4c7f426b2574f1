"""Reduces DataHub's large aspects to the `Asset` that lineage needs, and groups siblings.

Siblings are several datasets in DataHub that describe one table.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from tidegate.catalog.field_types import type_of
from tidegate.catalog.lineage import DECLARED_IN, FEEDS, READS, Consumer, declared
from tidegate.catalog.model import Aspect, Column, Dataset
from tidegate.catalog.roles import is_queried, sibling_rank, warehouse_first
from tidegate.core.table_name import TableName
from tidegate.core.urns import column_name, entity_type, parse_field, platform_of, short_name

_DESCRIBED_IN = {
    "dataset": "datasetProperties",
    "dataJob": "dataJobInfo",
    "chart": "chartInfo",
    "dashboard": "dashboardInfo",
    "dataProcessInstance": "dataProcessInstanceProperties",
}
_COLUMN_ASPECTS = {
    "dataset": ("schemaMetadata",),
    "chart": ("inputFields",),
    "dashboard": ("inputFields",),
}
_PATH_PROPERTIES = ("dbt_file_path", "looker.file.path", "looker.explore.file")
# On these, whatever precedes database.schema.table is a platform instance, declared or not.
_THREE_LEVELS = frozenset(
    {"bigquery", "databricks", "dbt", "duckdb", "mssql", "postgres", "redshift", "snowflake"}
)


class ColumnRef(NamedTuple):
    """One column of one asset."""

    asset: str
    column: str
    """Empty where lineage names the asset as a whole."""


class ColumnMapping(NamedTuple):
    """Column lineage: each target is made from the sources.

    Without targets, the asset that declares the mapping only reads them.
    """

    sources: tuple[ColumnRef, ...]
    targets: tuple[ColumnRef, ...] = ()


@dataclass(frozen=True, slots=True)
class Asset:
    """A dataset, job, dashboard or other entity in the lineage graph."""

    urn: str
    title: str = ""
    ghost: bool = False
    """An edge names it, but DataHub holds nothing about it."""
    removed: bool = False
    lineage_known: bool = False
    """Whether `inputs` and `outputs` are the truth, against which the index can be checked."""
    inputs: frozenset[str] = frozenset()
    outputs: frozenset[str] = frozenset()
    mappings: tuple[ColumnMapping, ...] = ()
    case_sensitive: frozenset[str] = frozenset()
    """Case-folded names that more than one of its columns have."""
    siblings: tuple[str, ...] = ()
    primary: bool = False
    owners: tuple[str, ...] = ()
    instance: str = ""
    source_path: str | None = None
    dbt_unique_id: str | None = None
    sharded: bool = False
    """It stands for all the daily shards of a BigQuery table."""

    @property
    def live(self) -> bool:
        """Whether it exists in DataHub and is not soft-deleted."""
        return not (self.ghost or self.removed)

    @classmethod
    def from_aspects(
        cls, urn: str, aspects: Mapping[str, Aspect], *, columns: bool = False
    ) -> Self:
        """Build an asset from its aspects, with its column lineage if `columns` is set."""
        kind = entity_type(urn)
        if not aspects:
            # For a type that we do not know, the key aspect's name was only a guess.
            return cls(urn, ghost=kind in DECLARED_IN)
        values = {name: aspect.value for name, aspect in aspects.items()}
        about = values.get(_DESCRIBED_IN.get(kind, ""), {})
        properties = about.get("customProperties") or {}
        siblings = values.get("siblings", {})
        owners = values.get("ownership", {}).get("owners", ())
        instance = values.get("dataPlatformInstance", {}).get("instance", "")
        spellings = Counter(
            column.name.casefold() for column in columns_of(values.get("schemaMetadata", {}))
        )
        return cls(
            urn,
            title=about.get("title") or about.get("name") or "",
            removed=bool(values.get("status", {}).get("removed")),
            lineage_known=kind in DECLARED_IN,
            inputs=declared(urn, values, READS),
            outputs=declared(urn, values, FEEDS),
            mappings=tuple(_mappings(values)) if columns else (),
            case_sensitive=frozenset(name for name, count in spellings.items() if count > 1),
            siblings=tuple(sorted(set(siblings.get("siblings", ())) - {urn})),
            primary=bool(siblings.get("primary")),
            owners=tuple(sorted({owner["owner"] for owner in owners})),
            instance=short_name(instance),
            source_path=next(filter(None, map(properties.get, _PATH_PROPERTIES)), None),
            dbt_unique_id=properties.get("dbt_unique_id") or None,
            sharded=properties.get("is_sharded") == "True",
        )


def aspects_of(urn: str, *, columns: bool = False) -> list[str]:
    """Return the names of the aspects from which an `Asset` is built."""
    kind = entity_type(urn)
    names = [f"{kind}Key", "status", "ownership", *DECLARED_IN.get(kind, ())]
    if kind in _DESCRIBED_IN:
        names.append(_DESCRIBED_IN[kind])
    if kind == "dataset":
        names += ["siblings", "dataPlatformInstance"]
    if columns:
        names += _COLUMN_ASPECTS.get(kind, ())
    return list(dict.fromkeys(names))


def columns_of(schema: Mapping[str, Any]) -> tuple[Column, ...]:
    """Return the columns of a `schemaMetadata` value. A union's branches count as one column."""
    by_name = defaultdict(list)
    for field in schema.get("fields", ()):
        by_name[column_name(field["fieldPath"])].append(field)
    return tuple(
        Column(name=name, type=type_of(fields), description=fields[0].get("description") or "")
        for name, fields in by_name.items()
        if name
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


def as_dataset(group: Sequence[Asset], *, keyed_by: str | None = None) -> Dataset:
    """Describe a group of siblings as one table, under the URN of the one that ranks first.

    A run stays with the sibling that it is `keyed_by`, whose schema versions it counts in, unless
    that is deleted or was only a dbt node standing in for the table.
    """

    def rank(asset: Asset) -> tuple[object, ...]:
        alike = (each.urn for each in group if platform_of(each.urn) == platform_of(asset.urn))
        is_share = is_queried(asset.urn) and not (asset.inputs - {asset.urn}).isdisjoint(alike)
        # Between equals, such as shares without lineage, `primary` marks the one that is shared.
        by_role = sibling_rank(asset.urn, removed=asset.removed, is_share=is_share)
        return *by_role, not asset.primary, asset.urn

    first = min(group, key=rank)
    keys = (e for e in group if e.urn == keyed_by and e.live and platform_of(e.urn) != "dbt")
    key = next(keys, first)
    return Dataset(
        urn=key.urn,
        siblings=tuple(sorted(other.urn for other in group if other is not key)),
        table=_sql_name(named := key if is_queried(key.urn) else first),
        platform=platform_of(named.urn),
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


def by_asset(consumers: Iterable[Consumer], own: Collection[str]) -> dict[str, list[Consumer]]:
    """Group consumers with their siblings, under the warehouse's URN and with its entry first.

    The URNs in `own` are left out.
    """
    groups: dict[str, list[Consumer]] = defaultdict(list)
    for each in consumers:
        if each.urn not in own:
            groups[min((each.urn, *each.siblings), key=warehouse_first)].append(each)
    return {
        asset: sorted(siblings, key=lambda each: warehouse_first(each.urn))
        for asset, siblings in groups.items()
    }


def _mappings(values: Mapping[str, Any]) -> Iterator[ColumnMapping]:
    for aspect in ("upstreamLineage", "dataJobInputOutput"):
        for entry in values.get(aspect, {}).get("fineGrainedLineages") or ():
            yield ColumnMapping(_fields(entry.get("upstreams")), _fields(entry.get("downstreams")))
    read = [
        field.get("schemaFieldUrn") for field in values.get("inputFields", {}).get("fields", ())
    ]
    read += values.get("dataJobInputOutput", {}).get("inputDatasetFields") or ()
    if read:
        yield ColumnMapping(_fields(read))


def _fields(urns: list[str] | None) -> tuple[ColumnRef, ...]:
    return tuple(ColumnRef(*(parse_field(urn) or (urn, ""))) for urn in urns or () if urn)


def _sql_name(asset: Asset) -> str:
    name = short_name(asset.urn)
    if asset.instance and name.lower().startswith(f"{asset.instance.lower()}."):
        return name[len(asset.instance) + 1 :]
    parts = TableName.parse(name)
    has_instance = len(parts) > 3 and platform_of(asset.urn) in _THREE_LEVELS
    return str(TableName(parts[-3:])) if has_instance else name
