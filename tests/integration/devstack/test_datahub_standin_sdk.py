"""The stand-in as DataHub's own SDK and `datahub ingest` see it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from datahub.configuration.common import OperationalError
from datahub.metadata import schema_classes as sdk
from datahub.specific.dataset import DatasetPatchBuilder

from tests.support.datahub import datahub_standin, dataset_urn, field_urn


@pytest.fixture(scope="module")
def hub():
    with datahub_standin() as standin:
        yield standin


@pytest.fixture
def urn(hub):
    return dataset_urn(f"lake/{hub.unique()}")


def test_emitted_aspects_read_back(hub, urn):
    assert not hub.graph.exists(urn)
    assert list(hub.graph.get_entity_raw(urn)["aspects"]) == ["datasetKey"]
    properties = sdk.DatasetPropertiesClass(description="Größe in 米 🌊")
    hub.emit(urn, properties)
    assert hub.graph.exists(urn)
    assert hub.graph.get_aspect(urn, sdk.DatasetPropertiesClass) == properties
    assert hub.graph.get_entity_semityped(urn)["datasetProperties"] == properties
    hub.graph.hard_delete_entity(urn)
    assert not hub.graph.exists(urn)


def test_snapshots_are_taken(hub, urn):
    snapshot = sdk.DatasetSnapshotClass(urn, [sdk.StatusClass(removed=True)])
    hub.graph.emit_mce(sdk.MetadataChangeEventClass(proposedSnapshot=snapshot))
    assert hub.aspect(urn, "status") == {"removed": True}


def test_an_aspect_of_another_entity_type_is_refused(hub, urn):
    with pytest.raises(OperationalError, match="Unknown aspect tagProperties for entity dataset"):
        hub.emit(urn, sdk.TagPropertiesClass(name="pii"))


def test_patches_add_and_remove_by_key(hub, urn):
    first, second, owner = dataset_urn("a/b"), dataset_urn("c"), "urn:li:corpuser:analyst"
    edge = sdk.FineGrainedLineageClass(
        "FIELD_SET", "FIELD", [field_urn(first, "x"), field_urn(second, "y")], [field_urn(urn, "z")]
    )
    adding = DatasetPatchBuilder(urn).add_fine_grained_lineage(edge)
    for upstream in (first, second, first):
        adding.add_upstream_lineage(sdk.UpstreamClass(upstream, "VIEW"))
    adding.add_tag(sdk.TagAssociationClass("urn:li:tag:a")).add_custom_property("k", "v")
    adding.add_tag(sdk.TagAssociationClass("urn:li:tag:b")).add_sibling(second, primary=True)
    adding.add_owner(sdk.OwnerClass(owner, "DATAOWNER"))
    adding.for_field("z").add_tag(sdk.TagAssociationClass("urn:li:tag:pii"))
    hub.graph.emit_mcps(adding.build())
    assert hub.incoming(owner, "OwnedBy") == [urn]

    removing = DatasetPatchBuilder(urn).remove_upstream_lineage(second).remove_owner(owner)
    hub.graph.emit_mcps(removing.remove_tag("urn:li:tag:a").remove_tag("urn:li:tag:absent").build())

    lineage = hub.aspect(urn, "upstreamLineage")
    assert [upstream["dataset"] for upstream in lineage["upstreams"]] == [first]
    assert [entry["upstreams"] for entry in lineage["fineGrainedLineages"]] == [edge.upstreams]
    assert hub.tags(urn) == ["urn:li:tag:b"]
    assert hub.aspect(urn, "ownership")["owners"] == []
    assert hub.aspect(urn, "siblings") == {"siblings": [second], "primary": True}
    assert hub.aspect(urn, "datasetProperties") == {"customProperties": {"k": "v"}}
    assert hub.aspect(urn, "editableSchemaMetadata")["editableSchemaFieldInfo"] == [
        {"fieldPath": "z", "globalTags": {"tags": [{"tag": "urn:li:tag:pii"}]}}
    ]


def test_a_repeated_timeseries_point_overwrites_itself(hub, urn):
    usage = sdk.DatasetUsageStatisticsClass
    for moment, queries, message in [(1, 10, None), (2, 20, None), (2, 21, None), (0, 5, "other")]:
        hub.emit(urn, usage(timestampMillis=moment, totalSqlQueries=queries, messageId=message))
    points = hub.graph.get_timeseries_values(urn, usage, {})
    assert [point.totalSqlQueries for point in points] == [21, 10, 5]
    filtered = hub.graph.get_latest_timeseries_value(urn, usage, {"messageId": "other"})
    assert filtered.totalSqlQueries == 5
    assert hub.aspect(urn, "datasetUsageStatistics")["totalSqlQueries"] == 21


DBT_PROJECT = {
    "dbt_project.yml": "{name: harbour, profile: harbour}",
    "profiles.yml": "harbour: {target: dev, outputs: {dev: {type: duckdb, path: port.duckdb}}}",
    "models/sources.yml": "sources: [{name: raw, schema: main, tables: [{name: ships}]}]",
    "models/fleet.sql": "select ship_id as id, tons from {{ source('raw', 'ships') }}",
}


def test_real_ingestion_of_a_real_dbt_project(hub, tmp_path):
    duckdb = pytest.importorskip("duckdb")

    def run(program, *arguments):
        command = [Path(sys.executable).with_name(program), *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    (tmp_path / "models").mkdir()
    for name, text in DBT_PROJECT.items():
        (tmp_path / name).write_text(text)
    with duckdb.connect(tmp_path / "port.duckdb") as warehouse:
        warehouse.execute("create table ships (ship_id integer, tons double)")
        warehouse.execute("create view fleet as select ship_id as id, tons from ships")
    run("dbt", "docs", "generate")
    source = {
        "manifest_path": "target/manifest.json",
        "catalog_path": "target/catalog.json",
        "target_platform": "duckdb",
        "stateful_ingestion": {"enabled": True},
    }
    recipe = {
        "pipeline_name": "harbour",
        "source": {"type": "dbt", "config": source},
        "sink": {"type": "datahub-rest", "config": {"server": hub.url, "token": hub.token}},
    }
    (tmp_path / "recipe.yml").write_text(json.dumps(recipe))
    hub.forget_requests()
    run("datahub", "ingest", "-c", "recipe.yml")

    ships, fleet = dataset_urn("port.main.ships", "dbt"), dataset_urn("port.main.fleet", "dbt")
    assert hub.incoming(ships, "DownstreamOf") == [fleet]
    assert field_urn(fleet, "id") in hub.incoming(field_urn(ships, "ship_id"), "DownstreamOf")
    for node in (ships, fleet):
        assert hub.aspect(node, "siblings")["siblings"] == [node.replace(":dbt,", ":duckdb,")]
    assert hub.aspect(fleet, "datasetProperties")["customProperties"]["dbt_file_path"] == (
        "models/fleet.sql"
    )
    assert {request["status"] for request in hub.requests(path="ingestProposalBatch")} == {200}
