"""dbt does to stored tables what the cases by which `check` is tested say."""

import duckdb
import pytest
from dbt.cli.main import dbtRunner

from tests.unit.checking.branches import PROJECT, write
from tests.unit.checking.stored_cases import RUNS, SOURCE, files_of


@pytest.mark.slow
def test_dbt_does_what_the_cases_say(tmp_path):
    database = tmp_path / "shop.duckdb"
    profile = PROJECT["profiles.yml"].replace("duckdb", f"duckdb, path: '{database}'")
    write(tmp_path, PROJECT | SOURCE | {"profiles.yml": profile})
    places = ["--project-dir", str(tmp_path), "--profiles-dir", str(tmp_path)]
    quiet = ["--log-level", "none", "--no-write-json", "--no-send-anonymous-usage-stats"]
    loads = ["(1, 1.5, 1), (2, 2.5, 2)", "(2, 3.5, 3), (3, 4.5, 1)"]
    with duckdb.connect(database) as warehouse:
        for side, rows in enumerate(loads):
            warehouse.execute(
                "create or replace table orders as select id, amount, "
                f"make_timestamp(2020, 1, d, 0, 0, 0) as day from (values {rows}) t(id, amount, d)"
            )
            write(tmp_path, files_of(side))
            results = dbtRunner().invoke(["build", *places, *quiet]).result
        found = {
            each.node.name: _fate(warehouse, each.node.name)
            if each.status == "success"
            else "fails"
            for each in results
        }
    assert found == {name: case[2] for name, case in RUNS.items()}


def _fate(warehouse, table):
    """The first order has left the source, and each of the three must be there once."""
    found = warehouse.execute(f"select * from {table}")
    rows = [
        dict(zip((each[0] for each in found.description), row, strict=True))
        for row in found.fetchall()
    ]
    current = [each for each in rows if each.get("dbt_valid_to") is None]
    amounts = [each.get("total", each.get("amount")) for each in current if each["id"] == 1]
    return "runs" if amounts == [1.5] and len(current) == 3 else "loses"
