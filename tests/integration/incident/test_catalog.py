"""Playbooks and definitions in DataHub: finding them, `init --datahub` and `doctor`."""

import importlib
import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

import tidegate
from starter.cli.app import app
from starter.cli.doctor_checks import catalog_notes
from starter.client.definitions import define_all, our_properties
from tests.unit.incident.builders import ENDPOINT, grant
from tidegate.clients.datahub import DataHubClient, DataHubReader
from tidegate.clients.http import new_http_client
from tidegate.config import Settings
from tidegate.incident.datahub import read_exposure
from tidegate.incident.playbooks import plan_controls


@pytest.fixture
def hub(fresh_datahub, monkeypatch):
    monkeypatch.setenv("DATAHUB_GMS_URL", fresh_datahub.url)
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", fresh_datahub.token)
    return fresh_datahub


@pytest.fixture
async def client(hub):
    async with new_http_client() as http:
        yield DataHubClient(Settings(datahub={"url": hub.url}).datahub, http)


async def test_exposed_systems_and_doctors_view_of_their_playbooks(hub, client):
    source = hub.dataset("prices")
    hub.dataset("prices", platform="dbt", siblings=[source], upstreams=[source])
    table = hub.dataset("demand", upstreams=[source])
    model = hub.dataset("demand", platform="dbt", siblings=[table])
    job = hub.playbook(hub.job("issue", [table]), "ISSUE_PO", f"{ENDPOINT}?key=hidden")
    chart = hub.chart("margins", [table])
    hub.playbook(model, "REPRICE", f"{ENDPOINT}?key=hidden")
    gone = hub.playbook(hub.job("gone", [table]), "ISSUE_PO", ENDPOINT)
    hub.soft_delete(gone)
    grants = [grant(f"{ENDPOINT}?key=hidden", target_urn=urn) for urn in (job, gone)]
    settings = Settings(datahub={"url": hub.url}, grants=grants)
    dataset = await DataHubReader(client, settings.datahub).resolve(source)

    exposure = await read_exposure(client, settings, dataset)
    controls = plan_controls(exposure.assets, settings.grants)
    assert exposure.complete
    assert {each.urns for each in exposure.assets} == {(table, model), (job,), (chart,)}
    assert {each.target_urn: each.granted for each in controls} == {job: True, model: False}

    near = Settings(datahub={"url": hub.url, "max_lineage_hops": 1})
    assert not (await read_exposure(client, near, dataset)).complete

    undefined, ungranted, unused = notes = await catalog_notes(settings, client)
    assert {each.status for each in notes} == {"warning"}
    assert "tidegate.lastVerdict" in undefined.detail
    assert model in ungranted.detail
    assert gone in unused.detail
    assert "hidden" not in f"{exposure} {notes}"

    await define_all(client, settings)
    assert (await catalog_notes(settings, client))[0].status == "ok"


def test_init_defines_once_and_keeps_the_configuration(hub, tmp_path, monkeypatch):
    config = tmp_path / "tidegate.toml"
    config.write_text(text := '[incidents]\naction_property = "acme.action"\n')
    monkeypatch.setenv("TIDEGATE_CONFIG", str(config))
    theirs = hub.put("urn:li:tag:pending-migration", tagProperties={"name": "Ours"})

    first, second = (
        json.loads(CliRunner().invoke(app, ["init", "--datahub", "--json"]).stdout)
        for _ in range(2)
    )

    definition = hub.aspect("urn:li:structuredProperty:acme.action", "propertyDefinition")
    assert "urn:li:entityType:datahub.dataJob" in definition["entityTypes"]
    assert "urn:li:tag:pending-retirement" in first["defined"]
    assert (first["already_defined"], second["defined"]) == ([theirs], [])
    assert hub.aspect(theirs, "tagProperties") == {"name": "Ours"}
    assert config.read_text() == text


def test_init_knows_every_property_that_the_library_declares():
    root = Path(tidegate.__file__).parent
    start = len(root.parts) - 1
    declared = {
        getattr(importlib.import_module(".".join(path.with_suffix("").parts[start:])), name)
        for path in root.rglob("*.py")
        for name in re.findall(r"(?m)^(\w+) = Property\(", path.read_text())
    }
    assert declared
    assert declared <= set(our_properties(Settings()))
