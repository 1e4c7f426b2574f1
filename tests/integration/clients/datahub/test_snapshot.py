"""Labels, assertions, domains and usage. TIDEGATE_TEST_DATAHUB_URL runs this on a real server."""

from datetime import UTC, datetime, timedelta

import pytest

from devstack.metadata_files import load_files
from tests.support.datahub import datahub_standin, label_aspects, schema_metadata
from tidegate.catalog.model import Dataset
from tidegate.catalog.snapshot import dump_snapshot, load_snapshot
from tidegate.catalog.validation.probes import Probes
from tidegate.change.proposal import check_proposal
from tidegate.clients.datahub.column_reads import column_reads
from tidegate.clients.datahub.snapshot import read_catalog_snapshot
from tidegate.config.settings import DataHubSettings
from tidegate.core.changes import Drop, Rename, Retype

V2_EMAIL = "[version=2.0].[type=struct].[type=string].EMAIL"


@pytest.fixture
def table(datahub):
    name = f"{datahub.unique('db')}.s.people"
    model = datahub.dataset(name, ["ID", V2_EMAIL, "home", "home.zip"], platform="dbt")
    urn = datahub.dataset(name, ["id", "email", "email_sent"], siblings=[model])
    return Dataset(urn=urn, siblings=(model,), table=name, platform="postgres")


@pytest.fixture
def look(client, datahub, table):
    settings = DataHubSettings(url=datahub.url)
    return lambda *columns: read_catalog_snapshot(client, settings, table, columns)


async def test_labels_come_from_every_place_that_holds_them_for_that_column(datahub, table, look):
    urn, model = table.urns
    other = datahub.tag("Other")
    datahub.label(urn, "email", datahub.tag("Ingested"), where="ingested")
    datahub.label(urn, "email", datahub.term("On the field"), where="field")
    datahub.label(model, V2_EMAIL, *[datahub.term("Edited")] * 2)
    datahub.label(model, V2_EMAIL, "urn:li:tag:undefined", where="field")
    datahub.label(urn, "email_sent", other)
    datahub.put(urn, **label_aspects([other]))

    snapshot = await look("Email")

    assert sorted((x.name, x.column, x.holder, x.edited) for x in snapshot.labels) == [
        ("Edited", "email", model, True),
        ("Ingested", "email", urn, False),
        ("On the field", "email", urn, True),
        ("undefined", "email", model, True),
    ]
    assert snapshot.schemas == {table.table: {"id": "text", "email": "text", "email_sent": "text"}}
    assert (await look("id")).labels == ()


async def test_a_struct_has_its_fields_labels_and_twins_in_case_keep_their_own(
    datahub, table, look
):
    urn, model = table.urns
    datahub.put(urn, schemaMetadata=schema_metadata(["id", "ID", "home"]))
    datahub.label(urn, "ID", datahub.tag("Upper"))
    datahub.label(model, "home.zip", datahub.tag("Place"))
    labels = (await look("id", "home")).labels
    assert [(label.column, label.name) for label in labels] == [("home", "Place")]


async def test_assertions_have_their_latest_result(datahub, table, look, eventually):
    urn, model = table.urns
    expected = {
        datahub.assertion(model, "SUCCESS", "FAILURE"): (True, "FAILURE"),
        datahub.assertion(urn, "FAILURE", "SUCCESS"): (False, "SUCCESS"),
        datahub.assertion(urn, "ERROR"): (False, "ERROR"),
        datahub.assertion(urn): (False, None),
    }
    datahub.assertion(urn, "FAILURE", name=f"tidegate-{datahub.unique()}")
    datahub.soft_delete(datahub.assertion(urn, "FAILURE"))

    async def check():
        assertions = (await look("id")).assertions
        assert {each.urn: (each.failing, each.result) for each in assertions} == expected

    await eventually(check)


async def test_what_is_known_of_the_consumers(datahub, table, look, eventually):
    urn, model = table.urns
    view = datahub.dataset(datahub.unique(), upstreams=[urn])
    report = datahub.dashboard(
        datahub.unique(), datasets=[urn, view], subTypes={"typeNames": ["Report"]}
    )
    deployment = "urn:li:mlModelDeployment:(urn:li:dataPlatform:sagemaker,live,PROD)"
    live = [
        datahub.model(datahub.unique(), [urn]),
        datahub.model(datahub.unique(), [urn], env="DEV", properties={"deployments": [deployment]}),
    ]
    datahub.model(datahub.unique(), [urn], env="DEV")
    datahub.domain("Sales", model)
    datahub.domain("Finance", report)

    async def check():
        snapshot = await look("id")
        names = {asset: [each.name for each in own] for asset, own in snapshot.domains.items()}
        assert names == {urn: ["Sales"], model: ["Sales"], report: ["Finance"]}
        assert snapshot.production_ml == tuple(sorted(live))
        assert snapshot.subtypes == {report: ("Report",)}
        assert snapshot.parents[report] == tuple(sorted([urn, view]))
        assert load_snapshot(dump_snapshot(snapshot, [Drop(column="id")])) == snapshot

    await eventually(check)


async def test_usage_is_of_the_days_that_were_observed(datahub, table, look, eventually):
    assert (await look("id")).usage is None
    datahub.usage(table.urn, [40, 41, 69, 70], users={"ann": 10}, columns={"ID": 4})

    async def check():
        usage = (await look("id")).usage
        assert usage
        assert (usage.days, usage.queries, usage.columns) == (3, 30, {"id": 12})
        assert usage.until - usage.since == timedelta(days=30)

    await eventually(check)


@pytest.fixture
def reads(client, table):
    now = datetime.now(UTC)
    return lambda: column_reads(
        client, table, ["email"], since=now - timedelta(days=2), until=now, ignoring=["etl"]
    )


async def test_reads_of_a_column(datahub, table, reads, eventually):
    async def says(verdict):
        assert (await reads()).verdict == verdict

    await says("unknown")
    datahub.usage(table.urn, [1, 2], users={"etl": 2}, columns={"email": 2})
    datahub.usage(table.urn, [4], users={"ann": 1}, columns={"email": 1})
    await eventually(lambda: says("idle"))
    datahub.usage(table.siblings[0], [0], users={"ann": 1}, columns={V2_EMAIL: 1})
    await eventually(lambda: says("read"))


async def test_usage_that_the_token_may_not_view_is_unknown(datahub, table, look, reads):
    datahub.usage(table.urn, [1, 2])
    datahub.inject(path="getTimeseriesAspectValues", body=table.urn, status=403, times=2)
    snapshot, answer = await look("id"), await reads()
    assert (snapshot.usage, snapshot.usage_refused, answer.verdict) == (None, True, "unknown")
    assert "does not let this token view" in answer.detail


async def test_requests_do_not_grow_with_assertions_labels_or_consumers(datahub, table, look):
    async def requests_after_adding(number):
        for _ in range(number):
            datahub.assertion(table.urn, "SUCCESS")
            datahub.domain("D", datahub.dataset(datahub.unique(), upstreams=[table.urn]))
        datahub.label(table.urn, "id", *(datahub.tag("T") for _ in range(number)))
        datahub.forget_requests()
        await look("id")
        return len(datahub.requests())

    assert await requests_after_adding(1) == await requests_after_adding(4)


async def test_only_the_latest_schemas_are_read_on_request(datahub, catalog, table):
    for columns in (["a"], ["b"]):
        datahub.put(table.urn, schemaMetadata=schema_metadata(columns))
    for most, expected in ((1, [3]), (2, [2, 3])):
        versions = await catalog.schema_versions(table, most=most)
        assert [each.version for each in versions] == expected


async def test_the_showcase(showcase_dir, connect):
    with datahub_standin() as hub:
        load_files([showcase_dir], hub.url, hub.token)
        client, catalog = connect(hub)
        dataset = await catalog.resolve(
            "urn:li:dataset:(urn:li:dataPlatform:dbt,"
            "b2fd91.ORDER_ENTRY_DB.analytics.order_details,PROD)"
        )
        columns = ["cust_email", "order_status"]
        snapshot = await read_catalog_snapshot(
            client, DataHubSettings(url=hub.url), dataset, columns
        )

    assert {label.column for label in snapshot.labels} == {"cust_email"}
    assert "PII" in {label.name for label in snapshot.labels}
    assert len(snapshot.columns) == 55
    for name in (column.name for column in snapshot.columns):
        changes = [Rename(column=name, new_name="x"), Retype(column=name, new_type="boolean")]
        assert check_proposal(dataset, snapshot.columns, changes, Probes())[0][1].old_type
