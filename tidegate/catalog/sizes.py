"""Which of DataHub's profiles give the size of the whole table."""

from collections.abc import Mapping
from typing import Any

# These connectors copy the size from the warehouse's catalog, whatever they profiled.
_WHOLE_IN_ANY_PROFILE = frozenset({"bigquery", "databricks", "redshift", "snowflake"})
# So do these, but they never profile a partition: such a profile is somebody else's.
_WHOLE_IN_SAMPLES = frozenset({"mariadb", "mysql", "postgres"})


def table_size(profile: Mapping[str, Any], platform: str) -> int | None:
    """Return a `datasetProfile`'s size in bytes, unless it may be that of a part of the table."""
    part = profile.get("partitionSpec") or {}
    is_snapshot = part.get("partition", "FULL_TABLE_SNAPSHOT") == "FULL_TABLE_SNAPSHOT"
    kind = part.get("type", "FULL_TABLE" if is_snapshot else "PARTITION")
    is_whole = (
        kind == "FULL_TABLE"
        or platform in _WHOLE_IN_ANY_PROFILE
        or (kind == "QUERY" and platform in _WHOLE_IN_SAMPLES)
    )
    size = profile.get("sizeInBytes")
    return size if is_whole and isinstance(size, int) and size >= 0 else None
