"""`doctor --write` on a DataHub with policies: the documented ones, and each one less."""

import pytest

from starter.cli.doctor_datahub import SCRATCH, WriteTrial, check_server, retention_note, try_reads
from starter.client.definitions import define_all
from tests.support.datahub import dataset_urn
from tests.support.privileges import PAGE, documented_policies
from tidegate.clients.datahub import ABSENT, DataHubClient
from tidegate.clients.http import new_http_client
from tidegate.config import Settings
from tidegate.core.errors import Conflict, SetupError

TABLE, MODEL = dataset_urn("bucket/größe 100%", "s3"), dataset_urn("shop.orders", "dbt")
POLICIES = documented_policies(TABLE, MODEL)


@pytest.fixture
def hub(fresh_datahub):
    fresh_datahub.put(TABLE, status={"removed": False})
    fresh_datahub.dataset("shop.orders", platform="dbt", siblings=[TABLE])
    return fresh_datahub


@pytest.fixture
def settings(hub):
    return Settings(datahub={"url": hub.url, "write_allowlist": ["*:s3,bucket/*"]})


@pytest.fixture
async def client(hub, settings, monkeypatch):
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", hub.token)
    async with new_http_client() as http:
        yield DataHubClient(settings.datahub, http)


@pytest.fixture
async def faults(hub, settings, client, monkeypatch):
    """Gives the lines that are not ok, for a token with these policies."""
    await define_all(client, settings)

    async def faults(policies):
        monkeypatch.setenv("DATAHUB_GMS_TOKEN", hub.token_with(policies.values()))
        lines = await try_reads(client) + await WriteTrial(settings, client).run()
        return {each.name: f"{each.status}: {each.detail}" for each in lines if each.status != "ok"}

    return faults


async def test_the_documented_policies_are_enough_and_the_trial_leaves_nothing_to_see(
    hub, client, faults
):
    assert SCRATCH in PAGE.read_text()
    assert await faults(POLICIES) == {}

    assert {urn async for urn in client.search("dataset")} == {TABLE, MODEL}
    for kind in ("document", "assertion", "schemaField"):
        assert [urn async for urn in client.search(kind)] == []
    [incident] = hub.incoming(SCRATCH, "IncidentOn")
    assert hub.aspect(incident, "incidentInfo")["status"]["state"] == "RESOLVED"
    assert (hub.tags(SCRATCH), hub.version(SCRATCH, "globalTags")) == ([], 2)
    assert hub.version(TABLE, "globalTags") is None

    tags = {"tags": [{"tag": "urn:li:tag:a"}]}
    assert await client.write(TABLE, "globalTags", tags, ABSENT) == 1
    with pytest.raises(Conflict):
        await client.write(TABLE, "globalTags", {"tags": []}, ABSENT)
    with pytest.raises(SetupError, match=r"Edit Entity on .*other"):
        await client.write(dataset_urn("other"), "globalTags", tags, ABSENT)


@pytest.mark.slow
async def test_each_documented_policy_is_needed_and_named_when_it_is_missing(faults):
    lines = ["Read lineage", "Read test results", "Read usage", "Compare-and-set"]
    lines += ["Write incident", "Write assertion", "Read change feed"]
    for (purpose, policy), line in zip(POLICIES.items(), lines, strict=True):
        # Edit Entity on assertions includes the right to read their results.
        gone = (purpose, "live `change` runs, also" if line == "Read test results" else None)
        found = await faults({name: each for name, each in POLICIES.items() if name not in gone})
        if line == "Read usage":  # Edit Entity on the scratch dataset must not hide this
            assert {"Read profiles", "Read operations", "Read query counts"} <= found.keys()
        assert policy["privileges"][0] in found[line]


@pytest.mark.slow
async def test_a_sibling_outside_the_policy_and_a_lack_of_history_are_found(hub, faults):
    hub.keep_versions(1)
    found = await faults(documented_policies(TABLE))
    assert list(found) == ["Schema history", "Write allow-list"]
    assert f"Edit Entity on {MODEL}" in found["Write allow-list"]


async def test_a_mistyped_pattern_is_named_although_another_matches(hub, client):
    patterns = ["*:s3,bucket/*", "*:dbt,shpo.*"]
    settings = Settings(datahub={"url": hub.url, "write_allowlist": patterns})
    *_, line = await WriteTrial(settings, client).run()
    assert line.status == "warning"
    assert [each in line.detail for each in patterns] == [False, True]


async def test_a_server_that_ignores_preconditions_gets_no_other_write(
    hub, settings, client, monkeypatch
):
    monkeypatch.setattr("devstack.standins.datahub.catalog._may_write", lambda *_: True)
    [line] = await WriteTrial(settings, client).run()
    assert (line.status, "could land twice" in line.detail) == ("misconfigured", True)
    assert hub.version(TABLE, "globalTags") is None


async def test_the_version_must_be_new_enough(settings, client, monkeypatch):
    async def said_of(version):
        versions = {"acryldata/datahub": {"version": version}}
        monkeypatch.setattr(
            "devstack.standins.datahub.app._CONFIG", {"noCode": "true", "versions": versions}
        )
        return await check_server(settings, client)

    for version in ("v1.5.0.6", "v0.15.0"):
        with pytest.raises(SetupError, match=r"needs 1\.6"):
            await said_of(version)
    versions = ("v1.6.0", "1.10.0rc1", "v2.0", "null", "v0.3.17")
    assert ["--write" in await said_of(each) for each in versions] == [False] * 3 + [True] * 2


@pytest.mark.parametrize(("window", "advice"), [("90d", "at least that often"), ("14d", "fits")])
def test_the_retention_setting_is_named_with_its_meaning(window, advice):
    detail = retention_note(Settings(finops={"window": window})).detail
    assert ("truncate_indices_retention_days" in detail, advice in detail) == (True, True)
