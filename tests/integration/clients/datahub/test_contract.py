"""What tidegate relies on DataHub to do. TIDEGATE_TEST_DATAHUB_URL runs this on a real server."""

import asyncio
import re

import pytest

from tests.support.datahub import dataset_urn, schema_metadata
from tidegate.clients.datahub import ABSENT, Aspect
from tidegate.core.errors import BadInput, Conflict, Refused
from tidegate.core.urns import page_url


def tags(*names):
    return {"tags": [{"tag": f"urn:li:tag:{name}"} for name in names]}


@pytest.fixture
def db(datahub):
    return datahub.unique("db")


async def test_server_says_its_version(client):
    assert re.match(r"v?\d+\.\d+", await client.server_version())


async def test_what_was_never_written_reads_as_none(client, datahub, db):
    urn = datahub.dataset(f"{db}.s.t")
    assert await client.read(dataset_urn(f"{db}.s.other"), "datasetKey") is None
    assert await client.read(urn, "globalTags") is None
    assert await client.read(urn, "noSuchAspect") is None


async def test_each_write_is_a_version_that_can_be_read_back(client, datahub, db):
    urn = datahub.dataset(f"{db}.s.größe 100%")
    assert await client.write(urn, "globalTags", tags("a"), ABSENT) == 1
    assert await client.write(urn, "globalTags", tags("b"), 1) == 2
    assert await client.write(urn, "globalTags", tags("b"), 2) == 2
    assert await client.read(urn, "globalTags") == Aspect(tags("b"), 2)
    assert await client.read(urn, "globalTags", 1) == Aspect(tags("a"), 1)
    assert await client.read(urn, "globalTags", 2) == Aspect(tags("b"), 2)
    assert await client.read(urn, "globalTags", 3) is None


@pytest.mark.parametrize("stale", [ABSENT, 1, 3])
async def test_a_write_at_another_version_conflicts(client, datahub, db, stale):
    urn = datahub.dataset(f"{db}.s.t", globalTags=tags("a"))
    datahub.put(urn, globalTags=tags("b"))
    with pytest.raises(Conflict, match="at version 2"):
        await client.write(urn, "globalTags", tags("c"), stale)
    assert datahub.tags(urn) == ["urn:li:tag:b"]


async def test_one_of_two_racing_creators_wins(client, datahub, db):
    urn = datahub.dataset(f"{db}.s.t")
    writes = (client.write(urn, "globalTags", tags(name), ABSENT) for name in "ab")
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert {type(result) for result in results} == {int, Conflict}


@pytest.mark.parametrize(
    ("aspect", "value"),
    [
        ("globalTags", {"tags": "a"}),
        ("deprecation", {"deprecated": True}),
        ("noSuchAspect", {}),
        ("tagProperties", {"name": "not for a dataset"}),
    ],
)
async def test_an_invalid_write_is_refused(client, datahub, db, aspect, value):
    urn = datahub.dataset(f"{db}.s.t")
    with pytest.raises(Refused):
        await client.write(urn, aspect, value, ABSENT)
    assert await client.read(urn, aspect) is None


async def test_reads_and_scrolls_go_past_one_batch(client, datahub, db, eventually, monkeypatch):
    monkeypatch.setattr("tidegate.clients.datahub.client._PAGE_SIZE", 40)
    root = datahub.dataset(f"{db}.s.root")
    lineage = {"upstreamLineage": {"upstreams": [{"dataset": root, "type": "VIEW"}]}}
    urns = {dataset_urn(f"{db}.s.v{number}") for number in range(120)}
    datahub.put_many(dict.fromkeys(urns, lineage))
    chart = datahub.chart(db, [root])
    wanted = {**dict.fromkeys(urns, ("upstreamLineage",)), chart: ("chartInfo",)}
    assert (await client.read_many(wanted)).keys() == wanted.keys()

    async def indexed():
        edges = client.relationships(["DownstreamOf"], [root])
        assert {edge.source async for edge in edges} == urns
        assert {urn async for urn in client.search("dataset", db)} >= urns
        edges = client.relationships(["Consumes"], [chart], outgoing=True)
        assert [edge async for edge in edges] == [("Consumes", chart, root)]

    await eventually(indexed)


async def test_every_way_to_name_a_table_gives_one_dataset(catalog, datahub, db, eventually):
    table = datahub.dataset(f"{db}.sales.{db}_orders", owners=["urn:li:corpuser:a"])
    model = datahub.dataset(
        f"{db}.SALES.{db}_orders", platform="dbt", siblings=[table], owners=["urn:li:corpuser:b"]
    )
    page = page_url("https://datahub.example.com", model) + "/Columns?is_lineage_mode=false"
    texts = [table, f" {model}\n", page, f"{db}_ORDERS", f'"Sales"."{db}_orders"']

    async def check():
        (dataset,) = {await catalog.resolve(text) for text in texts}
        assert (dataset.urn, dataset.siblings) == (table, (model,))
        assert (dataset.table, dataset.platform) == (f"{db}.sales.{db}_orders", "postgres")
        assert dataset.owners == ("urn:li:corpuser:a", "urn:li:corpuser:b")

    await eventually(check)


async def test_a_ghost_warehouse_sibling_is_still_the_key(catalog, datahub, db, eventually):
    ghost = dataset_urn(f"{db}.raw.events")
    source = datahub.dataset(f"{db}.raw.events", ["id"], platform="dbt")
    datahub.put(source, siblings={"siblings": [ghost], "primary": True})

    async def check():
        dataset = await catalog.resolve(ghost)
        assert dataset == await catalog.resolve(source)
        assert dataset.urn == ghost
        (schema,) = await catalog.schema_versions(dataset)
        assert schema.columns[0].name == "id"

    await eventually(check)


async def test_a_platform_instance_is_no_part_of_the_table_name(catalog, datahub, db):
    platform = "urn:li:dataPlatform:mysql"
    instance = {"platform": platform, "instance": f"urn:li:dataPlatformInstance:({platform},eu)"}
    declared = datahub.dataset(f"eu.{db}.t", platform="mysql", dataPlatformInstance=instance)
    assert (await catalog.resolve(declared)).table == f"{db}.t"
    assert (await catalog.resolve(datahub.dataset(f"eu.{db}.s.t"))).table == f"{db}.s.t"


async def test_names_that_mean_no_one_table_are_explained(catalog, datahub, db, eventually):
    one, other = (datahub.dataset(f"{db}.{schema}.{db}_items") for schema in "ab")
    gone = datahub.dataset(f"{db}.a.{db}_gone")
    datahub.soft_delete(gone)
    expected = {
        f"{db}_items": f"{one}\n  {other}",
        f"a.{db}_itmes": f"Did you mean 'a.{db}_items'",
        one.replace("PROD", "DEV"): f"Did you mean '{one}'",
        gone: "soft-deleted",
        f"{db}_gone": "soft-deleted",
        "urn:li:chart:(looker,1)": "not a dataset's URN",
        "https://datahub.example.com/search": "not a dataset's page",
        " . ": "cannot name a dataset",
        "x" * 5000: "cannot name a dataset",
    }

    async def check():
        for text, message in expected.items():
            with pytest.raises(BadInput, match=re.escape(message)):
                await catalog.resolve(text)

    await eventually(check)


async def test_schema_versions_come_oldest_first(catalog, datahub, db):
    urn = datahub.dataset(f"{db}.s.t", ["c1"])
    for number in range(2, 14):
        path = f"[version=2.0].[type=struct].[type=string].c{number}"
        datahub.put(urn, schemaMetadata=schema_metadata([path]))
    versions = await catalog.schema_versions(await catalog.resolve(urn))
    assert [(each.version, each.columns[0].name) for each in versions] == [
        (number, f"c{number}") for number in range(1, 14)
    ]


async def test_schemas_near_are_those_that_direct_consumers_join(catalog, datahub, db, eventually):
    root, joined, far = (datahub.dataset(f"{db}.s.{name}", {name: "int"}) for name in "abc")
    direct = datahub.dataset(f"{db}.s.direct", upstreams=[root, joined])
    datahub.dataset(f"{db}.s.indirect", upstreams=[direct, far])
    dataset = await catalog.resolve(root)

    async def check():
        schemas = await catalog.schemas_near(dataset, await catalog.downstream(dataset))
        assert schemas == {f"{db}.s.b": {"b": "int"}}

    await eventually(check)


async def test_groups_expand_to_their_active_members(catalog, datahub, db, eventually):
    group, disbanded = datahub.group(db), datahub.group(f"{db}_old", status={"removed": True})
    member = datahub.user(f"{db}_member", groups=[group])
    native = datahub.user(f"{db}_native", nativeGroupMembership={"nativeGroups": [group]})
    inactive = datahub.user(f"{db}_inactive", groups=[group], active=False)
    datahub.user(f"{db}_former", groups=[disbanded])

    async def check():
        members = await catalog.members([group, disbanded, inactive, f"{db}_unlisted"])
        assert members == {member, native, f"urn:li:corpuser:{db}_unlisted"}

    await eventually(check)
