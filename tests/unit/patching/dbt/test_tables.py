"""Which `source` or `ref` is the changed table."""

import pytest

from tests.unit.patching.folders import ORDERS, SOURCES, patch, patched, project


def statuses(folder, **options):
    return {file.path: file.status for file in patch(folder, **options).files}


@pytest.mark.parametrize(
    ("setting", "table", "expected"),
    [
        ("schema: raw", "orders", "patched"),
        ("schema: RAW", "db.raw.orders", "patched"),
        ("schema: raw", "archive.orders", None),
        ("schema: raw\n    database: lake", "db.raw.orders", None),
        ("schema: \"{{ env_var('RAW') }}\"", "db.raw.orders", "patched"),
        ("schema: \"{{ var('s', 'raw') }}\"", "raw.orders", "patched"),
        ("schema: \"{{ env_var('RAW', 'dev') }}\"", "raw.orders", "manual"),
    ],
)
def test_a_source_is_matched_by_where_it_lives(tmp_path, setting, table, expected):
    files = {
        "models/sources.yml": SOURCES.replace("schema: raw", setting),
        "models/a.sql": f"select amount from {ORDERS}",
    }
    assert statuses(project(tmp_path, files), table=table).get("models/a.sql") == expected


def test_identifier_and_var(tmp_path):
    files = {
        "dbt_project.yml": f'name: shop\nvars:\n  sales: "{ORDERS}"\n',
        "models/sources.yml": SOURCES.replace("orders", "orders\n        identifier: tbl_ord"),
        "models/a.sql": "select amount from {{ var('sales') }}",
    }
    assert statuses(project(tmp_path, files), table="raw.tbl_ord") == {"models/a.sql": "patched"}
    assert statuses(tmp_path, table="raw.orders") == {}


@pytest.mark.parametrize(
    ("table", "path"),
    [("orders", "orders"), ("raw.orders", "orders"), ("db.marts.orders", "report")],
)
def test_a_model_named_after_its_source(tmp_path, table, path):
    files = {
        "models/orders.sql": f"select amount from {ORDERS}",
        "models/report.sql": "select amount from {{ ref('orders') }}",
    }
    assert statuses(project(tmp_path, files), table=table) == {f"models/{path}.sql": "patched"}


def test_two_sources_of_one_name_are_not_guessed_between(tmp_path):
    files = {
        "models/more.yml": SOURCES.replace("shop", "old").replace("raw", "archive"),
        "models/a.sql": f"select amount from {ORDERS}",
    }
    assert statuses(project(tmp_path, files), table="orders") == {"models/a.sql": "manual"}


@pytest.mark.parametrize(
    "producer",
    [
        {"seeds/sales.csv": "id,total\n1,2\n"},
        {"models/sales.sql": "select 1 as id, 2 as total"},
        {"models/base.sql": "{{ config(alias='sales') }} select 1 as id, 2 as amount"},
    ],
)
def test_a_producer_supplies_the_columns_for_a_star(tmp_path, producer):
    name = next(iter(producer)).split("/")[1][:-4]
    project(tmp_path, {**producer, "models/a.sql": f"select * from {{{{ ref('{name}') }}}}"})
    [(path, text)] = patched(tmp_path, table="main.sales").items()
    assert (path, "total as amount" in text) == ("models/a.sql", True)


def test_an_upstream_model_tells_whose_column_it_is(tmp_path):
    files = {
        "models/users.sql": "select 1 as uid, 2 as total",
        "models/a.sql": f"select amount from {ORDERS} o join {{{{ ref('users') }}}} on id = uid",
    }
    [text] = patched(project(tmp_path, files)).values()
    assert text.startswith("select o.total as amount from")


def test_the_profile_supplies_the_dialect(tmp_path):
    files = {
        "dbt_project.yml": "name: shop\nprofile: p\n",
        "profiles.yml": "p: {target: dev, outputs: {dev: {type: bigquery}}}",
        "models/a.sql": f"select `amount` + 1 as n from {ORDERS}",
    }
    [text] = patched(project(tmp_path, files), dialect=None).values()
    assert text.startswith("select `total` + 1")


def test_a_source_that_a_seed_fills_is_the_same_table(tmp_path):
    files = {
        "dbt_project.yml": "name: shop\nseeds: {+schema: raw}\n",
        "seeds/orders.csv": "id,amount\n",
        "models/sources.yml": SOURCES.replace("raw", '"{{ target.schema }}_raw"'),
        "models/a.sql": f"select amount from {ORDERS}",
    }
    assert statuses(project(tmp_path, files), table="dev_raw.orders") == {"models/a.sql": "patched"}


def test_a_source_that_may_point_at_a_model_is_handed_over(tmp_path):
    files = {
        "models/orders.sql": "{{ config(schema='raw') }} select 1 as amount",
        "models/sources.yml": SOURCES.replace("raw", '"{{ target.schema }}_raw"'),
        "models/a.sql": f"select amount from {ORDERS}",
    }
    assert statuses(project(tmp_path, files), table="dev_raw.orders") == {"models/a.sql": "manual"}


@pytest.mark.parametrize(
    ("table", "expected"),
    [("sales", "patched"), ("marts.sales", "manual"), ("marts.other", None)],
)
def test_a_model_of_another_project(tmp_path, table, expected):
    project(tmp_path, {"models/a.sql": "select amount from {{ ref('core', 'sales') }}"})
    assert statuses(tmp_path, table=table).get("models/a.sql") == expected


@pytest.mark.parametrize(("table", "reader"), [("old_sales", "a"), ("sales_v2", "b")])
def test_each_version_has_its_own_file_and_table(tmp_path, table, reader):
    versions = "[{v: 1, defined_in: first, config: {alias: old_sales}}, {v: 2}]"
    files = {
        "models/sales.yml": f"models: [{{name: sales, versions: {versions}}}]",
        "models/first.sql": "select 1 as total",
        "models/sales.sql": "select 1 as total",
        "models/a.sql": "select amount from {{ ref('sales', v=1) }}",
        "models/b.sql": "select amount from {{ ref('sales') }}",
    }
    assert statuses(project(tmp_path, files), table=table) == {f"models/{reader}.sql": "patched"}
