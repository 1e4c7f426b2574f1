"""The `postgres`, `sql-queries` and `lookml` connectors, on one real PostgreSQL database."""

import json
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from tests.support.datahub import datahub_standin
from tests.support.postgres import empty_database

pytestmark = pytest.mark.slow

TABLES = """
create table orders (id int, amount numeric(10, 2), status text, größe int, note text);
create table customers (id int, email varchar(80), age int, fax text, joined date);
create table tickets (id int, "Topic" text, opened timestamp, tags text[]);
create table "Refunds" (id int, "Reason" text);
create table archive as select n as id, md5(n::text) as body from generate_series(1, 20000) n;
create table order_copy (id int, total numeric(10, 2));
create view paid as select id, amount as total from orders where status = 'paid';
create view revenue as select sum(total) as revenue from paid;
create materialized view sizes as select größe, count(*) as n from orders group by 1;
create view reasons as select "Reason" from "Refunds";
analyze;
"""
MIGRATION = """
alter table customers rename email to email_address;
alter table customers alter age type text;
alter table customers drop joined;
alter table tickets rename "Topic" to topic;
comment on column orders.note is 'Free text';
alter table orders add channel text;
"""
DAILY_QUERIES = [
    ("ada", "select id, größe from orders where status = 'paid'"),
    ("ada", "select * from reasons"),
    ("etl", "insert into order_copy select id, amount from orders"),
    ("etl", "select count(*) from archive"),
    ("etl", 'select id from "Refunds"'),
]
LOOKML = {
    "shop.model.lkml": """
        connection: "warehouse"
        include: "*.view.lkml"
        explore: orders {}
        explore: big_orders {}
        explore: refunds {}
    """,
    "orders.view.lkml": """
        view: orders {
          sql_table_name: public.orders ;;
          dimension: id { primary_key: yes sql: ${TABLE}.id ;; }
          dimension: price { type: number sql: ${TABLE}.amount ;; }
          measure: turnover { type: sum sql: ${price} ;; }
        }
    """,
    "big_orders.view.lkml": """
        view: big_orders {
          derived_table: { sql: select id, note as remark from public.orders where amount > 9 ;; }
          dimension: remark { sql: ${TABLE}.remark ;; }
        }
    """,
    "refunds.view.lkml": """
        view: refunds {
          sql_table_name: public."Refunds" ;;
          dimension: why { sql: ${TABLE}."Reason" ;; }
        }
    """,
}


@pytest.fixture(scope="module")
def database(postgres_server):
    with psycopg.connect(empty_database(postgres_server), autocommit=True) as connection:
        connection.execute(TABLES)
        yield connection


@pytest.fixture(scope="module")
def hub(database, ingest, tmp_path_factory):
    name, folder = database.info.dbname, tmp_path_factory.mktemp("inputs")
    server = {"host_port": f"127.0.0.1:{database.info.port}", "username": "postgres"}
    now = datetime.now(UTC)
    log = (
        json.dumps({"query": query, "user": user, "timestamp": moment.timestamp()})
        for moment in (now - timedelta(days=1), now)
        for user, query in DAILY_QUERIES
    )
    for file, text in (LOOKML | {"queries.json": "\n".join(log)}).items():
        (folder / file).write_text(text)
    place = {"platform": "postgres", "default_db": name, "default_schema": "public"}
    with datahub_standin() as hub:
        ingest(hub, "postgres", **server, database=name)
        database.execute(MIGRATION)
        ingest(hub, "postgres", **server, database=name, profiling={"enabled": True})
        ingest(hub, "sql-queries", query_file=folder / "queries.json", **place)
        project = {"base_folder": folder, "project_name": "shop"}
        ingest(hub, "lookml", **project, connection_to_platform_map={"warehouse": place})
        yield hub


@pytest.fixture
def public(database):
    return f"{database.info.dbname}.public"


async def test_a_name_finds_its_table_in_any_case(catalog, public):
    assert (await catalog.resolve("public.ORDERS")).table == f"{public}.orders"
    assert (await catalog.resolve("public.refunds")).table == f"{public}.Refunds"


async def test_a_column_is_traced_through_views_queries_and_lookml(reached, public):
    assert await reached("public.orders", "amount") == {
        f"{public}.paid": "column",
        f"{public}.revenue": "column",
        f"{public}.order_copy": "column",
        f"{public}.sizes": "dataset",
        "orders": "column",
        "big_orders": "dataset",
    }


async def test_a_column_that_only_filters_has_no_edge_and_its_view_is_still_listed(reached, public):
    assert (await reached("public.orders", "status"))[f"{public}.paid"] == "dataset"


async def test_a_name_that_is_not_ascii_is_traced_into_a_materialized_view(reached, public):
    assert (await reached("public.orders", "größe"))[f"{public}.sizes"] == "column"


async def test_a_column_is_traced_into_a_derived_table(reached):
    assert (await reached("public.orders", "note"))["big_orders"] == "column"


async def test_a_table_in_mixed_case_has_its_readers(reached, public):
    found = await reached("public.Refunds", "Reason")
    assert found == {f"{public}.reasons": "column", "refunds": "column"}


async def test_a_lookml_view_names_its_file(catalog):
    impact = await catalog.downstream(await catalog.resolve("public.orders"))
    files = {each.source_path for each in impact.consumers if each.platform == "looker"}
    assert files == {"orders.view.lkml", "big_orders.view.lkml"}


@pytest.mark.parametrize(
    ("table", "changes"),
    [
        (
            "customers",
            [
                "email renamed to email_address",
                "age changed type from INTEGER to TEXT",
                "joined dropped",
            ],
        ),
        ("tickets", ["Topic renamed to topic"]),
        ("orders", []),
        ("paid", []),
    ],
)
async def test_the_second_ingestion_shows_what_the_migration_broke(drift, table, changes):
    assert await drift(f"public.{table}") == changes


@pytest.mark.parametrize(
    ("table", "column", "verdict"),
    [
        ("orders", "größe", "read"),
        ("orders", "status", "read"),
        ("orders", "note", "idle"),
        ("archive", "body", "idle"),
    ],
)
async def test_the_contract_gate_knows_who_reads_a_column(reads, table, column, verdict):
    assert await reads(f"public.{table}", column) == verdict


def test_the_scan_prices_the_unread_table_and_spares_the_read_ones(scan, database, public):
    found = {name.removeprefix(f"{public}."): entry for name, entry in scan().items()}
    [size] = database.execute("select pg_table_size('archive')").fetchone()
    assert found["archive"]["verdict"] == "candidate"
    assert found["archive"]["size_bytes"] == size
    assert found["archive"]["monthly_cost"] == pytest.approx(size * 20 / 10**12)
    # No query names this one. Today counts as observed, which is too little to know its age.
    assert (found["customers"]["verdict"], found["customers"]["observed_days"]) == ("unknown", 1)
    assert found["customers"]["reasons"][0].startswith("It may be new")
    assert found["orders"]["verdict"] == found["Refunds"]["verdict"] == "in_use"
