"""SQL files that are templates. `«old|new»` marks an edit."""

import re

import pytest

from tests.unit.patching.folders import findings, patch, patched, write

EDIT = re.compile(r"«(.*?)\|(.*?)»")
WRAPPED = "«raw.orders|(select * except (total), total as amount from raw.orders) as orders»"
LIBRARY = {
    "lib/macros.sql": "{% macro cents(name) %}{{ name }} * 100{% endmacro %}",
    "lib/recent.sql": "day > '{{ ds }}'",
}


def folder(root, sql, path="report.sql"):
    return write(root, {**LIBRARY, path: sql})


@pytest.mark.parametrize(
    "sql",
    [
        "{{ header }}\nselect «|total as »amount from `{{ project_id }}.raw.orders` where d = @day",
        "#fail it's late\n{{ row_count(1) }}\n#warn\nselect sum(«amount|total») s from raw.orders",
        '{% set n = 28 %}select f(«amount|total», {{ n }}) as a, "{{ app }}" as b from raw.orders',
        "select «|total as »amount, {{ metric }}_count from raw.orders",
        "with a as (select «|total as »amount from raw.orders) select {{ x }} from a {{ tail }}",
        "with {{ ctes }}, a as (select «|total as »amount from raw.orders) select 1 from a",
        "select o.«|total as »amount from raw.orders o, shifts s where s.{{ day }} = 1",
        "insert into {{ target }} (amount) select «|total as »amount from raw.orders",
        "{% for app in apps %}select '{{ app }}' as app, «|total as »amount from raw.orders\n"
        "{% if not loop.last %}union all {% endif %}{% endfor %}",
        "{% set keys = ['id', 'day'] %}select {{ keys | join(', ') }}, sum(«amount|total») as s\n"
        "from raw.orders group by {% for k in keys %}{{ k }}{{ ',' if not loop.last }}{% endfor %}",
        "select {% for c in ['amount', 'tax'] %}sum({{ c }}) as {{ c }}_sum, {% endfor %}1 as n\n"
        f"from {WRAPPED}",
        "{% for t in ['raw.orders', 'raw.refunds'] %}select id from {{ t }};{% endfor %}\n"
        "select «|total as »amount from raw.orders",
        "{% if big %}select * from ({% endif %}select «|total as »amount from raw.orders\n"
        "{% if big %}) where amount > 9{% endif %}",
        "{% from 'macros.sql' import cents %}\n"
        "select {{ cents('tax') }} as c, «|total as »amount from raw.orders\n"
        "where {% include 'lib/recent.sql' %}",
        "{% macro paid() %}select «|total as »amount from raw.orders{% endmacro %}",
        "select id from raw.orders\n-- {% if audit %}\nwhere «amount|total» > 0\n-- {% endif %}",
    ],
)
def test_patched(tmp_path, sql):
    files = patched(folder(tmp_path, EDIT.sub(r"\1", sql)), dialect="bigquery")

    assert files == {"report.sql": EDIT.sub(r"\2", sql)}


@pytest.mark.parametrize(
    ("path", "sql"),
    [
        ("a.sql", "select amount from `{{ project }}.{{ dataset }}.orders`"),
        ("a.sql", "select * from raw.ord{{ rest }}"),
        ("a.sql", "select amount from raw.orders_{{ ds_nodash }}"),
        ("a.sql", "select amount from {{ table('raw.orders') }}"),
        ("a.sql", "select id from raw.orders o where o.{{ day }} = 1"),
        ("a.sql", "select id from raw.orders where id > 0 {{ more }}"),
        ("a.sql", "with a as (select * from raw.orders) select {{ x }} from a"),
        ("a.sql", "with a as (select * from raw.orders) select amount from {{ cte }}"),
        ("a.sql", "{% set c = ['id'] %}{% do c.append(x) %}select {{ c | join(',') }} from orders"),
        ("raw/orders/checks.sql", "select 1 from `{{ p }}.{{ d }}.{{ t }}` where amount < 0"),
        ("raw/orders/checks.sql", "{{ not_null(['amount']) }}"),
    ],
)
def test_handed_over_where_something_ties_it(tmp_path, path, sql):
    found = findings(folder(tmp_path, sql, path), dialect="bigquery")

    assert {(place, line) for place, line, _ in found} == {(path, 1)}
    assert not any("tidegate" in reason for *_, reason in found)


@pytest.mark.parametrize(
    ("path", "sql", "is_noted"),
    [
        ("pay/salaries/checks.sql", "select 1 from `{{p}}.{{d}}.{{t}}` where amount < 0", True),
        ("crm/orders/checks.sql", "select 1 from `{{p}}.{{d}}.{{t}}` where amount < 0", True),
        ("a.sql", "-- like orders\nselect amount from raw.{{ name }}", True),
        ("a.sql", "select amount from {{ name }}s", True),
        ("a.sql", "select * from {{ name }}", False),
        ("a.sql", "with ord{{ n }} as (select 1 amount) select amount from ord{{ n }}", False),
        ("a.sql", "select amount from {{ dataset }}.refunds", False),
        ("a.sql", "select amount from crm.{{ name }}", False),
        ("a.sql", "select amount from {{ app }}_derived.orders", False),
        ("pay/salaries/checks.sql", "{{ not_null(['amount']) }}", False),
    ],
)
def test_at_most_a_note_where_nothing_does(tmp_path, path, sql, is_noted):
    report = patch(folder(tmp_path, sql, path), dialect="bigquery")

    assert not report.files
    assert [note.path for note in report.notes] == [path] * is_noted


def test_a_query_that_is_included_is_patched_where_it_is_written(tmp_path):
    files = {
        "a.sql": "select amount from ({% include 'b.sql' %}) b",
        "b.sql": "select * from orders",
    }

    assert list(patched(write(tmp_path, files))) == ["b.sql"]


def test_a_macro_that_never_ends_is_handed_over(tmp_path):
    sql = "{% macro m() %}{{ m() }}{% endmacro %}select {{ m() }} from raw.orders"

    [(_, _, reason)] = findings(folder(tmp_path, sql))

    assert "past the limit" in reason
