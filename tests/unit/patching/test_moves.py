"""The readers of a table that has another name, schema or database."""

import json

import duckdb
import pytest

from tests.unit.patching.folders import SOURCES, findings, patched, project, write
from tidegate.core.changes import parse_move
from tidegate.core.errors import BadInput


def to(name, **options):
    return {"renames": (), "move": parse_move([name]), **options}


@pytest.mark.parametrize(
    ("new", "before", "after"),
    [
        ("sales", "select id from raw.orders o", "select id from raw.sales o"),
        ("sales", "SELECT ID FROM RAW.ORDERS", "SELECT ID FROM RAW.SALES"),
        ("old.orders", "select orders.id from orders", "select orders.id from old.orders"),
        ("old.sales", 'select 1 from "raw"."orders"', 'select 1 from "old"."sales"'),
        ("order", "select 1 from raw.orders", 'select 1 from raw."order"'),
        ("sales", "select orders.* from raw.orders", "select orders.* from raw.sales as orders"),
        (
            "sales",
            "select raw.orders.id from raw.orders",
            "select orders.id from raw.sales as orders",
        ),
        (
            "sales",
            "with sales as (select 1 id) select * from orders join sales using (id)",
            "with sales as (select 1 id) select * from raw.sales as orders join sales using (id)",
        ),
        (
            "sales",
            "with orders as (select * from raw.orders) select orders.id from orders",
            "with orders as (select * from raw.sales) select orders.id from orders",
        ),
        (
            "sales",
            "update raw.orders set id = 2 where orders.id = 1",
            "update raw.sales set id = 2 where sales.id = 1",
        ),
        ("sales", "insert into raw.orders (id) select 1", "insert into raw.sales (id) select 1"),
        ("sales", "create view v as from raw.orders", "create view v as from raw.sales"),
        ("sales", "truncate table raw.orders", "truncate table raw.sales"),
    ],
)
def test_sql_gives_the_same_from_the_moved_table(tmp_path, new, before, after):
    assert patched(write(tmp_path, {"q.sql": before}), **to(new)) == {"q.sql": after}
    results = []
    for table, sql in (
        ("raw.orders", before),
        (parse_move([new]).destination("raw.orders"), after),
    ):
        name = ".".join(f'"{each}"' for each in str(table).split("."))
        setup = f"create schema raw; create schema old; use raw; create table {name} as select 1 id"
        results.append(duckdb.connect().execute(setup).execute(sql).fetchall())
    assert results[0] == results[1]


def test_a_cte_gives_way_where_no_schema_can_tell_it_from_the_table(tmp_path):
    sql = 'with "sales" as (select 1 id) select sales.id from orders o, "sales", sales s'
    assert patched(write(tmp_path, {"q.sql": sql}), **to("sales", table="orders")) == {
        "q.sql": 'with "sales_cte" as (select 1 id) select sales.id'
        ' from sales o, "sales_cte" as "sales", sales_cte s'
    }


@pytest.mark.parametrize(
    ("dialect", "before", "after"),
    [
        ("bigquery", "select 1 from `p.raw.orders`", "select 1 from `p.old.sales`"),
        ("bigquery", "select 1 from my-p.raw.orders o", "select 1 from my-p.old.sales o"),
        ("tsql", "select 1 from [orders]", "select 1 from [old].[sales]"),
        ("postgres", "grant select on raw.orders to bi", "grant select on old.sales to bi"),
    ],
)
def test_each_dialect_keeps_its_quotes(tmp_path, dialect, before, after):
    folder = write(tmp_path, {"q.sql": before})
    assert patched(folder, **to("old.sales", dialect=dialect)) == {"q.sql": after}


def test_what_is_not_the_table_stays(tmp_path):
    files = {
        "other.sql": "select orders, 'raw.orders' as origin from staging.orders -- raw.orders",
        "temp.sql": "create temp table orders as select 1; select * from orders",
        "move.sql": "delete from raw.orders; alter table raw.orders rename to sales",
        "bridge.sql": "create view raw.orders as select * from raw.sales",
        "migrations/V1__start.sql": "create table raw.orders (id int)",
        "app.py": 'print("No orders today")\ncounts = {"orders": 1}\nbus.publish("orders")\n',
        "diagram.txt": "Table orders {\n  id int\n}\n",
        "routes.js": 'app.get("/orders", list)',
    }
    assert patched(write(tmp_path, files), **to("sales")) == {}


def test_what_cannot_be_edited_is_handed_over(tmp_path):
    files = {
        "job.scala": 'spark.table("raw.orders")',
        "note.sql": "comment on column raw.orders.id is 'x'",
        "reader.py": "from names import T\nspark.table(T)\n",
        "job.yml": "input_table: raw.orders\n",
        "late.py": 'def run(c, schema):\n    c.execute(f"select id from {schema}.orders")\n',
        "text.sql": "select * from query_table('raw.orders')",
        "used.sql": "use staging;\nselect * from orders",
    }
    found = findings(write(tmp_path, {**files, "names.py": 'T = "orders"\n'}), **to("sales"))
    assert [path for path, _, _ in found] == sorted(files)


def test_other_languages_follow(tmp_path):
    cell = {"cell_type": "code", "source": ["%%sql\n", "select id from raw.orders"]}
    files = {
        "job.py": 'T = "raw.orders"\nspark.table(T)\nc.execute(f"select id from {T} where %s")\n',
        "empty.py": 'c.execute("truncate raw.orders")\n',
        "manifest.lkml": 'constant: T { value: "raw.orders" }\n',
        "book.ipynb": json.dumps({"cells": [cell]}),
        "a.view.lkml": "view: a {\n  sql_table_name: raw.orders ;;\n}\n"
        "view: b {\n  derived_table: {\n    sql: select id from raw.orders ;;\n  }\n}\n",
        "mesh.sql": "MODEL (name mart.a);\nselect id from raw.orders where d > @start_ds",
        "flow.sql": "select id from raw.orders where d = '{{ ds }}'",
        "definitions/a.sqlx": 'config { type: "view" }\nselect id from ${ref("orders")}',
        "definitions/b.sqlx": 'config { type: "view" }\nselect id from `raw.orders`',
        "definitions/c.sqlx": 'config { type: "declaration", schema: "raw", name: "orders" }',
    }
    wanted = {path: text.replace("orders", "sales") for path, text in files.items()}
    write(tmp_path, {**files, "workflow_settings.yaml": "defaultDataset: mart\n"})
    assert patched(tmp_path, **to("sales")) == wanted


def test_a_source_gets_an_identifier_and_its_calls_stay(tmp_path):
    files = {
        "models/a.sql": "select * from {{ source('shop', 'orders') }}",
        "models/b.sql": "{{ config(tags='x') }}\nselect * from raw.orders, {{ ref('a') }}",
    }
    assert patched(project(tmp_path, files), **to("sales")) == {
        "models/b.sql": files["models/b.sql"].replace("orders", "sales"),
        "models/sources.yml": SOURCES.replace("orders\n", "orders\n        identifier: sales\n"),
    }


def test_a_source_leaves_its_other_tables_in_their_schema(tmp_path):
    staying = SOURCES.replace("      - name: orders\n", "")
    moving = "  - name: shop\n    schema: old\n    tables:\n      - name: orders\n"
    assert patched(project(tmp_path, {}), **to("old.orders")) == {
        "models/sources.yml": staying,
        "models/sources_shop_orders.yml": "version: 2\n\nsources:\n" + moving,
    }


def test_a_macro_that_spells_the_table_is_never_passed_over(tmp_path):
    files = {"macros/m.sql": "{% macro m() %}select 1 from raw.orders{% endmacro %}"}
    assert [each[0] for each in findings(project(tmp_path, files), **to("sales"))] == [*files]


def test_a_ref_to_another_project_is_handed_over(tmp_path):
    files = {"models/a.sql": "select 1 from {{ ref('core', 'fact') }}"}
    found = findings(project(tmp_path, files), **to("sales", table="mart.fact"))
    assert [each[0] for each in found] == [*files]


def test_columns_change_in_the_same_pass(tmp_path):
    folder = write(tmp_path, {"q.sql": "select sum(amount) as n from raw.orders"})
    assert patched(folder, move=parse_move(["sales"])) == {
        "q.sql": "select sum(total) as n from raw.sales"
    }


@pytest.mark.parametrize("names", [["a", "b"], ["a.b.c.d"], ["a..b"], ["a;b"], [" "]])
def test_a_bad_name_is_refused(names):
    with pytest.raises(BadInput, match="--move"):
        parse_move(names)
