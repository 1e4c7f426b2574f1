import json

import pytest
from datahub.ingestion.sink.file import write_metadata_file
from datahub.metadata import schema_classes as sdk
from datahub.specific.dataset import DatasetPatchBuilder

from devstack.metadata_files import LoadSummary, load_files
from tests.support.datahub import datahub_standin, dataset_urn
from tidegate.core.errors import BadInput, OutcomeUnknown, SetupError, Unavailable

TIER = "urn:li:structuredProperty:tier"
TIER_VALUE = {"properties": [{"propertyUrn": TIER, "values": [{"string": "gold"}]}]}


@pytest.fixture(scope="module")
def hub():
    with datahub_standin() as standin:
        yield standin


@pytest.fixture
def urn(hub):
    return dataset_urn(hub.unique())


@pytest.fixture
def load(hub, tmp_path):
    def load(*contents, token=hub.token):
        paths = [tmp_path / f"{number}.json" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(
                content if isinstance(content, bytes) else json.dumps(content).encode()
            )
        return load_files(paths, hub.url, token)

    return load


def record(urn, name, value):
    kind = urn.split(":")[2]
    return {"entityType": kind, "entityUrn": urn, "aspectName": name, "aspect": {"json": value}}


def test_both_encodings_load_and_unknown_aspects_are_counted(hub, load, urn):
    as_text = record(urn, "status", None) | {"aspect": {"value": '{"removed": true}'}}
    summary = load([record(urn, "subTypes", {"typeNames": []}), as_text, record(urn, "cloud", {})])
    assert summary == LoadSummary(files=1, entities=1, aspects=2, skipped={"dataset.cloud": 1})
    assert hub.aspect(urn, "status") == {"removed": True}


def test_snapshots_and_patches_as_the_file_sink_writes_them(hub, urn, tmp_path):
    kind = sdk.SchemaFieldDataTypeClass(sdk.NumberTypeClass())
    fields = [sdk.SchemaFieldClass("id", kind, "int", description="Key")]
    platform = "urn:li:dataPlatform:postgres"
    schema = sdk.SchemaMetadataClass("s", platform, 0, "", sdk.OtherSchemaClass(""), fields)
    snapshot = sdk.MetadataChangeEventClass(sdk.DatasetSnapshotClass(urn, [schema]))
    patch = DatasetPatchBuilder(urn).add_tag(sdk.TagAssociationClass("urn:li:tag:a"))
    write_metadata_file(tmp_path / "sink.json", [snapshot, *patch.set_description("d").build()])
    assert load_files([tmp_path / "sink.json"], hub.url, hub.token).aspects == 3
    assert hub.graph.get_aspect(urn, sdk.SchemaMetadataClass).fields == fields
    assert hub.tags(urn) == ["urn:li:tag:a"]
    assert hub.aspect(urn, "datasetProperties") == {"description": "d"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_encodings(hub, load, urn, encoding):
    records = [record(urn, "datasetProperties", {"name": "Größe €"})]
    load(json.dumps(records, ensure_ascii=False, indent=1).replace("\n", "\r\n").encode(encoding))
    assert hub.aspect(urn, "datasetProperties") == {"name": "Größe €"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "1.json is not valid JSON"),
        (b'[{"entityUrn": ', "line 1 column 16"),
        (b"[" * 100_000, "not valid JSON"),
        ({"nodes": {}}, "record 1: this is neither"),
        ([{"entityUrn": "urn:li:tag:a"}], "record 1: entityType: Field required"),
        ([record("urn:li:dataset:a\x1b[2J", "status", {})], r"urn:li:dataset:a\\x1b"),
        ([record(dataset_urn("a"), "status", {"removed": 1})], "/removed"),
        ([record(dataset_urn("a"), "structuredProperties", TIER_VALUE)], "defines the property"),
        ([record(dataset_urn("a"), "status", {}) | {"entityType": "datset"}], "name datset"),
        ([{"proposedSnapshot": {"x": {"urn": 1}}}], "needs a `urn`"),
        (
            [
                {
                    "proposedSnapshot": {
                        "x": {"urn": "urn:li:tag:a", "aspects": [{"com.linkedin.common.Status": 1}]}
                    }
                }
            ],
            "not a valid Status",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_loads_nothing_from_any_file(hub, load, urn, content, message):
    with pytest.raises(BadInput, match=message):
        load([record(urn, "status", {})], content)
    assert hub.aspect(urn, "status") is None


def test_a_property_may_be_defined_in_a_later_file_or_on_the_server(fresh_datahub, tmp_path, urn):
    definition = {"qualifiedName": "tier", "valueType": "urn:li:dataType:datahub.string"}
    files = {
        tmp_path / "1-values.json": record(urn, "structuredProperties", TIER_VALUE),
        tmp_path / "2-tier.json": record(
            TIER, "propertyDefinition", definition | {"entityTypes": []}
        ),
    }
    for path, content in files.items():
        path.write_text(json.dumps([content]))
    for path, aspects in ((tmp_path, 2), (tmp_path / "1-values.json", 1)):
        assert load_files([path], fresh_datahub.url, fresh_datahub.token).aspects == aspects
    assert fresh_datahub.aspect(urn, "structuredProperties") == TIER_VALUE


def test_trouble_outside_the_files(hub, load, urn, tmp_path):
    records = [record(urn, "status", {})]
    with pytest.raises(BadInput, match="No such file"):
        load_files([tmp_path / "absent.json"], hub.url, hub.token)
    with pytest.raises(SetupError, match="refused the token"):
        load(records, token="wrong")
    hub.inject(status=503)
    with pytest.raises(Unavailable, match="Nothing was loaded"):
        load(records)
    hub.inject(path="ingestProposal", lose_reply=True)
    with pytest.raises(OutcomeUnknown, match="again is safe"):
        load(records)


def test_the_showcase_pack_loses_nothing_that_the_server_knows(showcase_dir, fresh_datahub):
    paths = sorted(showcase_dir.glob("*.json"))
    records = [each for path in paths for each in json.loads(path.read_text(encoding="utf-8"))]
    summary = load_files(paths, fresh_datahub.url, fresh_datahub.token)
    assert summary.aspects + sum(summary.skipped.values()) == len(records)
    assert summary.skipped["dataset.lineageFeatures"] == 67
    for each in records:
        name, content = each["aspectName"], each["aspect"]
        if name in ("schemaMetadata", "upstreamLineage", "siblings", "structuredProperties"):
            expected = content.get("json") or json.loads(content["value"])
            assert fresh_datahub.aspect(each["entityUrn"], name) == expected
