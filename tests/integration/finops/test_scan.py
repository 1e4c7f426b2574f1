import asyncio
import csv
import io
import json
import time
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from starter.cli.app import app
from tests.support.datahub import STAMP, datahub_standin, dataset_urn, label_aspects
from tidegate.clients.datahub import DataHubClient, DataHubReader, usage
from tidegate.clients.http import new_http_client
from tidegate.config import load_settings
from tidegate.core.errors import Unavailable
from tidegate.core.urns import short_name
from tidegate.finops import service

CONFIGURATION = """
[datahub]
url = "{url}"
service_accounts = ["etl"]
[finops]
window = "2d"
minimum_age = "2d"
prices = {{ Postgres = 20 }}
"""


@pytest.fixture(scope="module")
def hub():
    with datahub_standin() as hub:
        now = int(time.time() * 1000)

        def idle(name, *upstreams, terabytes=None, **aspects):
            if terabytes:
                aspects["datasetProfile"] = {
                    "timestampMillis": now,
                    "sizeInBytes": terabytes * 10**12,
                }
            urn = hub.dataset(name, upstreams=upstreams, **aspects)
            hub.usage(urn, range(1, 3))
            return urn

        def in_dbt(name, *upstreams, **more):
            node = {"dbt_unique_id": f"model.p.{name}", "dbt_file_path": f"models/{name}.sql"}
            return hub.dataset(name, platform="dbt", upstreams=upstreams, properties=node, **more)

        model = in_dbt("built")
        built = idle("built", model, siblings=[model], terabytes=2, owners=["urn:li:corpuser:ada"])
        hub.usage(built, [0], users={"etl": 3})
        part = {"type": "PARTITION", "partition": "p"}
        hub.put(
            built,
            datasetProfile={"timestampMillis": now + 1, "sizeInBytes": 1, "partitionSpec": part},
        )
        idle("leaf", idle("root", terabytes=9), terabytes=1)
        gone = {"deprecated": True, "note": "", "actor": "urn:li:corpuser:bob"}
        idle("retired", idle("freed"), deprecation=gone)
        idle("=1+1")
        hub.soft_delete(hub.chart("deleted", [idle("was_charted")]))
        hub.usage(idle("read_view", idle("behind_view")), [300], users={"ada": 1})
        hub.dashboard("Sales", [hub.chart("Trend", [idle("charted")])])
        shown, mapped = (idle(name, columns=["a"]) for name in ("shown", "mapped"))
        hub.chart("Tile", fields=[(shown, "A")])
        hub.job("copy", column_lineage={(shown, "a"): [(mapped, "a")]})
        hub.model("churn", [idle("learned")])
        unpaired = in_dbt("unpaired")
        idle("unpaired", unpaired)
        hub.dashboard("Exposure", datasets=[unpaired])
        idle("held", **label_aspects([hub.tag("Legal Hold")]))
        hub.dataset("unmeasured", upstreams=[idle("feeds_unmeasured")])
        idle("new", datasetProperties={"created": STAMP | {"time": now}})
        rebuilt = idle(
            "rebuilt", siblings=[in_dbt("rebuilt")], datasetProperties={"created": {"time": now}}
        )
        write = {"operationType": "CREATE", "lastUpdatedTimestamp": STAMP["time"]}
        hub.put(rebuilt, operation=write | {"timestampMillis": STAMP["time"]})
        hub.soft_delete(hub.job("old", [idle("feeds_ghost")], [dataset_urn("ghost")]))
        yield hub


@pytest.fixture(autouse=True)
def configuration(hub, tmp_path, monkeypatch):
    file = tmp_path / "tidegate.toml"
    file.write_text(CONFIGURATION.format(url=hub.url))
    monkeypatch.setenv("TIDEGATE_CONFIG", str(file))
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", hub.token)
    return file


def scan(*arguments):
    return CliRunner().invoke(app, ["finops", "scan", *arguments], catch_exceptions=False).stdout


def by_name(*arguments):
    return {short_name(e["urn"]): e for e in json.loads(scan("--json", *arguments))["datasets"]}


def judge(name):
    async def ask():
        settings = load_settings()
        async with new_http_client() as http:
            catalog = DataHubReader(DataHubClient(settings.datahub, http), settings.datahub)
            dataset = await catalog.resolve(dataset_urn(name))
            return await service.assess_table(settings, http, dataset, now=datetime.now(UTC))

    return asyncio.run(ask())


EXPECTED = {
    "leaf": ("candidate", "Nobody read it in the 2 days observed"),
    "root": ("candidate", "First retire what it feeds: leaf."),
    "built": ("candidate", "Only service accounts"),
    "retired": ("candidate", "already deprecated, by bob"),
    "freed": ("candidate", "Its size is unknown"),
    "=1+1": ("candidate", "Nobody read"),
    "was_charted": ("candidate", "Nobody read"),
    "rebuilt": ("candidate", "Nobody read"),
    "read_view": ("in_use", "read by ada"),
    "behind_view": ("in_use", "feeds the table read_view, which is in use. (It was read by ada"),
    "charted": ("in_use", "the dashboard Sales through Trend"),
    "shown": ("in_use", "the chart Tile"),
    "mapped": ("in_use", "the chart Tile through copy"),
    "learned": ("in_use", "the ML model churn"),
    "unpaired": ("in_use", "the dashboard Exposure"),
    "held": ("in_use", "on hold, by the tag Legal Hold"),
    "unmeasured": ("unknown", "no usage statistics"),
    "feeds_unmeasured": ("unknown", "unmeasured, which may be in use"),
    "feeds_ghost": ("unknown", "ghost through old, of which DataHub knows only the name"),
    "new": ("unknown", "It is new"),
}


def test_every_table_is_judged_once_and_ranked():
    entries = json.loads(scan("--json"))["datasets"]
    assert sorted(each["urn"] for each in entries) == sorted(map(dataset_urn, EXPECTED))
    for each in entries:
        verdict, says = EXPECTED[each["table"]]
        assert each["verdict"] == verdict, each
        assert says in " ".join(each["reasons"])
    ranking = [(each["table"], each["monthly_cost"]) for each in entries[:4]]
    assert ranking == [("leaf", 20), ("root", 180), ("built", 40), ("=1+1", None)]


def test_the_gate_passes_only_the_end_of_a_dead_chain():
    names = ("built", "leaf", "freed", "root", "unpaired", "behind_view", "shown", "mapped")
    judged = {name: judge(name) for name in names}
    assert [name for name in names if judged[name].may_retire] == ["built", "leaf", "freed"]
    assert judged["built"].producer.path == "models/built.sql"
    assert [each.name for each in judged["unpaired"].consumers] == ["Exposure"]


def test_filters_narrow_the_list_and_not_the_evidence(monkeypatch):
    assert [each["verdict"] for each in by_name("BEHIND_*").values()] == ["in_use"]
    assert list(by_name("built", "leaf", "--owner", "ada")) == ["built"]
    assert list(by_name("built", "leaf", "root", "--min-cost", "30", "--limit", "1")) == ["root"]
    assert list(by_name("new", "leaf", "--verdict", "unknown")) == ["new"]
    assert "No table passes" in scan("leaf", "--min-cost", "999")
    assert "No dataset matches" in scan("--platform", "snowflake")
    monkeypatch.setenv("TIDEGATE_FINOPS__EXCLUDE", '["leaf"]')
    assert list(by_name("leaf", "root")) == ["root"]


def test_the_page_and_the_csv():
    page = " ".join(scan("built", "freed", "new").split())
    assert "built postgres 40.00 2.0 TB 3 days" in page
    assert "cost 40.00 USD a month. The cost of 1 unused table is unknown." in page
    (row,) = csv.DictReader(io.StringIO(scan("--csv", "=1+1")))
    assert (row["table"], row["verdict"], row["monthly_cost"]) == ("'=1+1", "candidate", "")


def test_cut_off_lineage_is_unknown(monkeypatch):
    monkeypatch.setenv("TIDEGATE_DATAHUB__MAX_LINEAGE_ASSETS", "1")
    entry = by_name("root", "freed")["root"]
    assert entry["verdict"] == "unknown"
    assert "Its lineage is incomplete" in " ".join(entry["reasons"])


def test_usage_that_the_token_may_not_see_is_unknown(hub):
    hub.inject(path="/aspects", status=403)
    judged = judge("leaf")
    assert judged.verdict == "unknown"
    assert "does not let this token view" in judged.reasons[0]


def test_an_outage_fails_the_gate_but_costs_a_scan_one_table(monkeypatch):
    async def read_buckets(client, urn, **period):
        if urn == dataset_urn("leaf"):
            raise Unavailable("DataHub is down.")
        return await usage.read_buckets(client, urn, **period)

    monkeypatch.setattr(service, "read_buckets", read_buckets)
    verdicts = {name: each["verdict"] for name, each in by_name("root", "built").items()}
    assert verdicts == {"built": "candidate", "root": "unknown"}
    with pytest.raises(Unavailable):
        judge("root")


def test_a_read_beyond_a_full_page_of_statistics_counts(monkeypatch):
    monkeypatch.setattr(usage, "_POINTS_PER_READ", 2)
    assert judge("read_view").verdict == "in_use"


def test_code_keeps_a_table_and_what_feeds_it(gitea, configuration, monkeypatch):
    files = {"dbt_project.yml": "name: p", "models/built.sql": "select 1 as built"}
    name = gitea.create_repository(files | {"export.py": 'read("select * from leaf")'})
    with configuration.open("a") as stream:
        stream.write(f'[[repositories]]\nname = "{name}"\nurl = "{gitea.url}"\n')
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    found = by_name("built", "leaf", "root")
    assert [each["verdict"] for each in found.values()] == ["candidate", "in_use", "in_use"]
    assert [each["name"] for each in found["leaf"]["consumers"]] == [f"{name}:export.py:1"]
    with configuration.open("a") as stream:
        stream.write('branch = "missing"\n')
    assert "could not be searched" in judge("built").reasons[0]
