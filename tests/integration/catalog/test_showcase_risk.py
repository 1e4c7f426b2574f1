import httpx

from devstack.metadata_files import load_files
from tests.support.datahub import dataset_urn
from tidegate.catalog.validation.probes import Probes
from tidegate.change.proposal import check_proposal
from tidegate.change.service import analyze_change
from tidegate.clients.datahub import DataHubClient, DataHubReader
from tidegate.clients.datahub.snapshot import read_catalog_snapshot
from tidegate.config import Settings
from tidegate.core.changes import Drop, Rename, Retype

ORDER_DETAILS = dataset_urn("b2fd91.ORDER_ENTRY_DB.analytics.order_details", "dbt")


class Remembering(httpx.AsyncHTTPTransport):
    """Every column's walk asks the same questions, and nothing writes in between."""

    def __init__(self):
        super().__init__()
        self.answers = {}

    async def handle_async_request(self, request):
        question = (request.method, request.url, request.content)
        if question not in self.answers:
            answer = await super().handle_async_request(request)
            self.answers[question] = (answer.status_code, await answer.aread())
        status, content = self.answers[question]
        return httpx.Response(status, content=content)


async def test_every_column_of_the_showcase_can_be_assessed(
    showcase_dir, fresh_datahub, monkeypatch
):
    load_files(sorted(showcase_dir.glob("*.json")), fresh_datahub.url, fresh_datahub.token)
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", fresh_datahub.token)
    settings = Settings(datahub={"url": fresh_datahub.url})
    risks = {}
    async with httpx.AsyncClient(transport=Remembering()) as http:
        client = DataHubClient(settings.datahub, http)
        catalog = DataHubReader(client, settings.datahub)
        dataset = await catalog.resolve(ORDER_DETAILS)
        for column in (await catalog.schema_versions(dataset))[-1].columns:
            name = column.name
            snapshot = await read_catalog_snapshot(client, settings.datahub, dataset, [name])
            for change in (
                Rename(column=name, new_name=f"{name}_v2"),
                Drop(column=name),
                Retype(column=name, new_type="binary"),
            ):
                checked = check_proposal(dataset, snapshot.columns, [change], Probes())
                assessment = (await analyze_change(settings, http, snapshot, *checked)).assessment
                assert len(assessment.affected) == 34  # none of their code is at hand
                risks[name.casefold(), change.kind] = assessment.risk

    assert len(risks) == 55 * 3
    assert {(kind, risk.factors[0].points) for (_, kind), risk in risks.items()} == {
        ("rename", 25),
        ("drop", 40),
        ("retype", 35),
    }
    email, status = risks["cust_email", "rename"], risks["order_status", "rename"]
    assert email.level == "critical"
    assert "governed_field" in [factor.name for factor in email.factors]
    assert "governed_field" not in [factor.name for factor in status.factors]
