"""Which of our assertions are withdrawn when a run ends."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tidegate.catalog.model import Dataset
from tidegate.change.datahub import assertion_urn, withdraw_assertions
from tidegate.clients.datahub.writing.writer import CatalogWriter
from tidegate.config.settings import DataHubSettings
from tidegate.runs.keys import run_key
from tidegate.runs.state import RunHeader
from tidegate.store import Store


@pytest.fixture
def writer(client, datahub, tmp_path):
    dataset = Dataset(urn=datahub.dataset(datahub.unique()), table="t", platform="postgres")
    key, now = run_key("change", dataset, [], 1, shadow=False), datetime.now(UTC)
    run = RunHeader(key=key, dataset=dataset, started_at=now, updated_at=now)
    return CatalogWriter(client, Store(f"sqlite:///{tmp_path}/store.db"), DataHubSettings(), run)


async def is_open(run_id):
    return run_id.endswith("-open")


@pytest.mark.parametrize("abandoned", [True, False])
async def test_no_run_that_has_ended_leaves_a_failing_assertion(writer, datahub, abandoned):
    run, table = writer.run.id, writer.run.dataset.urn
    made = {
        (whose, result): datahub.assertion(table, result, name=f"{name}-{result.lower()}")
        for whose, name in {
            "own": f"tidegate-{run}",
            "ended": f"tidegate-{run}-2",
            "open": f"tidegate-{run}-open",
            "foreign": f"dbt-{run}",
        }.items()
        for result in ("FAILURE", "SUCCESS")
    }

    await withdraw_assertions(writer, [], is_open, abandoned=abandoned)

    gone = {key for key, urn in made.items() if datahub.aspect(urn, "status") == {"removed": True}}
    failing = {("own", "FAILURE"), ("ended", "FAILURE")}
    assert gone == (failing | {("own", "SUCCESS")} if abandoned else failing)


async def test_one_that_the_index_lacks_is_withdrawn_too_and_only_once(writer, datahub):
    obligations = [SimpleNamespace(id="written"), SimpleNamespace(id="never written")]
    written, never = (assertion_urn(writer.run.id, each) for each in obligations)
    datahub.lag(graph=600)
    try:
        datahub.assertion(writer.run.dataset.urn, "FAILURE", name=written.rpartition(":")[2])
        await withdraw_assertions(writer, obligations, is_open, abandoned=True)
    finally:
        datahub.lag()
    assert datahub.aspect(written, "status") == {"removed": True}
    assert datahub.aspect(never, "assertionKey") is None

    datahub.put(written, status={"removed": False})
    await withdraw_assertions(writer, obligations, is_open, abandoned=True)
    assert datahub.aspect(written, "status") == {"removed": False}
