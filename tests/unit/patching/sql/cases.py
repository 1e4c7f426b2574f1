"""Reads the case files in tests/fixtures/sql, and runs SQL on their tables.

    === title | options
    the SQL
    --- patched, broad, manual or unaffected
    the patched SQL, or one `line: reason` for each problem

Unless the options say otherwise, `orders.amount` becomes `total`, on DuckDB, with every schema.
"""

import argparse
import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import duckdb

from tidegate.code.edits import apply_splices, line_of
from tidegate.core.changes import Drop, Rename, Retype, parse_changes
from tidegate.patching.model import PatchRequest

FIXTURES = Path(__file__).parents[3] / "fixtures" / "sql"

_OPTIONS = argparse.ArgumentParser()
_OPTIONS.add_argument("--table", default="orders")
_OPTIONS.add_argument("--dialect", default="duckdb")
_OPTIONS.add_argument("--schemas", choices=["all", "target", "none"], default="all")
_OPTIONS.add_argument("--no-run", action="store_true")
_OPTIONS.add_argument("--run-on-postgres", action="store_true")
for _flag in ("--rename", "--drop", "--retype"):
    _OPTIONS.add_argument(_flag, action="append", default=[])


@dataclass(frozen=True)
class Case:
    title: str
    options: str
    sql: str
    verdict: str
    expected: str

    @property
    def runs(self):
        return not ("--no-run" in self.options or self.runs_on_postgres or self.verdict == "manual")

    @property
    def runs_on_postgres(self):
        return "--run-on-postgres" in self.options


def read_cases():
    for path in sorted(FIXTURES.glob("*.cases")):
        for block in ("\n" + path.read_text()).split("\n=== ")[1:]:
            header, _, body = block.partition("\n")
            title, _, options = header.partition(" | ")
            sql, _, answer = body.partition("\n--- ")
            verdict, _, expected = answer.partition("\n")
            yield Case(f"{path.stem}: {title}", options, sql, verdict, expected.rstrip("\n"))


def request_for(options=""):
    chosen = _OPTIONS.parse_args(shlex.split(options))
    changes = parse_changes(chosen.rename, chosen.drop, chosen.retype)
    known = {"all": _schemas(), "target": {"orders": _schemas()["orders"]}, "none": {}}
    return PatchRequest(
        table=chosen.table,
        changes=changes or parse_changes(["amount:total"]),
        dialect=chosen.dialect or None,
        schemas=known[chosen.schemas],
    )


def describe(sql, outcome):
    """The verdict and the text that a case file would give for this outcome."""
    if outcome.problems:
        return "manual", "\n".join(
            f"{line_of(sql, p.offset)}: {p.reason}" for p in outcome.problems
        )
    if not outcome.splices:
        return "unaffected", ""
    return "broad" if outcome.broad else "patched", apply_splices(sql, outcome.splices)


def run(sql, changes=()):
    """The last statement's column names, types and rows once the changes have been made."""
    connection = _shop()
    connection.begin()
    try:
        if changes and "." in changes[0].column:
            field = changes[0].new_name.rpartition(".")[2]
            connection.execute(f"alter table parcels rename {changes[0].column} to {field}")
        elif changes:
            columns = ", ".join(filter(None, (_after(c, changes) for c in _schemas()["orders"])))
            connection.execute(f"create or replace table orders as select {columns} from orders")
        result = connection.execute(sql)
        header = [(name, str(kind)) for name, kind, *_ in result.description]
        return header, sorted(map(repr, result.fetchall()))
    finally:
        connection.rollback()


def _after(column, changes):
    value = name = column
    for change in changes:
        if change.column.lower() != column:
            continue
        if isinstance(change, Drop):
            return None
        if isinstance(change, Retype):
            value = f"cast({column} as {change.new_type})"
        if isinstance(change, Rename):
            name = change.new_name
    return f'{value} as "{name}"'


@cache
def _shop():
    connection = duckdb.connect(config={"threads": 1})
    connection.execute((FIXTURES / "shop.sql").read_text())
    return connection


@cache
def _schemas():
    schemas = {}
    with _shop().cursor() as cursor:
        listing = "select table_name, column_name, data_type from information_schema.columns"
        for table, column, kind in cursor.execute(
            f"{listing} order by ordinal_position"
        ).fetchall():
            schemas.setdefault(table, {})[column] = kind
    return schemas
