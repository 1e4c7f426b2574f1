"""Lineage: which of DataHub's relationships count, and the consumers that they lead to."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, Literal, NamedTuple, Protocol, Self

from tidegate.catalog.model import Aspect
from tidegate.core.urns import entity_type
from tidegate.core.value import Value

Precision = Literal["column", "endpoint", "dataset"]
"""How far column lineage reaches a consumer: every step, with a step unmapped, or not at all."""

# Data flows towards the entity that declares one of these...
READS = (
    "AgentUsesTool",
    "Consumes",
    "ConsumesMetric",
    "Contains",
    "DashboardContainsDashboard",
    "DataProcessInstanceConsumes",
    "DerivedFrom",
    "DownstreamOf",
    "RepositoryConsumes",
    "TrainedBy",
)
# ...and away from the entity that declares one of these.
FEEDS = (
    "DataProcessInstanceProduces",
    "MemberOf",
    "Produces",
    "RepositoryProduces",
    "ServiceComposesApi",
    "UsedBy",
)

_ML_JOBS = {"TrainedBy": ("trainingJobs",), "UsedBy": ("downstreamJobs",)}

# Entity type, then aspect, then relationship type, then the fields that declare it.
DECLARED_IN: Mapping[str, Mapping[str, Mapping[str, tuple[str, ...]]]] = {
    "dataset": {"upstreamLineage": {"DownstreamOf": ("upstreams",)}},
    "dataJob": {
        "dataJobInputOutput": {
            "Consumes": ("inputDatasets", "inputDatasetEdges"),
            "DownstreamOf": ("inputDatajobs", "inputDatajobEdges"),
            "Produces": ("outputDatasets", "outputDatasetEdges"),
        }
    },
    "chart": {"chartInfo": {"Consumes": ("inputs", "inputEdges")}},
    "dashboard": {
        "dashboardInfo": {
            "Consumes": ("datasets", "datasetEdges"),
            "Contains": ("charts", "chartEdges"),
            "DashboardContainsDashboard": ("dashboards",),
        }
    },
    "mlFeature": {"mlFeatureProperties": {"DerivedFrom": ("sources",)}},
    "mlPrimaryKey": {"mlPrimaryKeyProperties": {"DerivedFrom": ("sources",)}},
    "mlModel": {
        "mlModelProperties": {"Consumes": ("mlFeatures",), "MemberOf": ("groups",), **_ML_JOBS}
    },
    "mlModelGroup": {"mlModelGroupProperties": _ML_JOBS},
    "dataProcessInstance": {
        "dataProcessInstanceInput": {"DataProcessInstanceConsumes": ("inputEdges",)},
        "dataProcessInstanceOutput": {"DataProcessInstanceProduces": ("outputEdges",)},
    },
}

# DataHub also uses these names for containment that is not lineage.
_REUSED_NAMES = ("Contains", "MemberOf")


class Relationship(NamedTuple):
    """An edge as DataHub stores it: from the entity that declares it to the one it names."""

    type: str
    source: str
    destination: str


class LineageReader(Protocol):
    """The reads that a walk needs. `DataHubClient` provides them."""

    async def read(self, urn: str, aspect: str, version: int | None = None) -> Aspect | None: ...

    async def read_many(
        self, wanted: Mapping[str, Sequence[str]]
    ) -> dict[str, dict[str, Aspect]]: ...

    def relationships(
        self, types: Sequence[str], urns: Sequence[str], *, outgoing: bool = False
    ) -> AsyncIterator[Relationship]: ...

    def having(self, kind: str, field: str, *values: str) -> AsyncIterator[str]: ...


class Consumer(Value):
    """One asset downstream of a dataset, and the route that leads to it."""

    urn: str
    entity_type: str
    name: str
    platform: str = ""
    route: tuple[str, ...]
    """URNs from the dataset (or a sibling of it) to this consumer, both ends included."""
    precision: Precision
    columns: tuple[str, ...] = ()
    """Its own columns that are known to come from the columns asked about."""
    owners: tuple[str, ...] = ()
    siblings: tuple[str, ...] = ()
    direct: bool = False
    """It reads the dataset or one of its siblings itself, and is not such a sibling."""
    ghost: bool = False
    """An edge names it, but DataHub holds nothing about it."""
    source_path: str | None = None
    """Where DataHub says that its code is. Untrusted, and relative to an unknown folder."""
    dbt_unique_id: str | None = None
    """The dbt node that builds it or a sibling of it."""


class Impact(Value):
    """All the consumers of a dataset that a lineage walk found."""

    dataset: str
    columns: tuple[str, ...] = ()
    consumers: tuple[Consumer, ...] = ()
    gaps: tuple[str, ...] = ()
    """Why the walk is partial, one sentence each."""
    removed: tuple[str, ...] = ()
    """Soft-deleted assets that the walk passed through. They are not among the consumers."""

    @property
    def complete(self) -> bool:
        return not self.gaps

    @property
    def unowned(self) -> tuple[Consumer, ...]:
        return tuple(consumer for consumer in self.consumers if not consumer.owners)

    def without(self, urn: str | None) -> Self:
        return self.replace(consumers=tuple(each for each in self.consumers if each.urn != urn))


class Direction(Enum):
    """Which way to follow lineage."""

    DOWNSTREAM = "downstream"
    UPSTREAM = "upstream"


def is_lineage(edge: Relationship) -> bool:
    """Whether an indexed edge joins two assets. One with an end of an unfamiliar type counts."""
    holder, target = entity_type(edge.source), entity_type(edge.destination)
    if "schemaField" in (holder, target):
        return False
    if holder not in DECLARED_IN or target not in DECLARED_IN:
        return edge.type not in _REUSED_NAMES
    return any(edge.type in types for types in DECLARED_IN[holder].values())


def declared(urn: str, values: Mapping[str, Any], types: tuple[str, ...]) -> frozenset[str]:
    """Return the entities that an entity's own aspects name in relationships of these types."""
    return frozenset(
        target
        for aspect, fields_by_type in DECLARED_IN.get(entity_type(urn), {}).items()
        for relationship, fields in fields_by_type.items()
        if relationship in types
        for field in fields
        for target in _targets(values.get(aspect, {}).get(field) or ())
    )


def _targets(items: Any) -> Iterator[str]:
    for item in items:
        if isinstance(item, str):
            yield item
        elif target := item.get("destinationUrn") or item.get("dataset") or item.get("string"):
            yield target
