"""The tables, columns and lineage that a project's SQL statements tell."""

import logging
import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from datahub.sql_parsing.schema_resolver import SchemaResolver
from datahub.sql_parsing.sqlglot_lineage import sqlglot_lineage
from sqlglot import exp

from devstack.files import read_text
from devstack.projects.definitions import TableDefinition, replay, table_urn
from devstack.projects.folder import ProjectFolder
from devstack.projects.metadata import ProjectMetadata, Table, platform_of
from tidegate.catalog.model import Column
from tidegate.code.sql.dialects import LIKELY_DIALECTS, rules_to_try
from tidegate.code.sql.script import Statement, read_script
from tidegate.core.wording import clipped, listed

# Most engines' plain SQL is also PostgreSQL's, so it is the first guess.
_GUESSES = tuple(dict.fromkeys(("postgres", *LIKELY_DIALECTS)))


def describe_sql(project: ProjectFolder, into: ProjectMetadata) -> None:
    """Add the tables that a project's SQL files create to `into`, with their lineage."""
    for library in ("sqlglot", "datahub"):  # they log each statement that they cannot read
        logging.getLogger(library).setLevel(logging.CRITICAL)
    paths = [path for path in project.plain_sql if (project.folder / path).is_file()]
    texts = {path: read_text(project.folder / path) for path in sorted(paths, key=_numerically)}
    if into.dialect is None:
        into.dialect = _likeliest_dialect(texts.values())
        into.notes.append(f"The SQL was read as {into.dialect}. If it is not, pass --dialect.")
    scripts = {path: _parse(text, into.dialect) for path, text in texts.items()}
    if unread := [str(path) for path, script in scripts.items() if any(s.failure for s in script)]:
        into.notes.append(
            f"Statements that cannot be read as {into.dialect} SQL were not ingested, "
            f"in {clipped(listed(unread), 400)}."
        )
    trees = (each.tree for script in scripts.values() for each in script if each.tree)
    definitions = replay(trees, into.dialect)
    if not definitions and not project.dbt_roots:
        into.notes.append("Nothing was ingested: no file has a CREATE TABLE or CREATE VIEW.")
    known = {table.urn: table for table in into.tables}
    into.tables += _tables(definitions, known, into.dialect)


def _numerically(path: PurePosixPath) -> str:
    """Migration 10 follows migration 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _likeliest_dialect(texts: Collection[str]) -> str:
    failures = {}
    for dialect in _GUESSES:
        failures[dialect] = sum(bool(s.failure) for text in texts for s in _parse(text, dialect))
        if not failures[dialect]:
            break
    return min(failures, key=failures.__getitem__)


def _parse(text: str, dialect: str) -> list[Statement]:
    return read_script(text, rules_to_try(dialect), None)


def _tables(
    definitions: dict[str, TableDefinition], known: dict[str, Table], dialect: str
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


def _sources_first(definitions: dict[str, TableDefinition], dialect: str) -> list[str]:
    """Each table after those that it reads, since `select *` needs their columns."""
    waiting = {
        urn: {
            table_urn(table, dialect)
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


def _table(urn: str, definition: TableDefinition, resolver: SchemaResolver, dialect: str) -> Table:
    upstreams: set[str] = set()
    sources: dict[str, list[tuple[str, str]]] = {}
    inferred = []
    for query in definition.queries:
        lineage = sqlglot_lineage(query.sql(dialect), resolver, override_dialect=dialect)
        upstreams |= set(lineage.in_tables) - {urn}
        edges = lineage.column_lineage or []
        names = definition.column_names
        if len(names) != len(edges):
            names = [edge.downstream.column for edge in edges]
        for name, edge in zip(names, edges, strict=True):
            inferred.append(Column(name=name, type=edge.downstream.native_column_type or ""))
            sources.setdefault(name, []).extend((u.table, u.column) for u in edge.upstreams)
    columns = definition.columns or list({column.name: column for column in inferred}.values())
    return Table(urn, columns, definition.is_view, sorted(upstreams), sources)
