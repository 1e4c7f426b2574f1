"""The `dbt` connector, on what real dbt writes when it builds a project on DuckDB."""

import json
import shutil
from datetime import datetime
from textwrap import dedent

import duckdb
import pytest

from devstack.tools import dbt
from tests.support.datahub import datahub_standin, dataset_urn

pytestmark = pytest.mark.slow

PROJECT = {
    "dbt_project.yml": "{name: shop, profile: shop, models: {+materialized: table}}",
    "profiles.yml": "shop: {target: local, outputs: {local: {type: duckdb, path: shop.duckdb}}}",
    "models/schema.yml": """
        sources: [{name: raw, schema: main, tables: [{name: orders}]}]
        models:
        - name: paid
          config: {meta: {owner: ada}}
          columns: [{name: id, data_tests: [unique]}]
        exposures:
        - {name: board, type: dashboard, owner: {name: ada}, depends_on: [ref('revenue')]}
    """,
    "models/valid.sql": "{{ config(materialized='ephemeral') }}"
    "select id, amount, status from {{ source('raw', 'orders') }} where id > 0",
    "models/paid.sql": "select id, amount as total from {{ ref('valid') }} where status = 'paid'",
    "models/revenue.sql": "select sum(total) as revenue from {{ ref('paid') }}",
    "models/forgotten.sql": "{{ config(alias='old_report') }}select id from {{ ref('step') }}",
    "models/step.sql": "{{ config(materialized='ephemeral') }}select id from {{ ref('old_base') }}",
    "models/old_base.sql": "select id from {{ ref('paid') }}",
}
TABLES = ("orders", "paid", "revenue", "old_base", "old_report")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "models").mkdir()
    for name, text in PROJECT.items():
        (folder / name).write_text(dedent(text))
    return folder


@pytest.fixture(scope="module")
def hub(project, ingest):
    def after(sql, *commands):
        with duckdb.connect(project / "shop.duckdb") as warehouse:
            warehouse.execute(sql)
        for command in commands:
            done = dbt(*command.split(), project=project, profiles=project)
            assert done.returncode == 0, done.stdout
            if command == "build":  # `docs generate` overwrites the results
                shutil.copy(project / "target/run_results.json", project)
        files = {
            f"{name}_path": project / f"target/{name}.json" for name in ("manifest", "catalog")
        }
        results = [project / "run_results.json"]
        ingest(hub, "dbt", **files, run_results_paths=results, target_platform="duckdb")

    with datahub_standin() as hub:
        orders = "create table orders (id int, amount int, status text, note text)"
        after(orders, "build", "docs generate")
        after("alter table orders rename note to order_note", "docs generate")
        yield hub


async def test_a_model_and_its_table_are_one(catalog):
    table = await catalog.resolve("paid")
    assert table.urns == tuple(dataset_urn("shop.main.paid", each) for each in ("duckdb", "dbt"))
    assert table.owners == ("urn:li:corpuser:ada",)


async def test_a_column_is_traced_from_a_source_through_an_ephemeral_model(catalog):
    impact = await catalog.downstream(await catalog.resolve("main.orders"), ["amount"])
    assert {(e.dbt_unique_id, e.precision) for e in impact.consumers} == {
        ("source.shop.raw.orders", "column"),
        ("model.shop.valid", "column"),
        ("model.shop.paid", "column"),
        ("model.shop.revenue", "column"),
        ("model.shop.old_base", "dataset"),
        ("model.shop.step", "dataset"),
        ("model.shop.forgotten", "dataset"),
        ("exposure.shop.board", "dataset"),
    }


async def test_drift_is_seen_in_dbts_catalog_where_no_connector_reads_the_warehouse(drift):
    assert await drift("main.orders") == ["note renamed to order_note"]
    assert await drift("paid") == []


def test_without_usage_nothing_is_called_unused(scan):
    found = scan()
    verdicts = [found[f"shop.main.{name}"]["verdict"] for name in TABLES]
    assert verdicts == ["in_use", "in_use", "in_use", "unknown", "unknown"]


@pytest.fixture
def found(hub, scan):
    """The scan, once some other ingestion has said that nobody queries any of the tables."""
    tables = [dataset_urn(f"shop.main.{name}", "duckdb") for name in TABLES]
    for urn in tables:
        hub.usage(urn, range(2))
    return {name.removeprefix("shop.main."): entry for name, entry in scan().items()}


def test_an_unread_model_costs_what_its_build_took(found, project):
    results = json.loads((project / "run_results.json").read_text())["results"]
    [timing] = (e["timing"] for e in results if e["unique_id"] == "model.shop.forgotten")
    [step] = (each for each in timing if each["name"] == "execute")
    start, end = (datetime.fromisoformat(step[key]) for key in ("started_at", "completed_at"))
    entry = found["old_report"]
    assert entry["verdict"] == "candidate"
    assert entry["producer"]["path"] == "models/forgotten.sql"
    # The price is 1 for each second, and DataHub keeps milliseconds.
    assert entry["compute_cost"] == pytest.approx((end - start).total_seconds(), abs=0.002)
    assert entry["monthly_cost"] == entry["compute_cost"] > 0


def test_an_exposure_keeps_its_models_and_an_ephemeral_model_keeps_none(found):
    assert found["paid"]["reasons"][0].startswith("It feeds the dashboard board")
    assert found["old_base"]["verdict"] == "candidate"
    # dbt would refuse to parse an ephemeral model that refers to a disabled one.
    assert set(found["old_base"]["after"]) == {
        found[name]["urn"] for name in ("step", "old_report")
    }
    assert (found["step"]["verdict"], found["valid"]["verdict"]) == ("candidate", "in_use")
