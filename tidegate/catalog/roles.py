"""Tells what each of a table's siblings is, and ranks them by that."""

from enum import IntEnum

from tidegate.core.table_name import TableName
from tidegate.core.urns import platform_of, short_name


class Role(IntEnum):
    """What a dataset is to the table that it describes."""

    TABLE = 0
    """The warehouse's table, which owns the data."""
    GATEWAY = 1
    """Another way to query it: through a query engine, or in a share."""
    MODEL = 2
    STORAGE = 3


_ROLES = {
    **dict.fromkeys(("athena", "dremio", "presto", "presto-on-hive", "trino"), Role.GATEWAY),
    **dict.fromkeys(("dbt", "sqlmesh"), Role.MODEL),
    **dict.fromkeys(
        ("abs", "adlsgen1", "adlsgen2", "delta-lake", "file", "gcs", "hdfs", "s3"), Role.STORAGE
    ),
}
_TWO_LEVELS = frozenset({"athena", "clickhouse", "glue", "hive", "iceberg", "mariadb", "mysql"})


def role_on(platform: str) -> Role:
    """Return the role of a platform's datasets."""
    return _ROLES.get(platform.lower(), Role.TABLE)


def is_queried(urn: str) -> bool:
    """Whether SQL reads the table under this dataset's name."""
    return role_on(platform_of(urn)) <= Role.GATEWAY


def sibling_rank(
    urn: str, *, removed: bool = False, is_share: bool = False
) -> tuple[Role, bool, Role]:
    """Rank a sibling; the lowest stands for the table. A live gateway beats a deleted table."""
    role = max(role_on(platform_of(urn)), Role.GATEWAY if is_share else Role.TABLE)
    return max(role, Role.GATEWAY), removed, role


def warehouse_first(urn: str) -> tuple[object, ...]:
    """The sort key for siblings of which only the URNs are known."""
    return *sibling_rank(urn), urn


def queried_name(urn: str) -> str:
    """Return the name by which SQL reads a dataset: as many parts as its platform has levels."""
    levels = 2 if platform_of(urn) in _TWO_LEVELS else 3
    return str(TableName(TableName.parse(short_name(urn))[-levels:]))
