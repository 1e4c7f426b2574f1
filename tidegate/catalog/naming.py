"""What people call an asset: its type and its platform, and which assets they look for first."""

import re

from tidegate.core.urns import entity_type, platform_of, short_name

_TYPES = {
    "dataJob": "job",
    "dataFlow": "pipeline",
    "dataProcessInstance": "job run",
    "mlModel": "ML model",
    "mlModelGroup": "ML model group",
    "mlModelDeployment": "ML deployment",
    "mlFeature": "ML feature",
    "mlFeatureTable": "ML feature table",
    "mlPrimaryKey": "ML key",
    "api": "API",
}
_PLATFORMS = {
    "bigquery": "BigQuery",
    "clickhouse": "ClickHouse",
    "dbt": "dbt",
    "duckdb": "DuckDB",
    "dynamodb": "DynamoDB",
    "gcs": "GCS",
    "hdfs": "HDFS",
    "mariadb": "MariaDB",
    "mlflow": "MLflow",
    "mongodb": "MongoDB",
    "mssql": "SQL Server",
    "mysql": "MySQL",
    "postgres": "PostgreSQL",
    "powerbi": "Power BI",
    "quicksight": "QuickSight",
    "sagemaker": "SageMaker",
    "sqlmesh": "SQLMesh",
    "vertexai": "Vertex AI",
}
_LEADING = ("dashboard", "mlModel", "mlModelDeployment", "mlModelGroup")
_FOLLOWING = ("mlFeatureTable", "mlFeature", "mlPrimaryKey", "chart")


def type_name(urn: str) -> str:
    """Name the asset's type: `dashboard`, `ML model`."""
    kind = entity_type(urn)
    return _TYPES.get(kind) or re.sub(r"(?=[A-Z])", " ", kind).lower() or "asset"


def platform_name(urn: str) -> str:
    """Name the asset's platform as its maker does; empty if the URN names none."""
    platform = platform_of(urn)
    return _PLATFORMS.get(platform.lower()) or platform[:1].upper() + platform[1:]


def asset_kind(urn: str) -> str:
    """Say what an asset is: `Power BI dashboard`."""
    return f"{platform_name(urn)} {type_name(urn)}".strip()


def asset_label(urn: str, name: str = "") -> str:
    """Word an asset: `Order Entry (Looker dashboard)`."""
    return f"{name or short_name(urn)} ({asset_kind(urn)})"


def leads(urn: str) -> bool:
    """Whether it is a dashboard or an ML model, where the business would notice a break."""
    return entity_type(urn) in _LEADING


def prominence(urn: str) -> int:
    """Sort key: dashboards, then ML, then charts, then all else."""
    order, kind = (*_LEADING, *_FOLLOWING), entity_type(urn)
    return order.index(kind) if kind in order else len(order)
