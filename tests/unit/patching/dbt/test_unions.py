"""Unions that a macro lines up by column name."""

import duckdb
import pytest

from tests.unit.patching.folders import findings, patch, patched, project
from tidegate.code.sql.dialects import rules_to_try
from tidegate.patching.dbt.unions import CLOSING, merged_in_branches

UNION = """\
{% macro union_all(relations, include=[], exclude=[], where=none) %}
{% set names = [] %}
{% for r in relations %}{% for c in adapter.get_columns_in_relation(r) %}
  {% set name = c.name | lower %}
  {% if name not in names + exclude and (name in include or not include) %}
    {% do names.append(name) %}
  {% endif %}
{% endfor %}{% endfor %}
{% for r in relations %}
  {% set own = adapter.get_columns_in_relation(r) | map(attribute='name') | map('lower') | list %}
  (select {% for n in names %}cast({{ n if n in own else 'null' }} as int) as {{ n }}
    {{- ', ' if not loop.last }}{% endfor %} from {{ r }} {{ 'where ' ~ where if where }})
  {{ 'union all' if not loop.last }}
{% endfor %}
{% endmacro %}
{% macro unpivot(relation, keep) %}
{% for c in adapter.get_columns_in_relation(relation) if c.name | lower not in keep %}
  select {{ keep | join(', ') }}, '{{ c.name }}' as k, {{ c.name }} as v from {{ relation }}
  {{ 'union all' if not loop.last }}
{% endfor %}
{% endmacro %}
"""
FILES = {
    "macros/union.sql": UNION,
    "models/sales.sql": "select 1 as id, 2 as amount, 3 as tax",
    "models/fees.sql": "select 4 as id, 5 as amount, 6 as tax",
    "models/visits.sql": "select 7 as id",
}
REFUNDS = "source('shop', 'refunds')"
MERGED = "* exclude (total) replace (coalesce(amount, total) as amount)"


def call(*names, options=""):
    relations = ", ".join(each if "(" in each else f"ref('{each}')" for each in names)
    return f"{{{{ union_all([{relations}]{options}) }}}}"


def fixed(tmp_path, text, **options):
    folder = project(tmp_path, {**FILES, "models/a.sql": text})
    [result] = patched(folder, table="sales", **options).values()
    return " ".join(result.split())


@pytest.mark.parametrize(
    ("dialect", "names", "select_lists"),
    [
        ("snowflake", ["fees", "sales", "visits"], [MERGED]),
        ("bigquery", ["fees", "sales"], [MERGED.replace("exclude", "except")]),
        ("postgres", ["sales", "fees"], ["id, coalesce(amount, total) as amount, tax"]),
        ("duckdb", ["visits", "sales"], ["* rename (total as amount)"]),
        (
            "duckdb",
            ["sales", "fees"],
            [
                "* rename (total as amount)",
                "* exclude (amount) replace (coalesce(amount, total) as total)",
            ],
        ),
        ("duckdb", ["fees", REFUNDS, "sales"], [MERGED]),
    ],
)
def test_the_two_names_are_merged_again(tmp_path, dialect, names, select_lists):
    opening = "".join(f"select {each} from ( " for each in select_lists)
    expected = opening + call(*names) + f" {CLOSING}" * len(select_lists)
    assert fixed(tmp_path, call(*names), dialect=dialect) == expected


def test_a_union_of_only_the_changed_table_keeps_its_macro(tmp_path):
    expected = f"select id, total as amount, tax from ( {call('sales')} {CLOSING}"
    assert fixed(tmp_path, call("sales"), dialect="bigquery") == expected


def test_the_given_schema_has_the_columns_of_a_model_that_hides_them(tmp_path):
    project(tmp_path, {"models/extras.sql": f"select * from {{{{ {REFUNDS} }}}}"})
    schemas = {"main.extras": {"id": "int", "amount": "int"}}
    assert MERGED in fixed(tmp_path, call("extras", "sales"), schemas=schemas)


def test_a_union_is_not_written_out_without_its_casts(tmp_path):
    files = {
        "macros/union.sql": UNION.replace("as int)", "as {{ types[0] }})").replace(
            "{% set names = [] %}",
            "{% set names = [] %}{% set types = adapter.get_columns_in_relation(relations[0])"
            " | map(attribute='data_type') | list %}",
        ),
        "models/a.sql": call("fees", "sales", options=", where='amount > 0'"),
    }
    [(path, _, _)] = findings(project(tmp_path, FILES | files), table="sales")
    assert path == "models/a.sql"


def test_a_union_in_a_cte_is_mended_there(tmp_path):
    model = "with u as (%s) select sum(amount) as n from u"
    union = call("fees", "sales")
    assert fixed(tmp_path, model % union) == model % f"select {MERGED} from ( {union} {CLOSING}"


def test_the_new_name_joins_the_old_in_the_macros_arguments(tmp_path):
    excluding = call("fees", "sales", options=", exclude=['amount']")
    assert fixed(tmp_path, excluding) == excluding.replace("'amount'", "'amount', 'total'")
    including = call("fees", "sales", options=", include=['id', 'amount']")
    both = including.replace("'amount'", "'amount', 'total'")
    assert fixed(tmp_path, including) == f"select {MERGED} from ( {both} {CLOSING}"


def test_a_column_that_an_unpivot_keeps_is_renamed_in_its_argument(tmp_path):
    old, new = (f"{{{{ unpivot(ref('sales'), ['{name}']) }}}}" for name in ("amount", "total"))
    picked = fixed(tmp_path, f"select amount, v from ({old}) u", dialect="bigquery")
    assert picked == f"select total as amount, v from ({new}) u"
    whole = fixed(tmp_path, old, dialect="bigquery")
    assert whole == f"select total as amount, k, v from ( {new} {CLOSING}"


def test_a_branch_without_the_union_is_mended_with_it(tmp_path):
    model = "{%% set c %%}amount{%% endset %%}select {{ c }} from {%% if var('all', true) %%}(%s) u"
    model += "{%% else %%}%s s{%% endif %%}"
    union, table = call("fees", "sales"), "{{ ref('sales') }}"
    assert fixed(tmp_path, model % (union, table)) == model % (
        f"select {MERGED} from ( {union} {CLOSING}",
        f"(select * rename (total as amount) from {table})",
    )


def test_a_model_that_names_the_column_need_not_show_all_the_others(tmp_path):
    union = call("extras", "sales")
    project(tmp_path, {"models/extras.sql": f"select 1 as amount, * from {{{{ {REFUNDS} }}}}"})
    assert fixed(tmp_path, union) == f"select {MERGED} from ( {union} {CLOSING}"


def test_a_second_rename_goes_inside_the_first_repair(tmp_path):
    first = fixed(tmp_path, call("fees", "sales"))
    files = {"models/sales.sql": "select 1 as id, 2 as total, 3 as tax", "models/a.sql": first}
    [second] = patched(project(tmp_path, files), table="sales", renames=["tax:vat"]).values()
    assert MERGED in second
    assert "coalesce(tax, vat) as tax" in second


@pytest.mark.parametrize(
    ("select", "options", "is_affected"),
    [
        ("select id", "", False),
        ("select id", ", where='amount > 0'", True),
        ("select max(amount) as n", "", True),
        ("select distinct *", "", True),
    ],
)
def test_a_union_stays_if_nothing_uses_the_column(tmp_path, select, options, is_affected):
    text = f"{select} from ({call('sales', REFUNDS, options=options)}) u"
    report = patch(project(tmp_path, {**FILES, "models/a.sql": text}), table="sales")
    assert bool(report.files) == is_affected


def test_a_table_that_may_or_may_not_have_the_column_needs_a_person(tmp_path):
    text = f"select amount from ({call('sales', REFUNDS)}) u"
    [(_, _, reason)] = findings(project(tmp_path, {**FILES, "models/a.sql": text}), table="sales")
    assert "schemas of all the tables" in reason


def test_a_filter_on_the_column_is_never_left_to_read_null(tmp_path):
    result = fixed(tmp_path, call("fees", "sales", options=", where='amount > 0'"))
    assert "{{ ref('sales') }} where total > 0" in result


@pytest.mark.parametrize(
    ("second", "is_merged"),
    [
        ("select null as amount, 2 as total", True),
        ("select 3 as amount, 2 as total", False),
        ("select null as amount, 2 as total where amount > 0", False),
    ],
)
def test_merging_in_the_branches_keeps_the_rows(second, is_merged):
    sql = f"select {MERGED} from (select 1 as amount, null as total union all {second}{CLOSING}"
    merged = merged_in_branches(sql, rules_to_try("duckdb")[0])
    assert ("COALESCE" not in merged) == is_merged
    assert duckdb.sql(merged).fetchall() == duckdb.sql(sql).fetchall()
