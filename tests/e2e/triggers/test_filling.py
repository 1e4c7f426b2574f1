"""A loader adds a column and stops filling the old one, and nobody tells tidegate."""

import json
import subprocess
import sys

import duckdb
import pytest

from devstack.tools import dbt, run, tool_environment
from tests.e2e.test_converging import finish
from tests.integration.connectors.conftest import PIPELINE, connectors  # noqa: F401
from tests.support.datahub import dataset_urn
from tests.support.world import eventually

pytestmark = pytest.mark.slow

# DuckDB's driver cannot reflect a table under the SQLAlchemy that the other connectors use.
DRIVER = ["duckdb-engine==0.17.0", "sqlalchemy==2.0.36", f"duckdb=={duckdb.__version__}"]
LOAD = """
import dlt, json, sys
pipeline = dlt.pipeline(
    "loader", "state", destination=dlt.destinations.duckdb("shop.duckdb"), dataset_name="raw"
)
pipeline.run(json.loads(sys.argv[1]), table_name="sales")
"""
PROJECT = {
    "dbt_project.yml": "name: shop\nprofile: shop\n",
    "models/sources.yml": "sources:\n  - {name: raw, database: shop, tables: [{name: sales}]}\n",
    "models/stg_sales.sql": "select id, country, amount from {{ source('raw', 'sales') }}\n",
    "models/revenue.sql": (
        "select country, sum(amount) as revenue from {{ ref('stg_sales') }} group by country\n"
    ),
}


def sales(ids, field, **more):
    return [{"id": n, "country": ("de", "fr")[n % 2], field: n * 10, **more} for n in ids]


@pytest.fixture
def shop(world):
    world.table = "shop.raw.sales"
    world.urn = dataset_urn(world.table, "duckdb")
    world.config["watch"] |= {"fill_every": "500ms"}
    return world


def in_folder(world, python, script, argument, **env):
    env = tool_environment() | {"HOME": str(world.folder), "PYTHONPATH": ""} | env
    done = run([python, "-c", script, json.dumps(argument)], world.folder, env)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]


def load(world, rows):
    in_folder(world, sys.executable, LOAD, rows, RUNTIME__DLTHUB_TELEMETRY="false")


@pytest.fixture
def ingest(shop, connectors):  # noqa: F811
    """Runs DataHub's `sqlalchemy` connector, with its profiler."""
    driver = shop.folder / "driver"
    wanted = ["install", "--quiet", "--no-deps", "--target", driver, *DRIVER]
    uv = [sys.executable, "-m", "uv", "pip", *wanted, "--system-certs", "--python", connectors]
    if subprocess.run(uv).returncode:
        subprocess.run([connectors, "-m", "pip", *wanted], check=True)
    source = {
        "platform": "duckdb",
        "connect_uri": "duckdb:///shop.duckdb",
        "include_views": False,
        "table_pattern": {"allow": [shop.table]},
        "profiling": {"enabled": True},
    }
    sink = {"server": shop.datahub.url, "token": shop.datahub.token}
    recipe = {
        "source": {"type": "sqlalchemy", "config": source},
        "sink": {"type": "datahub-rest", "config": sink},
    }
    return lambda: in_folder(shop, connectors, PIPELINE, recipe, PYTHONPATH=str(driver))


def revenue(world, repository):
    """Build the repository's main branch with dbt, and read the mart."""
    project, file = world.folder / "project", world.folder / "shop.duckdb"
    (project / "models").mkdir(parents=True, exist_ok=True)
    for path in PROJECT:
        (project / path).write_bytes(world.gitea.read(repository, path))
    target = {"target": "dev", "outputs": {"dev": {"type": "duckdb", "path": str(file)}}}
    (project / "profiles.yml").write_text(json.dumps({"shop": target}))
    built = dbt("build", project=project, profiles=project)
    assert built.returncode == 0, built.stdout
    with duckdb.connect(file, read_only=True) as session:
        return dict(session.sql("select country, revenue from main.revenue").fetchall())


def totals(ids):
    return {"de": 10 * sum(ids[::2]), "fr": 10 * sum(ids[1::2])}


@pytest.mark.timeout(600)
def test_a_field_that_is_renamed_before_dlt_is_repaired_from_ingestion_alone(shop, ingest):
    repository = shop.repository(PROJECT, dialect="duckdb")
    load(shop, sales(range(40), "amount"))
    ingest()
    shop.start_worker()
    with shop.watching():
        load(shop, sales(range(40, 60), "total_amount", country_name="ordinary"))
        ingest()
        [shop.run_id] = shop.runs(1)
        shown = shop.awaiting("the merge of")
    numbers = "from 40 to 60 rows, amount from 40 to 40 values, and total_amount from 0 to 20"
    [pull], [ticket] = shop.gitea.pull_requests(repository), shop.jira.tickets()
    for text in (pull["body"], str(ticket), shop.tidegate("show", shop.run_id).stdout):
        assert numbers in " ".join(text.replace("\\", "").split())
    assert len(shown["changes"]) == 1
    assert revenue(shop, repository) == totals(range(40))  # green, and wrong

    finish(shop, repository)
    load(shop, sales(range(60, 70), "total_amount"))
    assert revenue(shop, repository) == totals(range(70))
    assert list(shop.runs(1)) == [shop.run_id]


def test_sweeps_count_in_the_warehouse_and_find_a_second_column_after_the_first(shop):
    def execute(sql):
        with duckdb.connect(shop.folder / "shop.duckdb") as session:
            session.execute(sql)

    def arrive(columns):
        values = ", ".join("1" for _ in columns.split(","))
        execute(f"insert into raw.sales ({columns}) select {values} from range(50)")

    def swept():
        return shop.scheduled("sweep")["started"]

    columns = dict.fromkeys(("amount", "fee", "order_amount", "service_fee"), "integer")
    execute(f"create schema raw; create table raw.sales ({' int, '.join(columns)} int)")
    arrive("amount, fee")
    shop.config["warehouse"] = {
        "platform": "duckdb",
        "database_file": shop.folder / "shop.duckdb",
        "allowlist": ["shop.raw.*"],
    }
    repository = shop.repository({"report.sql": "select amount, fee from raw.sales\n"})
    shop.ingest(dict(list(columns.items())[:2]), platform="duckdb")
    shop.ingest(columns, platform="duckdb")
    shop.start_worker()
    assert swept() == []
    assert "columns_watched" in shop.log

    shop.stop_worker()
    arrive("order_amount, fee, service_fee")
    shop.start_worker()
    [shop.run_id] = eventually(swept)
    assert "amount from 50 to 50 values" in str(finish(shop, repository)["changes"])
    assert "service_fee" not in shop.gitea.read(repository, "report.sql").decode()

    arrive("order_amount, service_fee")
    [shop.run_id] = eventually(swept)
    finish(shop, repository)
    repaired = shop.gitea.read(repository, "report.sql").decode()
    with duckdb.connect(shop.folder / "shop.duckdb") as session:
        assert session.sql(repaired).fetchall() == [(1, 1)] * 150


def test_the_log_says_when_nothing_can_tell(world):
    world.config["watch"] |= {"fill_every": "200ms", "fill_period": "1s"}
    with world.watching():
        before = {"id": "integer", "customer": "text", "amount": "numeric", "placed_on": "date"}
        world.ingest(before | {"total_amount": "numeric"})
        eventually(lambda: "still_watched=False" in world.log)
    assert "no profile or warehouse count shows both columns" in world.log
    assert "run_started" not in world.log
