"""Macros that themselves name the changed table and column."""

from tests.unit.patching.folders import ORDERS, SCHEMAS, findings, patch, patched, project

LARGE = "{% macro large() %}(select id from ORDERS where amount > 9){% endmacro %}"


def folder(tmp_path, files):
    return project(tmp_path, {path: text.replace("ORDERS", ORDERS) for path, text in files.items()})


def test_the_macro_is_edited_once_and_its_callers_where_they_need_it(tmp_path):
    files = {
        "macros/large.sql": LARGE,
        "models/a.sql": "select id from {{ large() }} as l",
        "models/b.sql": "select amount from ORDERS where id in {{ large() }}",
    }
    assert patched(folder(tmp_path, files), schemas=SCHEMAS) == {
        "macros/large.sql": LARGE.replace("amount", "orders.total").replace("ORDERS", ORDERS),
        "models/b.sql": f"select total as amount from {ORDERS} where id in {{{{ large() }}}}",
    }


def test_an_operation_is_edited(tmp_path):
    text = (
        "{% macro purge() %}{% set sql %}delete from raw.orders where amount < 0{% endset %}"
        "{% do run_query(sql) %}{% endmacro %}"
    )
    assert patched(folder(tmp_path, {"macros/purge.sql": text})) == {
        "macros/purge.sql": text.replace("amount", "total")
    }


def test_the_macro_stays_if_one_caller_would_break(tmp_path):
    files = {
        "macros/m.sql": "{% macro m(old) %}select amount + 1 as n from "
        "{% if old %}legacy{% else %}ORDERS{% endif %}{% endmacro %}",
        "models/a.sql": "{{ m(false) }}",
        "models/b.sql": "{{ m(true) }}",
    }
    assert [path for path, _, _ in findings(folder(tmp_path, files))] == ["models/a.sql"]


def test_the_macro_stays_if_a_caller_was_not_rendered(tmp_path):
    files = {
        "macros/large.sql": LARGE + "{% test t(model) %}select * from {{ large() }}{% endtest %}",
        "models/a.sql": "select id from {{ large() }} as l",
    }
    report = patch(folder(tmp_path, files), schemas=SCHEMAS)
    assert [(file.path, file.status) for file in report.files] == [("models/a.sql", "manual")]


def test_a_name_keeps_the_case_that_a_macro_gave_it(tmp_path):
    files = {
        "macros/m.sql": "{% macro lowered(t) %}{% for c in adapter.get_columns_in_relation(t) %}"
        "{{ c.name }} as {{ c.name | lower }}, {% endfor %}1 as n{% endmacro %}",
        "models/a.sql": "with a as (select {{ lowered(source('shop', 'orders')) }} from ORDERS) "
        "select amount from a",
    }
    options = {"schemas": {"raw.orders": {"AMOUNT": "int"}}, "renames": ["AMOUNT:TOTAL"]}
    [text] = patched(folder(tmp_path, files), **options).values()
    assert text.endswith("select total as amount from a")
