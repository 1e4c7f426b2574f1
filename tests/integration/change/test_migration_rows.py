"""Real dbt on DuckDB: after each phase the build is green, and no consumer's rows have changed."""

import shutil
import subprocess
import sys

import duckdb
import pytest

from tests.unit.change.migration.repositories import COLUMNS, ORDERS, dbt_project, merge, request
from tidegate.change.migration.package import edit_phase

# One process and one folder for all builds: importing dbt and parsing afresh cost the most.
BUILDS = """
import pathlib, shutil, sys
import duckdb
from dbt.cli.main import dbtRunner
for phase in sys.argv[1:]:
    shutil.rmtree("tests", ignore_errors=True)
    shutil.copytree(phase, ".", dirs_exist_ok=True)
    if by_hand := pathlib.Path(phase, "by_hand.txt").read_text():
        with duckdb.connect("shop.duckdb") as warehouse:
            warehouse.execute(by_hand)
    if not dbtRunner().invoke(["build", "-q", "--log-level-file", "none"]).success:
        sys.exit(f"The build after {phase} failed.")
    shutil.copy("shop.duckdb", phase)
"""
FILES = {
    "dbt_project.yml": """\
name: shop
profile: shop
flags: {send_anonymous_usage_stats: false}
""",
    "profiles.yml": """\
shop:
  target: local
  outputs:
    local: {type: duckdb, path: shop.duckdb, keep_open: false}
""",
    # Each run loads only the last row again, so the others depend on the backfill.
    "models/orders.sql": """\
{{ config(materialized='incremental', unique_key='amount') }}
select id, cents as amount, status
from raw.sales
{% if is_incremental() %}
where cents >= (select max(amount) from {{ this }})
{% endif %}
""",
    "models/orders.yml": """\
models:
  - name: orders
    columns:
      - name: amount
        data_tests: [not_null]
""",
    "models/everything.sql": f"select * from {ORDERS}",
    "models/over_budget.sql": f"""\
select o.id, amount - total as excess from {ORDERS} o join raw.budgets b on o.id = b.id
""",
}
WAREHOUSE = """
create schema raw;
create table raw.sales as from (values (1, 5, 'new'), (2, 9, 'paid')) t(id, cents, status);
create table raw.budgets as from (values (1, 3), (2, 4)) t(id, total);
"""


@pytest.mark.parametrize(
    "mode",
    [
        "fail",
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in ("", "ignore", "append_new_columns", "sync_all_columns")
        ),
    ],
)
def test_every_phase_builds_and_keeps_the_consumers_rows(tmp_path, mode):
    setting = f", on_schema_change='{mode}')" if mode else ")"
    model = FILES["models/orders.sql"].replace(")", setting, 1)
    folder = dbt_project(tmp_path / "repository", FILES | {"models/orders.sql": model})
    phases = ("before", "expand", "migrate", "contract")
    for phase in phases:
        # The source forgets a row, so that only the stored table has it.
        by_hand = ["delete from raw.sales where id = 1;"] if phase == "expand" else []
        if phase != "before":
            steps = edit_phase(folder, request(), phase).steps
            by_hand += [each.command for each in steps if not each.command.startswith("dbt ")]
            assert merge(folder, request(), phase)
        shutil.copytree(folder, tmp_path / phase)
        (tmp_path / phase / "by_hand.txt").write_text("".join(by_hand))
    with duckdb.connect(tmp_path / "shop.duckdb") as warehouse:
        warehouse.execute(WAREHOUSE)

    command = [sys.executable, "-c", BUILDS, *phases]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    def seen(phase, table):
        with duckdb.connect(tmp_path / phase / "shop.duckdb") as warehouse:
            relation = warehouse.sql(f"from {table} order by id")
            return relation.columns, relation.fetchall()

    for phase in phases:
        assert seen(phase, "everything") == ([*COLUMNS], [(1, 5, "new"), (2, 9, "paid")])
        assert seen(phase, "over_budget") == (["id", "excess"], [(1, 2), (2, 5)])
    assert seen("expand", "orders")[0] == [*COLUMNS, "total"]
    assert seen("contract", "orders") == (
        ["id", "status", "total"],
        [(1, "new", 5), (2, "paid", 9)],
    )
    assert (folder / "models/orders.sql").read_text() == model.replace("amount", "total")
