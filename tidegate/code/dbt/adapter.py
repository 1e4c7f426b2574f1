"""dbt's `adapter`, `api` and `target`, with no warehouse behind them."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from tidegate.code.dbt.library import do_nothing
from tidegate.code.dbt.manifest import Manifest
from tidegate.code.dbt.relations import DbtColumn, DbtRelation, QueryResult
from tidegate.code.dbt.sandbox import RUN_VALUE, UNKNOWN

# The adapters that speak a dialect, where they are not just called after it.
_ADAPTERS = {
    "tsql": ("sqlserver", "fabric", "synapse"),
    "trino": ("trino", "athena"),
    "databricks": ("databricks", "spark"),
    "spark": ("spark", "databricks"),
    "postgresql": ("postgres",),
}
_PARENTS = {
    "redshift": ("postgres",),
    "databricks": ("spark",),
    "synapse": ("fabric",),
    "sqlserver": ("fabric",),
}
_TARGET_FIELDS = ("schema", "dataset", "user", "role", "warehouse", "account", "host", "location")


@dataclass(frozen=True)
class Warehouse:
    """The kind of warehouse that a project runs on."""

    type: str
    possible_types: frozenset[str]
    """Each adapter that a real run may use; empty if nothing tells."""

    @classmethod
    def of(cls, manifest: Manifest) -> "Warehouse":
        """Take it from the dialect that was given, and from the profile."""
        dialect, project = (manifest.dialect or "").lower(), manifest.project
        profiled = [str(each.get("type")) for each in project.outputs]
        if not dialect:
            return cls("default", frozenset())
        spoken = _ADAPTERS.get(dialect, (dialect,))
        own = [each for each in profiled if each in spoken] or spoken
        # A profile for DuckDB is often kept for tests, and the real one somewhere else.
        is_for_tests = dialect == project.profile_dialect == "duckdb"
        return cls(own[0], frozenset(() if is_for_tests else (*own, *profiled)))

    @property
    def prefixes(self) -> tuple[str, ...]:
        """The prefixes that `adapter.dispatch` tries, in order."""
        return (self.type, *_PARENTS.get(self.type, ()), "default")


def target_of(manifest: Manifest, warehouse: Warehouse, database: str) -> dict[str, Any]:
    """dbt's `target`. Only its name is taken from the profile: real ones differ in the rest."""
    output = next(iter(manifest.project.outputs), {})
    return {
        **dict.fromkeys(("name", "target_name"), output.get("name", "default")),
        "type": warehouse.type,
        "profile_name": str(manifest.project.settings.get("profile", "default")),
        "threads": 1,
        **dict.fromkeys(("database", "project", "catalog", "dbname"), database),
        **dict.fromkeys(_TARGET_FIELDS, RUN_VALUE),
    }


class ColumnApi:
    """`api.Column`, which templates call to make a column, and ask for the names of types."""

    def __init__(self, quote_mark: str) -> None:
        self._quote_mark = quote_mark

    def create(self, column: str, dtype: str = "text", *_: Any, **__: Any) -> DbtColumn:
        return DbtColumn(column, dtype, self._quote_mark)

    __call__ = from_description = create

    def translate_type(self, dtype: str) -> str:
        return dtype

    def string_type(self, size: int) -> str:
        return f"varchar({size})"

    def numeric_type(self, dtype: str, precision: object, scale: object) -> str:
        return dtype if precision is None or scale is None else f"{dtype}({precision},{scale})"


@dataclass(frozen=True)
class Adapter:
    """dbt's `adapter`. What it would ask the warehouse goes to the rendering, which records it."""

    _warehouse: Warehouse
    _quote_mark: str
    _query: Callable[[str], QueryResult]
    dispatch: Callable[..., Any]
    get_relation: Callable[..., DbtRelation]
    get_columns_in_relation: Callable[[Any], list[DbtColumn]]

    create_schema = drop_schema = drop_relation = rename_relation = staticmethod(do_nothing)
    truncate_relation = expand_target_column_types = commit = staticmethod(do_nothing)
    cache_added = cache_dropped = verify_database = staticmethod(do_nothing)

    @property
    def Relation(self) -> SimpleNamespace:  # noqa: N802 - dbt's naming
        def create(
            database: Any = None, schema: Any = None, identifier: Any = None, *_: Any, **__: Any
        ) -> DbtRelation:
            if identifier is None:
                return DbtRelation(database, schema, None, self._quote_mark)
            return self.get_relation(database, schema, identifier)

        return SimpleNamespace(create=create)

    @property
    def Column(self) -> ColumnApi:  # noqa: N802
        return ColumnApi(self._quote_mark)

    def type(self) -> str:
        return self._warehouse.type

    def quote(self, identifier: str) -> str:
        # `+` keeps the origin of the name, so that it can be edited.
        return self._quote_mark + identifier + self._quote_mark

    def quote_as_configured(self, identifier: str, quote_key: object = None) -> str:
        return identifier

    def check_schema_exists(self, *_: Any, **__: Any) -> bool:
        return True

    def list_schemas(self, database: Any = None) -> list[str]:
        return [RUN_VALUE]

    def execute(self, sql: str, *_: Any, **__: Any) -> tuple[str, QueryResult]:
        return RUN_VALUE, self._query(sql)

    add_query = execute

    def list_relations(self, database: Any, schema: Any) -> list[DbtRelation]:
        """The tables of a schema. This is recorded as the query that it is."""
        self._query(
            f"select table_name from information_schema.tables where table_schema = '{schema}'"
        )
        return [self.get_relation(database, schema, UNKNOWN)]

    def list_relations_without_caching(self, schema_relation: Any) -> list[DbtRelation]:
        return self.list_relations(None, getattr(schema_relation, "schema", schema_relation))

    def get_columns_in_table(self, schema_name: str, identifier: str) -> list[DbtColumn]:
        return self.get_columns_in_relation(self.get_relation(None, schema_name, identifier))

    def get_missing_columns(self, from_relation: Any, to_relation: Any) -> list[DbtColumn]:
        present = {each.name for each in self.get_columns_in_relation(to_relation)}
        listed = self.get_columns_in_relation(from_relation)
        return [each for each in listed if each.name not in present]

    def get_column_schema_from_query(self, sql: str) -> list[DbtColumn]:
        self._query(sql)
        return [self.Column.create(UNKNOWN)]
