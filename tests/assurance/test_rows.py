"""Real dbt on DuckDB: after each phase the build is green, and no consumer's rows have changed."""

import subprocess
import sys

import duckdb

from tests.assurance.repositories import COLUMNS, ORDERS, dbt_project, merge, request

# One process for all builds, since importing dbt costs more than running it.
BUILDS = """
import sys
from dbt.cli.main import dbtRunner
for folder in sys.argv[1:]:
    places = ["--project-dir", folder, "--profiles-dir", folder]
    if not dbtRunner().invoke(["build", "-q", "--target-path", "../target", *places]).success:
        sys.exit(f"The build of {folder} failed.")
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
    local: {type: duckdb, path: shop.duckdb}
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
TABLES = ("orders", "everything", "over_budget")


def keeping_copies(phase):
    copies = (f"create table raw.{phase}_{name} as from main.{name}" for name in TABLES)
    return f"{FILES['dbt_project.yml']}on-run-end: ['{'; '.join(copies)}']\n"


def test_every_phase_builds_and_keeps_the_consumers_rows(tmp_path):
    phases = ("before", "expand", "migrate", "contract", "again")
    files = dict(FILES)
    for phase in phases:
        folder = dbt_project(tmp_path / phase, files)
        if phase not in ("before", "again"):
            files |= merge(folder, request(), phase)
            files = {path: text for path, text in files.items() if text}
        (folder / "dbt_project.yml").write_text(keeping_copies(phase))
    with duckdb.connect(tmp_path / "shop.duckdb") as warehouse:
        warehouse.execute(WAREHOUSE)

    command = [sys.executable, "-c", BUILDS, *(tmp_path / phase for phase in phases)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    with duckdb.connect(tmp_path / "shop.duckdb") as warehouse:

        def seen(phase, name):
            relation = warehouse.sql(f"from raw.{phase}_{name} order by id")
            return relation.columns, relation.fetchall()

        for phase in phases:
            assert seen(phase, "everything") == ([*COLUMNS], [(1, 5, "new"), (2, 9, "paid")])
            assert seen(phase, "over_budget") == (["id", "excess"], [(1, 2), (2, 5)])
        assert seen("expand", "orders")[0] == [*COLUMNS, "total"]
        assert seen("again", "orders") == (
            ["id", "status", "total"],
            [(1, "new", 5), (2, "paid", 9)],
        )
