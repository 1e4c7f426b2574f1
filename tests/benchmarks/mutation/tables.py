"""Makes a mutation in DuckDB, and takes it back."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import duckdb

from tests.benchmarks.mutation.subject import Mutation
from tidegate.core.changes import Schemas


@contextmanager
def mutated(
    connection: duckdb.DuckDBPyConnection, mutation: Mutation, schemas: Schemas
) -> Iterator[None]:
    """Put each table aside, and an altered copy in its place or under its new name."""
    with ExitStack() as undo:
        for table, new in mutation.tables(schemas).items():
            *schema, name = table.split(".")
            aside, copy = _quoted(*schema, f"{name}__aside"), _quoted(*new.split("."))
            connection.execute(
                f"alter table {_quoted(*schema, name)} rename to {_quoted(f'{name}__aside')}"
            )
            undo.callback(connection.execute, f"alter table {aside} rename to {_quoted(name)}")
            if "." in new:
                connection.execute(f"create schema if not exists {_quoted(new.split('.')[0])}")
            connection.execute(f"create table {copy} as select {_columns(mutation)} from {aside}")
            undo.callback(connection.execute, f"drop table {copy}")
        yield


def _columns(mutation: Mutation) -> str:
    """Of a superseded column, every second row has its value in the new column alone."""
    old, new = _quoted(mutation.column), _quoted(mutation.new_name)
    return {
        "rename": f"* rename ({old} as {new})",
        "move": "*",
        "supersede": f"* replace (if(rowid % 2 = 1, {old}, null) as {old}),"
        f" if(rowid % 2 = 0, {old}, null) as {new}",
    }[mutation.kind]


def _quoted(*parts: str) -> str:
    return ".".join('"' + each.replace('"', '""') + '"' for each in parts)
