"""Scans of what DataHub holds by default: no bucket for an idle day, and 30 days of usage."""

import asyncio
import csv
import io
import json
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from starter.cli.app import app
from tests.support.datahub import STAMP, dataset_urn, schema_metadata
from tidegate.catalog.observed import start_of_day
from tidegate.catalog.usage import DAY
from tidegate.clients.datahub import DataHubClient, DataHubReader
from tidegate.clients.http import new_http_client
from tidegate.config import load_settings
from tidegate.core.errors import Unavailable
from tidegate.finops import service

NOW = datetime.now(UTC)
CONFIGURATION = """
data_dir = "{folder}"
[datahub]
url = "{url}"
service_accounts = ["etl"]
[finops]
prices = {{ snowflake = 20 }}
compute_prices = {{ snowflake = 3 }}
"""


@pytest.fixture
def hub(fresh_datahub, tmp_path, monkeypatch):
    file = tmp_path / "tidegate.toml"
    file.write_text(CONFIGURATION.format(folder=tmp_path / "data", url=fresh_datahub.url))
    monkeypatch.setenv("TIDEGATE_CONFIG", str(file))
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", fresh_datahub.token)
    return fresh_datahub


@pytest.fixture
def short_window(monkeypatch):
    monkeypatch.setenv("TIDEGATE_FINOPS__WINDOW", "5d")


def millis(days_ago):
    return int((start_of_day(NOW) - days_ago * DAY).timestamp() * 1000)


def table(hub, name, created=STAMP["time"], **more):
    about = {"created": {"time": created}}
    return hub.dataset(name, ["id"], platform="snowflake", datasetProperties=about, **more)


def scan(days_ago=0, only=()):
    async def run():
        async with new_http_client() as http:
            return await service.scan(load_settings(), http, now=NOW - days_ago * DAY, only=only)

    return {each.dataset.table.split(".")[-1]: each for each in asyncio.run(run()).judgements}


def gate(name):
    async def run():
        settings = load_settings()
        async with new_http_client() as http:
            catalog = DataHubReader(DataHubClient(settings.datahub, http), settings.datahub)
            dataset = await catalog.resolve(dataset_urn(name, "snowflake"))
            return await service.assess_table(settings, http, dataset, now=NOW)

    return asyncio.run(run())


def live_through(hub, busy, first, last):
    """Ingest the days from `first` to `last` days ago, and let DataHub delete the old ones."""
    hub.usage(busy, range(last, first + 1), users={"ada": 5})
    hub.collect_garbage(NOW - last * DAY)


def command(*arguments):
    return CliRunner().invoke(app, ["finops", "scan", *arguments], catch_exceptions=False)


def test_weekly_scans_find_the_idle_table_and_spare_one_read_in_the_first_month(hub, monkeypatch):
    busy, once = table(hub, "db.mart.busy"), table(hub, "db.mart.once")
    table(hub, "db.mart.idle")
    hub.usage(once, [110], users={"auditor": 1})
    hub.usage(busy, [120], users={"ada": 5})
    weeks = {}
    for days_ago in range(112, -1, -7):
        live_through(hub, busy, days_ago + 7, days_ago)
        weeks[days_ago] = scan(days_ago)

    ready = (start_of_day(NOW) - 29 * DAY).date()
    for days_ago, found in weeks.items():
        expected = ("unknown", ready) if days_ago > 29 else ("candidate", None)
        assert (found["idle"].verdict, found["idle"].enough_on) == expected
    assert f"There will be enough to judge it on {ready}." in weeks[112]["idle"].reasons[0]
    assert "when other tables in its database have some" in weeks[0]["idle"].reasons[0]
    assert {found["once"].verdict for ago, found in weeks.items() if ago < 110} == {"in_use"}
    assert scan() == weeks[0]
    assert gate("db.mart.idle").may_retire
    assert "read by auditor" in gate("db.mart.once").reasons[0]
    monkeypatch.setenv("TIDEGATE_DATAHUB__SERVICE_ACCOUNTS", '["auditor"]')
    assert gate("db.mart.once").may_retire


@pytest.mark.slow
def test_days_on_which_no_scan_read_a_table_are_a_gap(hub):
    busy, outside = table(hub, "db.mart.busy"), table(hub, "db.mart.outside")
    table(hub, "db.mart.idle")
    live_through(hub, busy, 62, 56)
    scan(56)
    hub.usage(outside, [40], users={"auditor": 1})
    live_through(hub, busy, 55, 28)
    scan(28, only=["idle"])
    live_through(hub, busy, 27, 0)
    found = scan()
    assert found["idle"].observed.days == 62
    assert found["outside"].observed.days < 30
    assert "have a gap before" in found["outside"].reasons[0]


def test_a_table_that_the_ingestion_may_not_cover_stays_unknown(hub, short_window):
    hub.usage(table(hub, "db.mart.busy"), range(9), users={"ada": 5})
    for name in ("db.mart.idle", "db.mart.hidden", "db.quiet.alone", "other.mart.apart"):
        table(hub, name)
    hub.usage(dataset_urn("db.mart.hidden", "snowflake"), range(9), users={"etl": 1})
    view = {"materialized": False, "viewLanguage": "SQL", "viewLogic": "select * from MART.HIDDEN"}
    table(hub, "db.mart.untraced", viewProperties=view)
    traced = table(hub, "db.mart.traced", upstreams=[table(hub, "db.mart.behind")])
    hub.usage(traced, [2], users={"ada": 1})
    hub.dataset("db.mart.from_dbt", platform="snowflake")
    schema = {"value": schema_metadata(["id"]), "systemMetadata": {"lastObserved": millis(6)}}
    dropped = {
        "urn": hub.dataset("db.mart.dropped", platform="snowflake"),
        "schemaMetadata": schema,
    }
    hub.http.post("/openapi/v3/entity/dataset?async=false", json=[dropped]).raise_for_status()
    expected = {
        "db.mart.idle": ("candidate", "Nobody read it in the 8 days observed"),
        "db.mart.hidden": ("unknown", "The view db.mart.untraced names it"),
        "db.mart.behind": ("in_use", "feeds the table db.mart.traced"),
        "db.quiet.alone": ("unknown", "only 2 days observed"),
        "other.mart.apart": ("unknown", "No table in the database other"),
        "db.mart.from_dbt": ("unknown", "no schema of it from snowflake"),
        "db.mart.dropped": ("unknown", "The ingestion last saw it on"),
    }
    alone = {name: gate(name) for name in expected}
    together = {each.dataset.table: each for each in scan().values()}
    for name, (verdict, says) in expected.items():
        for judged in (alone[name], together[name]):
            assert (judged.verdict, says in judged.reasons[0]) == (verdict, True), judged


def ingest(hub, run, urn, aspect, value):
    entity = {"urn": urn, aspect: {"value": value, "systemMetadata": {"runId": run}}}
    hub.http.post("/openapi/v3/entity/dataset?async=false", json=[entity]).raise_for_status()


@pytest.mark.parametrize(
    ("platform", "run", "region", "verdict"),
    [
        ("snowflake", "nightly", "", "candidate"),
        pytest.param("snowflake", "another recipe", "", "unknown", marks=pytest.mark.slow),
        pytest.param("bigquery", "nightly", "EU", "candidate", marks=pytest.mark.slow),
        pytest.param("bigquery", "nightly", "asia-east1", "unknown", marks=pytest.mark.slow),
    ],
)
def test_a_silent_schema_is_observed_once_the_recipe_with_usage_ingests_it(
    hub, short_window, platform, run, region, verdict
):
    about = {"platform": platform, "datasetProperties": {"created": {"time": STAMP["time"]}}}
    busy, idle = (hub.dataset(name, **about) for name in ("db.mart.busy", "db.old.idle"))
    ingest(hub, run, idle, "schemaMetadata", schema_metadata(["id"]))
    dataset = "urn:li:container:old"
    hub.put(dataset, containerProperties={"name": "old", "customProperties": {"location": region}})
    hub.put(idle, container={"container": dataset})
    for days_ago in range(12, 0, -1):
        bucket = {"timestampMillis": millis(days_ago), "totalSqlQueries": 1}
        ingest(hub, "nightly", busy, "datasetUsageStatistics", bucket)
    assert scan(7)["idle"].verdict == "unknown"
    [found] = json.loads(command("idle", "--json").stdout)["datasets"]
    assert (found["verdict"], found["observed_days"]) == (verdict, 8 * (verdict == "candidate"))


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["bigquery", "databricks", "postgres"])
def test_a_view_without_lineage_hides_reads_on_every_platform(hub, short_window, platform):
    view = {"materialized": False, "viewLanguage": "SQL", "viewLogic": "select * from mart.hidden"}
    untraced = hub.dataset("db.mart.untraced", ["id"], platform=platform, viewProperties=view)
    hub.usage(untraced, range(9), users={"ada": 5})
    hidden = hub.dataset("db.mart.hidden", ["id"], platform=platform)
    if platform == "databricks":
        hub.usage(hidden, range(9))
    found = scan()["hidden"]
    assert found.verdict == "unknown"
    assert "The view db.mart.untraced names it" in found.reasons[0]


@pytest.mark.slow
def test_the_partitions_of_a_table_that_is_read_are_not_offered(hub, short_window):
    about = {"platform": "postgres", "datasetProperties": {"created": {"time": STAMP["time"]}}}
    hub.usage(hub.dataset("db.mart.events", ["id"], **about), range(9), users={"ada": 5})
    for name in ("events_2026_01", "events_2026_02", "events_old"):
        hub.dataset(f"db.mart.{name}", ["id"], **about)
    page = " ".join(command().stdout.split())
    assert page.count("It may be a partition of db.mart.events,") == 2
    assert "Of 4 tables: 1 unused, 2 unknown." in page


@pytest.mark.slow
def test_the_gate_reads_a_sample_of_a_large_database(hub, short_window):
    bucket = {"timestampMillis": millis(3), "totalSqlQueries": 1}
    others = (dataset_urn(f"db.mart.t{number}", "snowflake") for number in range(60))
    hub.put_many({urn: {"status": {}, "datasetUsageStatistics": bucket} for urn in others})
    hub.usage(table(hub, "db.raw.busy"), range(9), users={"ada": 5})
    hub.usage(dataset_urn("db.mart.t0", "snowflake"), [8], users={"ada": 5})
    table(hub, "db.mart.idle")
    hub.forget_requests()
    assert gate("db.mart.idle").observed.days >= 4
    assert len(hub.requests(path="/aspects")) < 20


@pytest.mark.slow
def test_without_its_store_a_scan_warns_and_the_gate_fails(hub, short_window, tmp_path):
    hub.usage(table(hub, "db.mart.busy"), range(9), users={"ada": 5})
    table(hub, "db.mart.idle")
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "store.db").write_text("This is no database, whatever its name says.")
    result = command("--json")
    assert json.loads(result.stdout)["counts"]["candidate"] == 1
    assert "knows only the usage that DataHub has now" in result.stderr
    with pytest.raises(Unavailable):
        gate("db.mart.idle")


def dbt_model(hub, name, *upstreams, minutes, terabytes):
    """A table that dbt built on each of six days, with the aspects of the dbt connector's runs."""
    about = {"dbt_unique_id": f"model.p.{name}"}
    node = hub.dataset(f"db.mart.{name}", platform="dbt", upstreams=upstreams, properties=about)
    sample = {"type": "QUERY", "partition": "SAMPLE"}
    size = {
        "timestampMillis": millis(0),
        "sizeInBytes": terabytes * 10**12,
        "partitionSpec": sample,
    }
    for days_ago in range(1, 7):
        taken = minutes * 60_000
        hub.put(
            f"urn:li:dataProcessInstance:{name}{days_ago}",
            dataProcessInstanceProperties={
                "name": name,
                "created": STAMP | {"time": millis(days_ago)},
            },
            dataProcessInstanceRelationships={"parentTemplate": node, "upstreamInstances": []},
            dataProcessInstanceInput={"inputs": upstreams},
            dataProcessInstanceOutput={"outputs": [node]},
            dataProcessInstanceRunEvent={
                "timestampMillis": millis(days_ago) + taken,
                "status": "COMPLETE",
                "durationMillis": taken,
            },
        )
    links = {"upstreams": [node], "siblings": [node]}
    return table(hub, f"db.mart.{name}", created=millis(1), datasetProfile=size, **links)


def test_building_counts_towards_the_cost_and_a_dead_chain_is_totalled(
    hub, short_window, monkeypatch
):
    monkeypatch.setenv("TIDEGATE_FINOPS__MINIMUM_AGE", "5d")
    hub.usage(table(hub, "db.mart.busy"), range(9), users={"ada": 5})
    dbt_model(hub, "large", minutes=2, terabytes=4)
    root = dbt_model(hub, "root", minutes=120, terabytes=1)
    dbt_model(hub, "leaf", root, minutes=20, terabytes=0)

    rows = list(csv.DictReader(io.StringIO(command("--csv", "--verdict", "candidate").stdout)))
    columns = ("table", "monthly_cost", "storage_cost", "compute_cost", "chain_cost")
    assert [[row[column] for column in columns] for row in rows] == [
        ["db.mart.leaf", "30.0", "0.0", "30.0", "230.0"],
        ["db.mart.root", "200.0", "20.0", "180.0", "230.0"],
        ["db.mart.large", "83.0", "80.0", "3.0", ""],
    ]
    page = " ".join(command("root").stdout.split())
    assert "It costs 180.00 to build and 20.00 to store." in page
    assert "The dead chain from db.mart.root has 2 tables, which cost 230.00 in all." in page
    assert "about 60.0 hours a month, going by the 6 runs" in page
