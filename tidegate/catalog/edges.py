"""Which of DataHub's relationships are lineage, where each is declared, and which way it flows."""

from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any

from tidegate.catalog.lineage import Relationship
from tidegate.core.urns import entity_type


class Direction(Enum):
    """Which way to follow lineage."""

    DOWNSTREAM = "downstream"
    UPSTREAM = "upstream"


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
