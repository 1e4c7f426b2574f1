"""Which relations may be measured, and how the warehouse spells them and their columns."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from tidegate.catalog.model import Dataset
from tidegate.code.sql.dialects import rules_to_try
from tidegate.config.integrations import WarehouseSettings
from tidegate.core.table_name import TableName
from tidegate.core.urns import parse_dataset

# Each gives database, schema, table, column and type.
_CATALOGS = {
    "duckdb": """
        select table_catalog, table_schema, table_name, column_name, data_type
        from information_schema.columns
        where lower(table_catalog) = lower(:database)
          and lower(table_schema) = lower(:schema) and lower(table_name) = lower(:name)
    """,
    # Its information_schema leaves out materialised views.
    "postgres": """
        select current_database(), nspname, relname, attname, format_type(atttypid, atttypmod)
        from pg_catalog.pg_attribute
        join pg_catalog.pg_class as c on c.oid = attrelid
        join pg_catalog.pg_namespace as n on n.oid = relnamespace
        where attnum > 0 and not attisdropped and lower(current_database()) = lower(:database)
          and lower(nspname) = lower(:schema) and lower(relname) = lower(:name)
    """,
    "snowflake": """
        select table_catalog, table_schema, table_name, column_name,
            case when data_type = 'NUMBER'
                then 'NUMBER(' || numeric_precision || ',' || numeric_scale || ')'
                else data_type end
        from information_schema.columns
        where lower(table_catalog) = lower(:database)
          and lower(table_schema) = lower(:schema) and lower(table_name) = lower(:name)
    """,
}
_PARTS_OF_A_TYPE = (
    *(exp.DataType, exp.DataTypeParam, exp.ColumnDef, exp.Interval),
    *(exp.Dot, exp.Identifier, exp.Literal, exp.Var),
)


@dataclass(frozen=True)
class Operand:
    """A column, or an expression over one."""

    sql: exp.Expr
    type: exp.DataType | None

    @property
    def is_number(self) -> bool:
        kind = self.type.this if self.type else None
        return kind in exp.DataType.NUMERIC_TYPES and kind != exp.DataType.Type.BIT

    @property
    def is_time(self) -> bool:
        return self.type is not None and self.type.this in exp.DataType.TEMPORAL_TYPES

    @property
    def as_text(self) -> exp.Expr:
        return exp.Cast(this=self.sql.copy(), to=exp.DataType.build("text"))

    @property
    def comparable(self) -> exp.Expr:
        """The value in a form that can be tested for equality, which PostgreSQL's json cannot."""
        return self.sql.copy() if self.is_number or self.is_time else self.as_text


@dataclass(frozen=True)
class WarehouseTable:
    """A table or view, with its name and its columns' types as the warehouse spells them."""

    dialect: str
    name: TableName
    types: dict[str, str]

    def column(self, name: str) -> Operand | None:
        """Return the column as an operand, or None if the table has no such column."""
        spelling = _spelling(name, self.types)
        if spelling is None:
            return None
        kind = read_type(self.types[spelling], self.dialect)
        return Operand(exp.column(spelling, quoted=True), kind)

    def cast(self, operand: Operand, to: exp.DataType) -> Operand:
        """Cast an operand. Only DuckDB turns a failed cast into a null; the others fail."""
        node = exp.TryCast if self.dialect == "duckdb" else exp.Cast
        return Operand(node(this=operand.sql.copy(), to=to.copy()), to)

    def select(self, aggregates: Iterable[exp.Expr]) -> exp.Select:
        database, schema, name = (exp.to_identifier(part, quoted=True) for part in self.name)
        return exp.select(*aggregates).from_(exp.Table(this=name, db=schema, catalog=database))


def why_not_measurable(dataset: Dataset, warehouse: WarehouseSettings) -> str | None:
    """Say why the table may not be queried in this warehouse, or return None if it may."""
    table = dataset.table
    if dataset.platform not in (warehouse.platform, "dbt"):
        return f"{table} is on {dataset.platform}, and the warehouse is {warehouse.platform}"
    if not any(fnmatchcase(table.casefold(), glob.casefold()) for glob in warehouse.allowlist):
        return f"{table} is not in warehouse.allowlist"
    if len(TableName.parse(table)) != 3:
        return f"{table} is not named as database.schema.table"
    return _why_a_namesake(dataset, warehouse)


def _why_a_namesake(dataset: Dataset, warehouse: WarehouseSettings) -> str | None:
    """Say why the warehouse's table of this name is another one, if it is."""
    if (urn := parse_dataset(dataset.urn)) is None:
        return None
    table, environment = dataset.table, warehouse.environment
    if urn.env.casefold() != environment.casefold():
        return f"{table} is in {urn.env}, and warehouse.environment is {environment}"
    # dbt's instance names a project, and says nothing of the warehouse.
    instance, ours = ".".join(TableName.parse(urn.name)[:-3]), warehouse.platform_instance or ""
    if dataset.platform != "dbt" and instance.casefold() != ours.casefold():
        theirs = f"the platform instance {instance}" if instance else "no platform instance"
        return f"{table} is in {theirs}, and warehouse.platform_instance is {ours or 'not set'}"
    return None


def catalog_query(table: str, dialect: str) -> exp.Select:
    """Build the query that lists a table's columns and their types."""
    database, schema, name = TableName.parse(table)
    query = parse_one(_CATALOGS[dialect], read=dialect)
    if dialect == "snowflake":
        spelling = rules_to_try(dialect)[0].catalog_key(database)
        for view in query.find_all(exp.Table):
            view.set("catalog", exp.to_identifier(spelling, quoted=True))
    query = exp.replace_placeholders(query, database=database, schema=schema, name=name)
    assert isinstance(query, exp.Select)
    return query


def table_in(catalog: Iterable[Sequence[str]], table: str, dialect: str) -> WarehouseTable | None:
    """Find the table in the rows of `catalog_query`, or return None unless just one fits."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for *parts, column, kind in catalog:
        found[str(TableName(parts))][column] = kind
    name = _spelling(str(TableName.parse(table)), found)
    return None if name is None else WarehouseTable(dialect, TableName.parse(name), found[name])


def read_type(text: str, dialect: str) -> exp.DataType | None:
    """Parse text that is a type and nothing more, or return None."""
    try:
        kind = exp.DataType.build(text, dialect=dialect, udt=False)
    except (SqlglotError, TypeError, ValueError, RecursionError):
        return None
    return kind if all(isinstance(node, _PARTS_OF_A_TYPE) for node in kind.walk()) else None


def _spelling(name: str, known: Collection[str]) -> str | None:
    """Find the name, or else its only match in another case: DataHub may have lowered it."""
    if name in known:
        return name
    alike = [each for each in known if each.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None
