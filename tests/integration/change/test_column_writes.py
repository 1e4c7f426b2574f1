"""Labels and deprecations on columns. Writes are counted in DataHub, as versions of the aspect."""

import asyncio
from datetime import UTC, datetime

import pytest

from tests.support.datahub import field_urn
from tidegate.catalog.model import Dataset
from tidegate.change.datahub import ColumnWriter
from tidegate.clients.datahub import DataHubClient
from tidegate.clients.datahub.writing.writer import CatalogWriter
from tidegate.clients.http import new_http_client
from tidegate.config.settings import DataHubSettings
from tidegate.runs.keys import run_key
from tidegate.runs.state import Run
from tidegate.store import Store

DUE = datetime(2027, 1, 15, tzinfo=UTC)
V2_NEW = "[version=2.0].[type=struct].[type=string].NEW"


@pytest.fixture
def table(datahub):
    name = datahub.unique()
    model = datahub.dataset(name, ["OLD", V2_NEW], platform="dbt")
    late = datahub.dataset(name, ["old"], platform="trino")
    urn = datahub.dataset(name, ["old", "old.zip", "new", "new.zip", "id"])
    return Dataset(urn=urn, siblings=(model, late), table=name, platform="postgres")


@pytest.fixture
async def attempt(datahub, table, tmp_path, monkeypatch):
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", datahub.token or "")
    store, settings = Store(f"sqlite:///{tmp_path}/store.db"), DataHubSettings(url=datahub.url)
    key = run_key("change", table, [], 1, shadow=False)
    async with new_http_client() as http:

        def attempt(number=1):
            run = Run(key=key, attempt=number, dataset=table, started_at=DUE, updated_at=DUE)
            return ColumnWriter(CatalogWriter(DataHubClient(settings, http), store, settings, run))

        yield attempt


async def test_labels_are_carried_once_and_others_survive(datahub, table, attempt):
    urn, model, late = table.urns
    pii, place, theirs = (datahub.tag(name) for name in ("PII", "Place", "Theirs"))
    term = datahub.term("Address")
    datahub.label(late, "old", pii, where="ingested")
    datahub.label(urn, "old", term, where="field")
    datahub.label(urn, "old.zip", place, where="ingested")
    datahub.label(urn, "new", theirs)
    datahub.label(model, V2_NEW, pii, where="ingested")

    await asyncio.gather(*(attempt().carry_labels("old", "new") for _ in range(3)))

    assert datahub.edited_labels(urn, "new") == [theirs, pii, term]
    assert datahub.edited_labels(urn, "new.zip") == [place]
    assert datahub.edited_labels(model, V2_NEW) == [term]
    assert [datahub.version(each, "editableSchemaMetadata") for each in table.urns] == [2, 1, None]

    datahub.label(urn, "new")
    await attempt().carry_labels("old", "new")
    assert datahub.edited_labels(urn, "new") == []


async def test_a_deprecation_lands_once_and_only_its_own_run_undoes_it(datahub, table, attempt):
    field = field_urn(table.siblings[0], "OLD")
    for _ in range(2):
        await attempt().deprecate("old", successor="new", until=DUE)
    notice = datahub.aspect(field, "deprecation")
    assert notice["replacement"] == field_urn(table.siblings[0], V2_NEW)
    assert notice["decommissionTime"] == DUE.timestamp() * 1000
    assert notice["note"].startswith("This column is to be removed after 2027-01-15. Use `new`")
    assert datahub.version(field, "deprecation") == 1

    await attempt(2).deprecate("old", successor=None, until=DUE)
    await attempt().undo_deprecation("old")
    assert datahub.aspect(field, "deprecation")["deprecated"]
    await attempt(2).undo_deprecation("old")
    assert not datahub.aspect(field, "deprecation")["deprecated"]


@pytest.mark.parametrize("actor", ["ann", "tidegate"])
async def test_somebody_elses_deprecation_stays(datahub, table, attempt, actor):
    theirs = {"deprecated": True, "note": "Ask me.", "actor": f"urn:li:corpuser:{actor}"}
    field = datahub.put(field_urn(table.urn, "id"), deprecation=theirs)

    await attempt().deprecate("id", successor=None, until=DUE)
    await attempt().undo_deprecation("id")

    assert datahub.aspect(field, "deprecation") == theirs
    assert datahub.aspect(field_urn(table.siblings[0], "id"), "schemaFieldKey") is None
