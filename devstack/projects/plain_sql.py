"""The tables, columns and lineage that a project's SQL statements tell."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import sqlglot
from datahub.sql_parsing.schema_resolver import SchemaResolver
from datahub.sql_parsing.sqlglot_lineage import sqlglot_lineage
from sqlglot import exp
from sqlglot.errors import SqlglotError

from devstack.files import read_text
from devstack.projects.folder import Project
from devstack.projects.metadata import Metadata, Table, dataset_urn, platform_of
from tidegate.model.catalog import Column
from tidegate.wording import clipped, listed

# Of those that read the most files, the first is chosen.
_LIKELY_DIALECTS = ("postgres", "duckdb", "snowflake", "bigquery", "mysql", "tsql", "spark")


@dataclass
class _Definition:
    is_view: bool = False
    columns: list[Column] = field(default_factory=list)
    queries: list[exp.Expr] = field(default_factory=list)
    """The statements that fill it from other tables."""


def describe_sql(project: Project, into: Metadata) -> None:
    for library in ("sqlglot", "datahub"):  # they log each statement that they cannot read
        logging.getLogger(library).setLevel(logging.CRITICAL)
    paths = sorted(project.plain_sql, key=_in_numeric_order)
    texts = {
        path: read_text(project.folder / path)
        for path in paths
        if (project.folder / path).is_file()
    }
    if into.dialect is None:
        into.dialect = _likeliest_dialect(texts.values())
        into.notes.append(f"The SQL was read as {into.dialect}. If it is not, pass --dialect.")
    definitions: dict[str, _Definition] = {}
    unread = []
    for path, text in texts.items():
        statements = _parse(text, into.dialect)
        if statements is None:
            unread.append(str(path))
        for statement in statements or ():
            _apply(statement, definitions, into.dialect)
    if unread:
        names = clipped(listed(unread), 400)
        into.notes.append(f"Not ingested, as they are not valid {into.dialect} SQL: {names}.")
    if not definitions and not into.dbt:
        into.notes.append("Nothing was ingested: no file has a CREATE TABLE or CREATE VIEW.")
    known = {table.urn: table for table in into.tables}
    into.tables += _tables(definitions, known, into.dialect)


def _in_numeric_order(path: PurePosixPath) -> str:
    """Migration 10 follows migration 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _likeliest_dialect(texts: Iterable[str]) -> str:
    texts = list(texts)
    unread = {}
    for dialect in _LIKELY_DIALECTS:
        unread[dialect] = sum(_parse(text, dialect) is None for text in texts)
        if not unread[dialect]:
            break
    return min(unread, key=unread.__getitem__)


def _parse(text: str, dialect: str) -> list[exp.Expr] | None:
    try:
        return [statement for statement in sqlglot.parse(text, dialect) if statement]
    except (SqlglotError, RecursionError):
        return None


def _urn(table: exp.Table, dialect: str) -> str:
    return dataset_urn(platform_of(dialect), [part.name for part in table.parts])


def _apply(statement: exp.Expr, definitions: dict[str, _Definition], dialect: str) -> None:
    subject = statement.this
    table = subject.this if isinstance(subject, exp.Schema) else subject
    if not isinstance(table, exp.Table) or not table.name:
        return
    urn, kind = _urn(table, dialect), statement.args.get("kind")
    queries = [statement] if isinstance(statement.expression, exp.Query) else []
    match statement:
        case exp.Create() if kind in ("TABLE", "VIEW") and not statement.find(
            exp.TemporaryProperty
        ):
            declared = [found for found in subject.expressions if isinstance(found, exp.ColumnDef)]
            columns = [_column(found, dialect) for found in declared]
            definitions[urn] = _Definition(kind == "VIEW", columns, queries)
        case exp.Insert() if urn in definitions:
            definitions[urn].queries += queries
        case exp.Alter() if urn in definitions:
            for action in statement.args["actions"]:
                definitions[urn].columns = _altered(definitions[urn].columns, action, dialect)
        case exp.Drop() if kind in ("TABLE", "VIEW"):
            definitions.pop(urn, None)


def _column(definition: exp.ColumnDef, dialect: str) -> Column:
    return Column(
        name=definition.name, type=definition.kind.sql(dialect) if definition.kind else ""
    )


def _altered(columns: list[Column], action: exp.Expr, dialect: str) -> list[Column]:
    if isinstance(action, exp.ColumnDef):
        return [*columns, _column(action, dialect)]
    name = action.this.name.lower() if isinstance(action.this, exp.Expr) else None
    if isinstance(action, exp.Drop) and action.kind == "COLUMN":
        return [column for column in columns if column.name.lower() != name]
    change = {}
    if isinstance(action, exp.RenameColumn):
        change = {"name": action.args["to"].name}
    elif isinstance(action, exp.AlterColumn) and action.args.get("dtype"):
        change = {"type": action.args["dtype"].sql(dialect)}
    return [
        column.replace(**change) if column.name.lower() == name else column for column in columns
    ]


def _tables(
    definitions: dict[str, _Definition], known: dict[str, Table], dialect: str
) -> Iterator[Table]:
    resolver = SchemaResolver(platform=platform_of(dialect))
    for urn, found in (known | definitions).items():
        if found.columns:
            resolver.add_raw_schema_info(urn, {c.name: c.type for c in found.columns})
    for urn in _sources_first(definitions, dialect):
        table = _table(urn, definitions[urn], resolver, dialect)
        resolver.add_raw_schema_info(urn, {c.name: c.type for c in table.columns})
        if urn not in known:
            yield table
    resolver.close()


def _sources_first(definitions: dict[str, _Definition], dialect: str) -> list[str]:
    """Each table after those that it reads, since `select *` needs their columns."""
    waiting = {
        urn: {
            _urn(table, dialect)
            for query in definition.queries
            for table in query.expression.find_all(exp.Table)
            if table.name
        }
        for urn, definition in definitions.items()
    }
    order: list[str] = []
    while waiting:
        free = [urn for urn, reads in waiting.items() if waiting.keys().isdisjoint(reads)]
        for urn in free or [next(iter(waiting))]:  # a cycle is cut anywhere
            order.append(urn)
            del waiting[urn]
    return order


def _table(urn: str, definition: _Definition, resolver: SchemaResolver, dialect: str) -> Table:
    upstreams: set[str] = set()
    sources: dict[str, list[tuple[str, str]]] = {}
    inferred = []
    for query in definition.queries:
        lineage = sqlglot_lineage(query.sql(dialect), resolver, override_dialect=dialect)
        upstreams |= set(lineage.in_tables) - {urn}
        for edge in lineage.column_lineage or ():
            made = edge.downstream
            inferred.append(Column(name=made.column, type=made.native_column_type or ""))
            sources.setdefault(made.column, []).extend((u.table, u.column) for u in edge.upstreams)
    columns = definition.columns or list({column.name: column for column in inferred}.values())
    return Table(urn, columns, definition.is_view, sorted(upstreams), sources)
