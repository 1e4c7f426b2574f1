"""The tables, columns and lineage that a project's SQL statements tell."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from datahub.sql_parsing.schema_resolver import SchemaResolver
from datahub.sql_parsing.sqlglot_lineage import sqlglot_lineage
from sqlglot import exp

from devstack.files import read_text
from devstack.projects.folder import ProjectFolder
from devstack.projects.metadata import ProjectMetadata, Table, dataset_urn, platform_of
from tidegate.catalog.model import Column
from tidegate.code.ddl.migrations import in_running_order, without_undo_section
from tidegate.code.ddl.schema import Parser, Schema
from tidegate.code.ddl.tables import Step
from tidegate.code.ddl.tables import Table as DdlTable
from tidegate.code.files import SourceFile
from tidegate.code.sql.dialects import LIKELY_DIALECTS, rules_to_try
from tidegate.code.sql.script import read_script
from tidegate.code.sql.sources import table_path, target_of
from tidegate.core.encoding import Encoding
from tidegate.core.table_name import TableName
from tidegate.core.wording import clipped, listed

# Most engines' plain SQL is also PostgreSQL's, so it is the first guess.
_GUESSES = tuple(dict.fromkeys(("postgres", *LIKELY_DIALECTS)))


class _Definition(NamedTuple):
    table: DdlTable
    queries: list[exp.Expr]
    """The statements that fill it from other tables."""


def describe_sql(project: ProjectFolder, into: ProjectMetadata) -> None:
    """Add the tables that a project's SQL files create to `into`, with their lineage."""
    for library in ("sqlglot", "datahub"):  # they log each statement that they cannot read
        logging.getLogger(library).setLevel(logging.CRITICAL)
    locations = filter(Path.is_file, (project.folder / path for path in project.plain_sql))
    texts = {each: read_text(each) for each in locations}
    if into.dialect is None:
        into.dialect = _likeliest_dialect(texts.values())
        into.notes.append(f"The SQL was read as {into.dialect}. If it is not, pass --dialect.")
    parse = _parser(into.dialect)
    files = (SourceFile(each, texts[each], Encoding()) for each in in_running_order(texts, ()))
    steps = [Step(file, each) for file in files for each in parse(without_undo_section(file.text))]
    failed = dict.fromkeys(step.file.location for step in steps if step.statement.failure)
    if unread := [str(each.relative_to(project.folder)) for each in failed]:
        into.notes.append(
            f"Statements that cannot be read as {into.dialect} SQL were not ingested, "
            f"in {clipped(listed(unread), 400)}."
        )
    definitions = _definitions(steps, into.dialect)
    if not definitions and not project.dbt_roots:
        into.notes.append("Nothing was ingested: no file has a CREATE TABLE or CREATE VIEW.")
    known = {table.urn: table for table in into.tables}
    into.tables += _tables(definitions, known, into.dialect)


def _likeliest_dialect(texts: Collection[str]) -> str:
    failures = {}
    for dialect in _GUESSES:
        failures[dialect] = sum(bool(s.failure) for text in texts for s in _parser(dialect)(text))
        if not failures[dialect]:
            break
    return min(failures, key=failures.__getitem__)


def _parser(dialect: str) -> Parser:
    return partial(read_script, dialects=rules_to_try(dialect), mention=None)


def _urn(name: TableName, dialect: str) -> str:
    return dataset_urn(platform_of(dialect), name)


def _definitions(steps: list[Step], dialect: str) -> dict[str, _Definition]:
    """Replay the DDL, and give each table that remains, by URN."""
    schema = Schema(_parser(dialect))
    inserts: dict[Step | None, list[exp.Expr]] = defaultdict(list)

    def apply(step: Step) -> bool:
        """Returns False for a statement that changes a table that is not defined yet."""
        tree = step.statement.tree
        if tree is None or tree.find(exp.TemporaryProperty):
            return True
        table = schema.tables.get(target_of(tree).folded())
        if not isinstance(tree, exp.Create) and (table is None or table.is_dropped):
            return isinstance(tree, exp.Drop)
        if table and isinstance(tree, exp.Insert) and isinstance(tree.expression, exp.Query):
            inserts[table.definition].append(tree)
        schema.apply(step)
        return True

    # The order of the files need not be the order in which they are run.
    for early in [step for step in steps if not apply(step)]:
        apply(early)
    return {
        _urn(name, dialect): _Definition(table, [*_own_query(table), *inserts[table.definition]])
        for name, table in schema.tables.items()
        if not table.is_dropped
    }


def _own_query(table: DdlTable) -> list[exp.Expr]:
    tree = table.definition.statement.tree if table.definition else None
    return [tree if isinstance(tree, exp.Create) else table.query] if table.query else []


def _tables(
    definitions: dict[str, _Definition], known: dict[str, Table], dialect: str
) -> Iterator[Table]:
    resolver = SchemaResolver(platform=platform_of(dialect))
    listed = {urn: {c.name: c.type for c in table.columns} for urn, table in known.items()}
    listed |= {urn: _types(each.table, dialect) for urn, each in definitions.items()}
    for urn, types in listed.items():
        if types:
            resolver.add_raw_schema_info(urn, types)
    for urn in _sources_first(definitions, dialect):
        table = _table(urn, definitions[urn], resolver, dialect)
        resolver.add_raw_schema_info(urn, {c.name: c.type for c in table.columns})
        if urn not in known:
            yield table
    resolver.close()


def _types(table: DdlTable, dialect: str) -> dict[str, str]:
    return {each.name: each.data_type.sql(dialect) for each in table.columns if each.data_type}


def _sources_first(definitions: dict[str, _Definition], dialect: str) -> list[str]:
    """Each table after those that it reads, since `select *` needs their columns."""
    waiting = {
        urn: {
            _urn(table_path(table), dialect)
            for query in definition.queries
            for table in query.find_all(exp.Table)
            if table_path(table)
        }
        - {urn}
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
    table, types = definition.table, {}
    for query in definition.queries:
        lineage = sqlglot_lineage(query.sql(dialect), resolver, override_dialect=dialect)
        upstreams |= set(lineage.in_tables) - {urn}
        edges = lineage.column_lineage or []
        # The names in `create view v (a, b)` replace those of its query.
        names = [each.name for each in table.columns if not each.data_type]
        if len(names) != len(edges):
            names = [edge.downstream.column for edge in edges]
        for name, edge in zip(names, edges, strict=True):
            types[name] = edge.downstream.native_column_type or ""
            sources.setdefault(name, []).extend((u.table, u.column) for u in edge.upstreams)
    types |= _types(table, dialect)
    columns = [Column(name=name, type=types.get(name, "")) for name in table.names(list(sources))]
    return Table(urn, columns, table.is_view, sorted(upstreams), sources)
