"""What connectors write by default for services that cannot run here, read from their source.

Lineage and usage from query logs go through the SQL aggregator that those connectors use. The
rest is built with the SDK's classes, as each docstring's module of `datahub.ingestion.source` does.
"""

from datetime import UTC, datetime, timedelta

import pytest
from datahub.api.entities.datajob import DataFlow, DataJob
from datahub.api.entities.dataprocess.dataprocess_instance import DataProcessInstance
from datahub.emitter.mce_builder import make_schema_field_urn, make_ts_millis
from datahub.emitter.rest_emitter import EmitMode
from datahub.ingestion.source.bigquery_v2.bigquery_audit import BigqueryTableIdentifier
from datahub.ingestion.source.usage.usage_common import BaseUsageConfig
from datahub.metadata import schema_classes as aspects
from datahub.metadata.urns import CorpUserUrn, DatasetUrn
from datahub.sdk.chart import Chart
from datahub.sdk.dashboard import Dashboard
from datahub.sdk.dataset import Dataset
from datahub.specific.dataset import DatasetPatchBuilder
from datahub.sql_parsing.sql_parsing_aggregator import (
    ObservedQuery,
    PreparsedQuery,
    SqlParsingAggregator,
)

from tests.support.datahub import datahub_standin, dataset_urn

ADA, ETL = CorpUserUrn("ada"), CorpUserUrn("etl")


@pytest.fixture
def hub():
    with datahub_standin() as hub:
        yield hub


@pytest.fixture
def write(hub):
    def write(proposals):
        hub.graph.emit_mcps(list(proposals), emit_mode=EmitMode.SYNC_PRIMARY)

    return write


@pytest.fixture
def put(write):
    """Writes one of the SDK's entities, and returns its URN."""

    def put(entity):
        write(entity.as_mcps())
        return str(entity.urn)

    return put


@pytest.fixture
def table(put):
    """Writes a dataset. `made_from` gives each of its columns as (upstream, column)."""

    def table(platform, name, columns=(), *, made_from=None, **more):
        urn, made_from = dataset_urn(name, platform), made_from or {}
        if made_from:
            parents = sorted({parent for parent, _ in made_from.values()})
            edges = [edge(source, (urn, column)) for column, source in made_from.items()]
            upstreams = [aspects.UpstreamClass(parent, "TRANSFORMED") for parent in parents]
            more["upstreams"] = aspects.UpstreamLineageClass(upstreams, edges)
        schema = [(column, "string") for column in (*columns, *made_from)]
        return put(Dataset(platform=platform, name=name, schema=schema, **more))

    return table


@pytest.fixture
def log(hub, write):
    """Writes the lineage and usage of a platform's query log."""

    def log(platform, queries):
        aggregator = SqlParsingAggregator(
            platform=platform,
            graph=hub.graph,
            eager_graph_load=False,
            generate_usage_statistics=True,
            generate_query_usage_statistics=True,
            generate_operations=True,
            usage_config=BaseUsageConfig(),
        )
        with aggregator:
            for query in queries:
                aggregator.add(query)
            write(aggregator.gen_metadata())

    return log


def edge(source, target):
    sources, targets = [make_schema_field_urn(*source)], [make_schema_field_urn(*target)]
    return aspects.FineGrainedLineageClass("FIELD_SET", "FIELD", sources, targets)


def input_fields(*fields):
    text = aspects.SchemaFieldDataTypeClass(aspects.StringTypeClass())
    return aspects.InputFieldsClass(
        [
            aspects.InputFieldClass(
                make_schema_field_urn(urn, name), aspects.SchemaFieldClass(name, text, "string")
            )
            for urn, name in fields
        ]
    )


def days_ago(days):
    return datetime.now(UTC) - timedelta(days=days)


def daily(user, sql):
    return [ObservedQuery(sql, timestamp=day, user=user) for day in (days_ago(1), days_ago(0))]


def audited(user, sql, urn, columns=None):
    """A daily query whose tables, and perhaps columns, the warehouse itself has listed."""
    used = {urn: set(columns)} if columns else None
    return [
        PreparsedQuery(None, sql, [urn], column_usage=used, user=user, timestamp=day)
        for day in (days_ago(1), days_ago(0))
    ]


async def test_snowflake_is_found_in_any_case_and_counts_a_column_in_a_filter(table, log, reads):
    """snowflake_queries: names are in lower case, and columns come from the access history."""
    orders = table("snowflake", "shop.sales.orders", ["id", "status", "fax"])
    sql = "SELECT ID FROM SHOP.SALES.ORDERS WHERE STATUS = 'paid'"
    log("snowflake", audited(ADA, sql, orders, ["id", "status"]))
    assert await reads("SHOP.SALES.ORDERS", "STATUS") == "read"
    assert await reads("SHOP.SALES.ORDERS", "FAX") == "idle"


def test_snowflake_counts_a_read_of_a_view_for_the_view_alone(table, log, scan):
    """snowflake_queries: `apply_view_usage_to_tables` is off."""
    orders = table("snowflake", "shop.sales.orders", ["id"])
    view = table("snowflake", "shop.sales.paid", made_from={"id": (orders, "id")}, subtype="View")
    log("snowflake", audited(ADA, "select id from paid", view, ["id"]))
    entry = scan()["shop.sales.orders"]
    assert entry["verdict"] == "in_use"
    assert entry["reasons"][0].startswith("It feeds the table shop.sales.paid, which is in use.")


@pytest.mark.parametrize("platform", ["snowflake", "bigquery"])
def test_a_table_with_no_bucket_and_a_sampled_profile_is_found_and_priced(
    platform, hub, table, log, scan
):
    """sql_generic_profiler: a sample's profile has the size of the whole table."""
    created = days_ago(400)
    busy = table(platform, "shop.sales.orders", ["id"], created=created)
    idle = table(platform, "shop.sales.archive", ["id"], created=created)
    log(platform, audited(ADA, "select id from orders", busy, ["id"]))
    sample = aspects.PartitionSpecClass(type="QUERY", partition="SAMPLE (sample rows 10000)")
    profile = {"partitionSpec": sample, "rowCount": 10**6, "sizeInBytes": 2 * 10**9}
    hub.emit(idle, aspects.DatasetProfileClass(make_ts_millis(days_ago(0)), **profile))
    entry = scan()["shop.sales.archive"]
    assert (entry["verdict"], entry["size_bytes"]) == ("candidate", 2 * 10**9)
    assert entry["monthly_cost"] == pytest.approx(0.04)


async def test_bigquery_keeps_case_and_lists_shards_as_one_table(
    table, log, reached, reads, monkeypatch
):
    """bigquery_v2: the name has no date, and lineage and usage come from parsed SQL."""
    monkeypatch.setattr(BigqueryTableIdentifier, "_BQ_SHARDED_TABLE_SUFFIX", "")
    table("bigquery", "my-shop.Web.Events", ["UserId", "kind"])
    table("bigquery", "my-shop.Web.Visits", ["visitor"])
    build = "create table `my-shop.Web.Visits` as select UserId visitor from `my-shop.Web.Events_*`"
    read = "select UserId from `my-shop.Web.Events_20240131` where kind = 'view'"
    log("bigquery", [*daily(ETL, build), *daily(ADA, read)])
    assert await reached("`my-shop.web.events`", "userid") == {"my-shop.Web.Visits": "column"}
    assert await reads("web.events", "kind") == "read"


async def test_other_tools_sql_names_a_sharded_table_with_a_suffix(table, log, reached):
    events = table("bigquery", "p.web.events", ["id"], custom_properties={"is_sharded": "True"})
    log("bigquery", daily(ETL, "create table p.web.visits as select id from `p.web.events_*`"))
    assert await reached(events, "id") == {"p.web.visits": "column"}


async def test_unity_names_an_external_table_by_its_sql_name(hub, table, catalog, reached):
    """unity/source: the storage path is the primary sibling, and the table's upstream."""
    path = dataset_urn("lake/sales/orders", "delta-lake")
    orders = table("databricks", "main.sales.orders", ["id"], upstreams=[path])
    hub.emit(orders, aspects.SiblingsClass([path], primary=False))
    hub.emit(path, aspects.SiblingsClass([orders], primary=True))
    table("databricks", "main.sales.paid", made_from={"id": (orders, "id")})
    found = await catalog.resolve("sales.orders")
    assert (found.platform, found.table) == ("databricks", "main.sales.orders")
    assert (await reached("sales.orders", "id"))["main.sales.paid"] == "column"


async def test_unity_does_not_count_by_column_so_a_column_that_is_read_is_never_idle(
    table, log, reads
):
    """unity/usage: `include_column_usage_stats` is off."""
    orders = table("databricks", "main.sales.orders", ["id", "fax"])
    log("databricks", audited(ADA, "select * from orders", orders))
    assert await reads("orders", "fax") != "idle"


async def test_trino_fronts_a_table_whose_own_schema_changes_first(
    hub, table, write, drift, reached
):
    """sql/trino: Trino is primary, and patches itself into the other dataset's siblings."""
    orders = table("postgres", "shop.public.orders", ["id", "email"])
    columns = {name: (orders, name) for name in ("id", "email")}
    front = table("trino", "pg.public.orders", made_from=columns)
    hub.emit(front, aspects.SiblingsClass([orders], primary=True))
    write(DatasetPatchBuilder(orders).add_sibling(front, primary=False).build())
    table("trino", "lake.mart.mail", made_from={"address": (front, "email")})
    table("postgres", "shop.public.orders", ["id", "email_address"])
    for name in ("shop.public.orders", "pg.public.orders"):
        assert await drift(name) == ["email renamed to email_address"]
        assert (await reached(name, "email"))["lake.mart.mail"] == "column"


async def test_looker_carries_a_column_through_view_and_explore_to_its_charts(table, put, reached):
    """looker_source: a chart's fields are its explore's, but a table calculation is its own."""
    orders = table("snowflake", "shop.sales.orders", ["id", "amount"])
    columns = {"id": (orders, "id"), "price": (orders, "amount")}
    view = table("looker", "shop.view.orders", made_from=columns, display_name="View")
    fields = {f"orders.{name}": (view, name) for name in columns}
    explore = table("looker", "shop.explore.orders", made_from=fields, display_name="Explore")

    def chart(title, field):
        name = f"dashboard_elements.{title}"
        shown = input_fields((explore, field), (f"urn:li:chart:(looker,{name})", "calculation"))
        about = {"display_name": title, "input_datasets": [explore], "extra_aspects": [shown]}
        return put(Chart(platform="looker", name=name, **about))

    charts = [chart("Prices", "orders.price"), chart("Count", "orders.id")]
    shown = input_fields((explore, "orders.price"), (explore, "orders.id"))
    about = {"display_name": "Sales", "charts": charts, "extra_aspects": [shown]}
    put(Dashboard(platform="looker", name="dashboards.1", **about))
    traced = dict.fromkeys(["View", "Explore", "Prices", "Sales"], "column")
    assert await reached("sales.orders", "amount") == traced | {"Count": "dataset"}


WAREHOUSES = [
    ("snowflake", "shop.sales.orders"),
    ("bigquery", "my-shop.Sales.Orders"),
]


@pytest.mark.parametrize(("platform", "name"), WAREHOUSES)
async def test_tableau_names_its_upstream_in_lower_case(platform, name, table, put, reached):
    """tableau: a published data source feeds an embedded one, which feeds the sheet."""
    table(platform, name, ["amount"])
    column = {"Amount (EUR)": (dataset_urn(name.lower(), platform), "amount")}
    published = table("tableau", "0a1b", made_from=column, display_name="Published")
    field = {"Amount (EUR)": (published, "Amount (EUR)")}
    embedded = table("tableau", "2c3d", made_from=field, display_name="Embedded")
    shown = input_fields((embedded, "Amount (EUR)"))
    about = {"display_name": "Sheet", "input_datasets": [embedded], "extra_aspects": [shown]}
    sheet = put(Chart(platform="tableau", name="4e5f", **about))
    put(Dashboard(platform="tableau", name="6a7b", display_name="Board", charts=[sheet]))
    traced = dict.fromkeys(["Published", "Embedded", "Sheet"], "column")
    assert await reached(name, "amount") == traced | {"Board": "dataset"}


@pytest.fixture
def power_bi(hub, table, put):
    """powerbi: the upstream is in lower case, and columns are matched to it by name."""

    def power_bi(platform, name):
        column = {"Amount": (dataset_urn(name.lower(), platform), "Amount")}
        model = table("powerbi", "Sales.Orders", made_from=column, display_name="Model")
        tile, page = (
            put(Chart(platform="powerbi", name=key, display_name=title, input_datasets=[model]))
            for key, title in [("charts.1", "Tile"), ("pages.2.Section", "Page")]
        )
        put(Dashboard(platform="powerbi", name="dashboards.3", display_name="Board", charts=[tile]))
        about = {"display_name": "Report", "charts": [page], "input_datasets": [model]}
        put(Dashboard(platform="powerbi", name="reports.2", **about))

    return power_bi


@pytest.mark.parametrize(("platform", "name"), WAREHOUSES)
async def test_power_bi_traces_a_column_as_far_as_its_table(
    platform, name, table, power_bi, reached
):
    table(platform, name, ["amount"])
    power_bi(platform, name)
    shown = dict.fromkeys(["Tile", "Page", "Board", "Report"], "dataset")
    assert await reached(name, "amount") == shown | {"Model": "column"}


def test_a_table_that_a_report_names_in_lower_case_is_in_use(table, log, power_bi, scan):
    name = "my-shop.Sales.Orders"
    orders = table("bigquery", name, ["amount"])
    log("bigquery", audited(ETL, "select amount from Orders", orders))
    power_bi("bigquery", name)
    assert scan()[name]["verdict"] == "in_use"


async def test_two_tables_that_differ_in_case_keep_their_own_readers(table, power_bi, reached):
    upper = table("postgres", "shop.public.Orders", ["amount"])
    table("postgres", "shop.public.orders", ["amount"])
    power_bi("postgres", "shop.public.orders")
    assert await reached(upper) == {}


async def test_dbt_names_the_table_that_it_builds_in_lower_case(table, put, reached):
    """dbt_common: it adds a dataset with no schema beside the one from the warehouse."""
    orders = table("bigquery", "my-shop.Sales.Orders", ["id"])
    model = table("dbt", "my-shop.sales.orders", ["id"])
    put(Dataset(platform="bigquery", name="my-shop.sales.orders", upstreams=[model]))
    table("dbt", "my-shop.sales.paid", made_from={"id": (model, "id")})
    assert "my-shop.sales.paid" in await reached(orders)


async def test_airflow_has_tasks_as_consumers_and_not_each_of_their_runs(table, write, reached):
    """The plugin writes a job for each task, and an instance for each time that it runs."""
    orders = table("snowflake", "shop.sales.orders", ["amount"])
    totals = table("snowflake", "shop.sales.totals", ["total"])
    flow = DataFlow(orchestrator="airflow", id="nightly", env="prod")
    load = DataJob(
        id="load",
        flow_urn=flow.urn,
        inlets=[DatasetUrn.from_string(orders)],
        outlets=[DatasetUrn.from_string(totals)],
        fine_grained_lineages=[edge((orders, "amount"), (totals, "total"))],
    )
    notify = DataJob(id="notify", flow_urn=flow.urn, upstream_urns=[load.urn])
    for entity in (flow, load, notify):
        write(entity.generate_mcp())
    for day in (days_ago(1), days_ago(0)):
        run = DataProcessInstance.from_datajob(load, str(day), True, True)
        write(run.generate_mcp(make_ts_millis(day), materialize_iolets=True))
    expected = {"load": "column", "shop.sales.totals": "column", "notify": "dataset"}
    assert await reached("orders", "amount") == expected
