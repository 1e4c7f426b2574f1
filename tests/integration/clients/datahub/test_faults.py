"""The client and the catalog against a DataHub that fails or lags. Needs the stand-in."""

import pytest

from tidegate.clients.datahub import ABSENT
from tidegate.core.errors import OutcomeUnknown, Refused, SetupError, Unavailable

TAGS = {"tags": [{"tag": "urn:li:tag:a"}]}


@pytest.fixture
def hub(fresh_datahub, monkeypatch):
    monkeypatch.setattr("tidegate.clients.http._READ_PAUSES", (0, 0))
    return fresh_datahub


async def test_a_write_whose_reply_is_lost_is_not_sent_again(connect, hub):
    client, _ = connect(hub)
    urn = hub.dataset("db.s.t")
    hub.inject(body="globalTags", status=500, lose_reply=True)
    with pytest.raises(OutcomeUnknown):
        await client.write(urn, "globalTags", TAGS, ABSENT)
    assert len(hub.requests(body="globalTags")) == 1
    assert await client.read(urn, "globalTags", 1) == (TAGS, 1)


async def test_a_412_that_names_no_versions_is_no_conflict(connect, hub):
    hub.inject(body="globalTags", status=412, reply={"error": "Validation Error"})
    with pytest.raises(Refused, match="Validation Error"):
        await connect(hub)[0].write(hub.dataset("db.s.t"), "globalTags", TAGS, ABSENT)


async def test_a_walk_that_cannot_start_is_an_error(connect, hub, monkeypatch):
    _, catalog = connect(hub)
    dataset = await catalog.resolve(hub.dataset("db.s.t"))
    hub.inject(status=503, times=3)
    with pytest.raises(Unavailable):
        await catalog.downstream(dataset)
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", "expired")
    with pytest.raises(SetupError, match="DATAHUB_GMS_TOKEN"):
        await catalog.downstream(dataset)


async def test_a_server_without_the_api_is_named(connect, hub):
    hub.inject(status=404)
    with pytest.raises(SetupError, match="metadata service"):
        await connect(hub)[1].resolve("orders")


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        ({"path": "relationship/scroll", "status": 500, "skip": 1, "times": 3}, 1),
        ({"path": "batchGet", "status": 403, "skip": 1}, 2),
    ],
)
async def test_a_failed_page_is_a_gap(connect, hub, fault, found):
    _, catalog = connect(hub)
    root = hub.dataset("db.s.a")
    hub.dataset("db.s.c", upstreams=[hub.dataset("db.s.b", upstreams=[root])])
    dataset = await catalog.resolve(root)
    hub.inject(**fault)
    impact = await catalog.downstream(dataset)
    assert not impact.complete
    assert [consumer.ghost for consumer in impact.consumers] == [False] * found


async def test_aspects_overrule_a_lagging_index(connect, hub):
    _, catalog = connect(hub)
    root, other, output = (hub.dataset(f"db.s.{name}") for name in ("root", "other", "output"))
    hub.dataset("db.s.moved", upstreams=[root])
    job = hub.job("load", [root])
    group = hub.group("team")
    hub.user("leaver", groups=[group])
    hub.lag(graph=600)
    hub.dataset("db.s.moved", upstreams=[other])
    hub.job("load", [root], [output])
    hub.user("leaver", groupMembership={"groups": []})
    impact = await catalog.downstream(await catalog.resolve(root))
    assert [consumer.urn for consumer in impact.consumers] == [job, output]
    assert await catalog.members([group]) == frozenset()


@pytest.mark.parametrize("setting", ["max_lineage_assets", "max_lineage_hops"])
@pytest.mark.parametrize(("limit", "complete"), [(2, False), (3, True)])
async def test_a_budget_is_a_gap_only_if_it_cut_something(connect, hub, setting, limit, complete):
    _, catalog = connect(hub, **{setting: limit})
    root = last = hub.dataset("db.s.root")
    for name in "abc":
        last = hub.dataset(f"db.s.{name}", upstreams=[last])
    impact = await catalog.downstream(await catalog.resolve(root))
    assert len(impact.consumers) == limit
    assert [setting in gap for gap in impact.gaps] == ([] if complete else [True])
