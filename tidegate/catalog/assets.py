"""Reduces an entity's DataHub aspects, which are large, to the `Asset` that lineage needs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from tidegate.catalog.lineage import DECLARED_IN, FEEDS, READS, declared
from tidegate.catalog.model import Aspect, Column
from tidegate.core.urns import column_name, entity_type, parse_field, short_name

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
    columns: dict[str, Column] = {}
    for field in schema.get("fields", ()):
        name = column_name(field["fieldPath"])
        if name and name not in columns:
            columns[name] = Column(
                name=name,
                type=field.get("nativeDataType") or "",
                description=field.get("description") or "",
            )
    return tuple(columns.values())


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
