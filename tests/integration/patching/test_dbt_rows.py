"""The contract, checked with dbt on DuckDB: a green build proves nothing, so rows are compared."""

import shutil
import subprocess
import sys
from pathlib import Path

import duckdb

from tests.unit.patching.folders import patched

PROJECT = Path(__file__).parents[2] / "fixtures" / "dbt" / "library"
WAREHOUSE = """
create schema raw;
create table raw.tbl_loans as
    from (values (1, 1, 7), (2, 1, 21), (3, 2, 30)) t(id, member_id, days);
create table raw.members as
    from (values (1, 'reader', 100), (2, 'student', 200)) t(id, name, term);
"""


def build(folder, preparation):
    database = folder / "library.duckdb"
    with duckdb.connect(database) as warehouse:
        warehouse.execute(preparation)
    command = [Path(sys.executable).with_name("dbt"), "build"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    with duckdb.connect(database) as warehouse:
        tables = {
            name: warehouse.table(name) for (name,) in warehouse.sql("show tables").fetchall()
        }
        return {name: (table.columns, sorted(table.fetchall())) for name, table in tables.items()}


def test_every_model_keeps_its_columns_and_rows(tmp_path):
    folder = shutil.copytree(PROJECT, tmp_path / "library")
    before = build(folder, WAREHOUSE)
    assert before["filled"] == (["id", "days"], [(1, 7), (2, 21), (3, 30)])

    # The new name is one that the joined table has too.
    patched(folder, table="library.raw.tbl_loans", renames=["days:term"], dialect=None)

    assert build(folder, "alter table raw.tbl_loans rename days to term") == before
