"""A model's columns are worked out from the project, so that macros can list them."""

import json

import pytest

from tests.unit.checking.branches import check
from tests.unit.code.templates import renderer_of, texts
from tests.unit.patching.folders import ORDERS, SOURCES, patch, patched, project

MACROS = """
{% macro listed(table) -%}
{% for each in adapter.get_columns_in_relation(table) %}{{ each.quoted }}{{ ',' if not loop.last }}
{%- endfor %}{% endmacro %}

{% macro stack(tables, include=[]) -%}
{% set types = {} %}
{% for table in tables %}{% for each in adapter.get_columns_in_relation(table) %}
  {% if not include or each.name | lower in include %}
    {% do types.update({each.name: each.data_type}) %}
  {% endif %}
{% endfor %}{% endfor %}
{% for table in tables %}
  {% set own = adapter.get_columns_in_relation(table) | map(attribute='name') | list %}
  select {% for name, type in types.items() %}
    cast({{ name if name in own else 'null' }} as {{ type }}) as {{ name }}
    {{- ',' if not loop.last }}
  {% endfor %} from {{ table }} {{ 'union all' if not loop.last }}
{% endfor %}
{%- endmacro %}"""
PARENTS = {
    "macros/m.sql": MACROS,
    "models/a.sql": "select 1 as id, 2 as amount",
    "models/b.sql": "select 3 as id, 4 as amount",
}


def columns(folder, model):
    found = renderer_of(folder, {**PARENTS, "models/m.sql": model}, "duckdb").columns_built_by("m")
    return found and list(found)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (f"select x, y as z from {ORDERS} union all select * from {ORDERS}", ["x", "z"]),
        ("with x as (select * from {{ ref('a') }}) select * exclude (id) from x", ["amount"]),
        (
            "with x as (from {{ ref('a') }}), y as (from x) select *, 1 n from y",
            ["id", "amount", "n"],
        ),
        (f"with x as (select * from {ORDERS}), y as (select k from x) select * from y", ["k"]),
        (
            "select * from (select * from {{ ref('a') }}) join {{ ref('b') }} using (id, amount)",
            ["id", "amount"],
        ),
        ("select 1 as x union all by name select 2 as y", ["x", "y"]),
        ("select {{ listed(ref('a')) }} from {{ ref('a') }}", ["id", "amount"]),
        (f"select * from {ORDERS}", None),
        ("select columns('a.*') as x from {{ ref('a') }}", None),
        ("select * from {{ ref('m') }}", None),
        ("select 1 as {{ 'x' if var('v', false) else 'y' }}", None),
    ],
)
def test_the_columns_that_a_model_gives(tmp_path, model, expected):
    assert columns(tmp_path, model) == expected


@pytest.mark.parametrize(
    ("table", "test"),
    [("source('shop', 'orders')", "'x' in each.name"), ("ref('a')", "each.is_number()")],
)
def test_a_choice_among_unknown_names_or_types_is_unknown(tmp_path, table, test):
    model = (
        f"select 1 as one {{% for each in adapter.get_columns_in_relation({table}) %}}"
        f"{{% if {test} %}}, {{{{ each.name }}}}{{% endif %}}{{% endfor %}} from {{{{ {table} }}}}"
    )
    assert columns(tmp_path, model) is None


@pytest.mark.parametrize("selected", ["*", "{{ listed(parent) }}"])
def test_columns_are_followed_through_any_depth(tmp_path, selected):
    text = f"{{% set parent = ref('m#') %}}select {selected} from {{{{ parent }}}}"
    chain = {f"models/m{each + 1}.sql": text.replace("#", str(each)) for each in range(40)}
    renderer = renderer_of(
        tmp_path, {**PARENTS, **chain, "models/m0.sql": "select 1 as id"}, "duckdb"
    )
    assert renderer.columns_built_by("m40") == {"id": ""}


def test_columns_are_listed_in_the_warehouses_case(tmp_path):
    assert texts(tmp_path, "{{ listed(ref('a')) }}", files=PARENTS) == ['"ID","AMOUNT"']


def test_an_unknown_table_is_taken_to_have_the_included_columns(tmp_path):
    [sql] = texts(tmp_path, "{{ stack([source('shop', 'orders')], ['id']) }}", MACROS)
    assert sql == "select cast(ID as text) as ID from tidegate_sources.shop.orders"


@pytest.mark.parametrize("dialect", ["snowflake", "bigquery", "duckdb"])
def test_a_union_of_models_is_patched_without_a_schema(tmp_path, dialect):
    model = "select id, amount from ({{ stack([ref('a'), ref('b')]) }})"
    project(tmp_path, {**PARENTS, "models/m.sql": model})
    report = patch(tmp_path, table="a", dialect=dialect)
    assert ([each.path for each in report.patched], report.manual) == (["models/m.sql"], ())
    assert b"unknown" not in report.patched[0].patched


def test_a_column_that_a_union_does_not_include_is_harmless(tmp_path):
    base = PARENTS | {
        "dbt_project.yml": "name: shop\nprofile: shop",
        "profiles.yml": "shop: {target: t, outputs: {t: {type: bigquery}}}",
        "models/sources.yml": SOURCES,
        "models/m.sql": "{{ stack([ref('a'), ref('b')], include=['id', 'amount']) }}",
        "models/n.sql": "select id from {{ ref('m') }}",
    }
    branch = {"models/a.sql": "select 1 as id, 2 as amount, 3 as tax"}
    assert check(tmp_path, base, branch).verdict == "harmless"


def catalog(table, *names):
    listed = {name: {"index": index, "type": "int"} for index, name in enumerate(names)}
    return {
        "target/catalog.json": json.dumps(
            {"sources": {f"source.shop.shop.{table}": {"columns": listed}}}
        )
    }


def test_a_sources_columns_come_from_dbts_catalog(tmp_path):
    files = {"models/a.sql": f"select * from {ORDERS}", **catalog("orders", "id", "tax")}
    assert texts(tmp_path, "{{ listed(ref('a')) }}", MACROS, files=files) == ['"ID","TAX"']


@pytest.mark.parametrize(("enforced", "expected"), [("true", '"ID"'), ("false", '"?"')])
def test_only_an_enforced_contract_stands_in_for_the_sql(tmp_path, enforced, expected):
    entry = f"{{name: a, config: {{contract: {{enforced: {enforced}}}}}, columns: [{{name: id}}]}}"
    files = {"models/a.sql": f"select * from {ORDERS}", "models/a.yml": f"models: [{entry}]"}
    assert texts(tmp_path, "{{ listed(ref('a')) }}", MACROS, files=files) == [expected]


@pytest.mark.parametrize("known", [("id", "amount"), ("id", "total"), ("id",)])
def test_a_catalog_of_any_age_leaves_a_patch_as_it_is(tmp_path, known):
    model = f"select amount, newer from {ORDERS}"
    project(tmp_path, {"models/m.sql": model, **catalog("orders", *known)})
    assert patched(tmp_path) == {"models/m.sql": model.replace("amount", "total as amount")}
