"""A model is found by any of its names, and then so are all its readers."""

import pytest

from tests.unit.patching.folders import ORDERS, SOURCES, patch, project, write

MODEL = "select 1 as id, 2 as amount"
READER = "select amount from {{ ref('core__sales') }}"
PROFILE = "shop: {target: dev, outputs: {dev: {type: duckdb, schema: dev}}}"
SCHEMA_AS_GIVEN = """{% macro generate_schema_name(custom, node) %}
{% if target.name == 'prod' and custom %}{{ custom }}{% else %}{{ target.schema }}{% endif %}
{% endmacro %}"""
NAME_HAS_BOTH = """{% macro generate_alias_name(custom, node) %}{{ node.name.split('__')[-1] }}
{% endmacro %}{% macro generate_schema_name(custom, node) %}{{ node.name.split('__')[0] }}
{% endmacro %}"""
INLINE = {"models/core__sales.sql": "{{ config(schema='core', alias='sales') }}" + MODEL}
WAYS = {
    "inline": INLINE,
    "after a hook": {
        "models/core__sales.sql": "{{ config(post_hook='analyze {{ this }}', schema='core',"
        " alias='sales') }}" + MODEL
    },
    "computed": {
        "models/core__sales.sql": "{% set n = 'sale' %}{{ config(schema='co' + 're',"
        " alias=n ~ 's') }}" + MODEL
    },
    "by the target": {
        "models/core__sales.sql": "{{ config(schema='core' if target.name == 'prod' else 'dev',"
        " alias='sales') }}" + MODEL
    },
    "by a macro": {
        "macros/m.sql": "{% macro put(s, a) %}{{ config(schema=s, alias=a) }}{% endmacro %}",
        "models/core__sales.sql": "{{ put('core', 'sales') }}" + MODEL,
    },
    "in YAML": {
        "models/m.yml": """models:
  - name: core__sales
    config:
      alias: sales
      schema: "{% if var('p', none) %}{{ var('p') }}_core{% else %}core{% endif %}"
"""
    },
    "in the project file": {
        "dbt_project.yml": "name: shop\nmodels:\n  shop:\n    core__sales:\n"
        "      {+schema: core, +alias: \"{{ var('a', 'sales') }}\"}"
    },
    "generated": {"macros/m.sql": NAME_HAS_BOTH},
}


def statuses(folder, table):
    return {file.path: file.status for file in patch(folder, table=table).files}


def shop(folder, files):
    common = {"models/core__sales.sql": MODEL, "models/a.sql": READER}
    return project(folder, common | files)


@pytest.mark.parametrize("way", WAYS)
def test_each_name_finds_the_model(tmp_path, way):
    shop(tmp_path, WAYS[way])
    for table in ("core__sales", "sales", "core.sales", "core.core__sales"):
        assert statuses(tmp_path, table) == {"models/a.sql": "patched"}, table
    assert statuses(tmp_path, "other.sales") == {}


@pytest.mark.parametrize("table", ["core__sales", "core.sales"])
def test_readers_that_know_only_the_warehouse_name(tmp_path, table):
    source = "sources: [{name: up, schema: core, tables: [{name: s, identifier: sales}]}]"
    readers = {
        "shop/models/b.sql": "select amount from core.sales",
        "next/models/c.sql": "select amount from {{ source('up', 's') }}",
        "next/models/d.sql": "select amount from {{ ref('shop', 'core__sales') }}",
        "report.sql": "select amount from core.sales",
        "job.py": 'db.execute("select amount from core.sales")\n',
        "s.view.lkml": "view: s {\n  sql_table_name: core.sales ;;\n"
        "  dimension: a { sql: ${TABLE}.amount ;; }\n}\n",
    }
    others = {
        "next/dbt_project.yml": "name: next",
        "next/models/s.yml": source,
        "shop/models/old__sales.sql": "{{ config(schema='old', alias='sales') }}" + MODEL,
        "shop/models/e.sql": "select amount from {{ ref('old__sales') }}",
        "namesake.sql": "select amount from old.sales",
    }
    shop(tmp_path / "shop", {**INLINE, "macros/m.sql": SCHEMA_AS_GIVEN})
    write(tmp_path, readers | others)
    assert statuses(tmp_path, table) == dict.fromkeys([*readers, "shop/models/a.sql"], "patched")


def test_dbt_puts_the_schema_of_each_target_before_a_custom_one(tmp_path):
    files = {
        "dbt_project.yml": "name: shop\nprofile: shop",
        "profiles.yml": PROFILE,
        "models/stg__sales.sql": "{{ config(schema='stg_core', alias='sales') }}" + MODEL,
        **{
            f"{each}.sql": f"select amount from {each}.sales"
            for each in ("dev_core", "prod_core", "prod_stg_core")
        },
    }
    shop(tmp_path, INLINE | files)
    assert set(statuses(tmp_path, "core__sales")) == {
        "models/a.sql",
        "dev_core.sql",
        "prod_core.sql",
    }
    assert set(statuses(tmp_path, "prod_core.sales")) == {"models/a.sql", "prod_core.sql"}


@pytest.mark.parametrize("schema", ["", "schema='raw',"])
def test_the_source_that_a_model_is_named_after_is_another_table(tmp_path, schema):
    model = f"{{{{ config({schema} alias='orders') }}}} select amount from {ORDERS}"
    shop(tmp_path, {"models/core__sales.sql": model, "b.sql": "select amount from raw.orders"})
    assert set(statuses(tmp_path, "core__sales")) == {"models/a.sql"}
    assert set(statuses(tmp_path, "raw.orders")) == {"models/core__sales.sql", "b.sql"}


def test_a_schema_that_only_a_run_knows_is_not_guessed(tmp_path):
    files = {
        "models/core__sales.sql": "{{ config(alias='sales') }}" + MODEL,
        "b.sql": "select amount from marts.sales",
    }
    expected = {"models/a.sql": "patched", "b.sql": "manual"}
    assert statuses(shop(tmp_path, files), "core__sales") == expected


def test_a_source_that_the_model_is_not_built_from_may_point_at_it(tmp_path):
    files = {
        "models/core__sales.sql": "{{ config(alias='orders') }} select * from {{ ref('b') }}",
        "models/b.sql": MODEL,
        "models/c.sql": f"select amount from {ORDERS}",
    }
    assert statuses(shop(tmp_path, files), "core__sales")["models/c.sql"] == "manual"
    write(tmp_path, {"models/b.sql": f"select * from {ORDERS}"})
    assert set(statuses(tmp_path, "core__sales")) == {"models/a.sql"}


def test_a_name_that_a_source_and_an_aliased_model_share_is_not_guessed_between(tmp_path):
    files = {
        "models/orders.sql": "{{ config(schema='core', alias='sales') }}" + MODEL,
        "models/a.sql": "select amount from {{ ref('orders') }}",
    }
    assert statuses(project(tmp_path, files), "orders") == {"models/a.sql": "manual"}
    assert statuses(tmp_path, "core.orders") == {"models/a.sql": "patched"}


def test_an_alias_that_two_models_share_is_not_guessed_between(tmp_path):
    other = {"models/old__sales.sql": "{{ config(schema='old', alias='sales') }}" + MODEL}
    assert statuses(shop(tmp_path, INLINE | other), "sales") == {"models/a.sql": "manual"}


@pytest.mark.parametrize(("table", "reader"), [("sales", "b"), ("sales_v1", "a")])
def test_a_model_with_versions_means_the_latest(tmp_path, table, reader):
    files = {
        "models/m.yml": "models: [{name: sales, versions: [{v: 1}, {v: 2}]}]",
        "models/sales_v1.sql": MODEL,
        "models/sales_v2.sql": MODEL,
        "models/a.sql": "select amount from {{ ref('sales', v=1) }}",
        "models/b.sql": "select amount from {{ ref('sales') }}",
    }
    assert statuses(project(tmp_path, files), table) == {f"models/{reader}.sql": "patched"}


@pytest.mark.parametrize("table", ["shop.orders", "orders", "raw.tbl"])
def test_each_name_finds_a_source(tmp_path, table):
    readers = {
        "models/a.sql": f"select amount from {ORDERS}",
        "b.sql": "select amount from raw.tbl",
    }
    schema = "{{ 'raw' if target.name != 'ci' else 'test' }}"
    sources = SOURCES.replace("orders", "orders\n        identifier: tbl")
    project(tmp_path, {**readers, "models/sources.yml": sources.replace("raw", f'"{schema}"')})
    assert statuses(tmp_path, table) == dict.fromkeys(readers, "patched")
    assert statuses(tmp_path, "test.tbl") == {"models/a.sql": "patched"}


def test_a_sources_name_may_be_a_real_schema_too(tmp_path):
    files = {
        "models/a.sql": f"select amount from {ORDERS}",
        "b.sql": "select amount from shop.orders",
    }
    expected = {"models/a.sql": "manual", "b.sql": "patched"}
    assert statuses(project(tmp_path, files), "shop.orders") == expected


def test_a_model_that_is_not_built_from_the_source_of_its_name_may_be_meant(tmp_path):
    files = {"models/orders.sql": MODEL, "models/a.sql": "select amount from {{ ref('orders') }}"}
    assert statuses(project(tmp_path, files), "orders") == {"models/a.sql": "manual"}


@pytest.mark.parametrize(
    ("table", "status"), [("core__sales", "patched"), ("x.core__sales", "manual")]
)
def test_a_model_of_a_package_that_is_not_installed(tmp_path, table, status):
    assert statuses(project(tmp_path, {"models/a.sql": READER}), table) == {"models/a.sql": status}
