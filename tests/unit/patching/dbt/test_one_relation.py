"""Loops and shared macros, whose SQL serves other tables beside the changed one."""

import re

import pytest

from tests.unit.patching.folders import findings, patched, project

MACROS = """\
{% macro tidy(rel) %}select t.id, t.amount from {{ rel }} t{% endmacro %}
{% macro bare(rel) %}select id, amount from {{ rel }}{% endmacro %}
{% macro stack(rels) %}{% for r in rels %}select id, amount from {{ r }}
{{ 'union all' if not loop.last }} {% endfor %}{% endmacro %}
{% macro latest(rel) %}select r.id as k, r.* from {{ rel }} r
join (select max(id) as id from {{ rel }}) m on r.id = m.id{% endmacro %}
{% macro labelled(rel) %}select '{{ rel.identifier }}' as k, amount from {{ rel }}{% endmacro %}
{% macro if_built(rel) %}{% if load_relation(rel) %}{{ bare(rel) }}{% endif %}{% endmacro %}
{% macro with_extras(rel) %}select amount
{% for c in adapter.get_columns_in_relation(rel) if c.name.startswith('x_') %}, {{ c.name }}
{% endfor %} from {{ rel }}{% endmacro %}
"""
FILES = {
    "macros/all.sql": MACROS,
    "models/sales_eu.sql": "select 1 as id, 2 as amount",
    "models/sales_us.sql": "select 3 as id, 4 as amount",
    "models/other.sql": "{{ tidy(ref('sales_us')) }}",
}
UNION = " {{ 'union all' if not loop.last }} {% endfor %}"
BOTH = "[ref('sales_eu'), ref('sales_us')]"
PASSED = "«|'(select *, total as amount from ' ~ »ref('sales_eu')«| ~ ')%s'»"

EDITS = {
    "a loop over refs": "{% for m in " + BOTH + " %}select id, "
    "«amount|{{ 'total as amount' if m == ref('sales_eu') else 'amount' }}» from {{ m }}" + UNION,
    "a loop over names": "{% for n in ['sales_us', 'sales_eu'] %}select "
    "«amount|{{ 'total as amount' if n == 'sales_eu' else 'amount' }}» from {{ ref(n) }}" + UNION,
    "a loop over parts of names": "{% for r in ['eu', 'us'] %}{% set t = ref('sales_' ~ r) %}"
    "select '{{ r }}' as r, sum(«amount|{{ 'total' if r == 'eu' else 'amount' }}») as n "
    "from {{ t }}" + UNION,
    "a loop over pairs": "{% for k, m in {'a': ref('sales_eu'), 'b': ref('sales_us')}.items() %}"
    "select id from {{ m }} where «amount|{{ 'total' if m == ref('sales_eu') else 'amount' }}» > 0"
    + UNION,
    "many uses in a loop": "{% for m in " + BOTH + " %}select amount, -amount as n from "
    "«|{% if m == ref('sales_eu') %}(select *, total as amount from {{ m }}){% else %}»{{ m }}"
    "«|{% endif %}» t {% if is_incremental() %}where amount > 0{% endif %}" + UNION,
    "a star in a loop": "{% for m in " + BOTH + " %}select "
    "«*|{{ 'id, total as amount' if m == ref('sales_eu') else '*' }}» from {{ m }}" + UNION,
    "a shared macro": "{{ tidy(" + PASSED % "" + ") }}",
    "a macro that gives no alias": "{{ bare(rel=" + PASSED % " as sales_eu" + ") }}",
    "a list for a macro": "{{ stack([ref('sales_us'), " + PASSED % " as sales_eu" + "]) }}",
    "a hint beside it": "-- depends_on: {{ ref('sales_eu') }}\n{{ tidy(" + PASSED % "" + ") }}",
    "a macro in a loop over names": "{% for n in ['sales_eu', 'sales_us'] %}{{ tidy("
    "«|'(select *, total as amount from ' ~ ref(n) ~ ')' if n == 'sales_eu' else »ref(n)) }}"
    + UNION,
    "a star in a macro": "{{ latest(«|'(select id, total as amount from ' ~ »ref('sales_eu')"
    "«| ~ ')'») }} where r.id > 0",
}


def sides(marked):
    """`«old|new»` marks an edit."""
    return (re.sub(r"«(.*?)\|(.*?)»", side, marked, flags=re.S) for side in (r"\1", r"\2"))


@pytest.mark.parametrize("marked", EDITS.values(), ids=EDITS)
def test_only_the_changed_table_is_served_otherwise(tmp_path, marked):
    before, after = sides(marked)
    folder = project(tmp_path, {**FILES, "models/a.sql": before})
    assert patched(folder, table="sales_eu", dialect="trino") == {"models/a.sql": after}


def test_a_star_in_a_macro_needs_no_columns_where_a_star_can_rename(tmp_path):
    before, after = sides(
        "{{ latest(«|'(select * rename (total as amount) from ' ~ »source('shop', 'orders')"
        "«| ~ ')'») }} where not deleted"
    )
    folder = project(tmp_path, {**FILES, "models/a.sql": before})
    assert patched(folder, dialect="snowflake") == {"models/a.sql": after}


@pytest.mark.parametrize(
    ("tables", "table", "test"),
    [
        ("['orders', 'refunds']", "raw.{{ t }}", "t == 'orders'"),
        ("graph.sources.values()", "{{ source('shop', t.name) }}", "t.name == 'orders'"),
    ],
)
def test_a_loop_over_sources(tmp_path, tables, table, test):
    use = "«amount|{{ 'total as amount' if " + test + " else 'amount' }}»"
    before, after = sides(f"{{% for t in {tables} %}}select {use} from {table}{UNION}")
    assert patched(project(tmp_path, {"models/a.sql": before})) == {"models/a.sql": after}


@pytest.mark.parametrize(
    "marked",
    [
        "select «amount|{{ 'total as amount' if region == 'eu' else 'amount' }}» "
        "from {{ ref('sales_' + region) }}",
        "select amount, amount + amount as n from «|{% if region == 'eu' %}(select *, total as "
        "amount from {{ ref('sales_' + region) }}){% else %}»{{ ref('sales_' + region) }}"
        "«|{% endif %}» s",
    ],
)
def test_a_macro_that_works_out_the_table_gets_the_condition(tmp_path, marked):
    before, after = sides("{% macro sales(region) %}" + marked + "{% endmacro %}")
    callers = {
        "models/a.sql": "{{ sales('eu') }} where id > 0",
        "models/b.sql": "{{ sales('us') }}",
    }
    folder = project(tmp_path, {**FILES, **callers, "macros/sales.sql": before})
    assert patched(folder, table="sales_eu", dialect="trino") == {"macros/sales.sql": after}


@pytest.mark.parametrize("macro", ["labelled", "if_built", "with_extras"])
def test_a_macro_that_needs_a_relation_is_never_given_text(tmp_path, macro):
    text = f"select sum(amount) as n from ({{{{ {macro}(ref('sales_eu')) }}}}) t"
    folder = project(tmp_path, {**FILES, "models/a.sql": text})
    found = findings(folder, table="sales_eu", dialect="trino")
    assert {path for path, _, _ in found} == {"models/a.sql"}


def test_a_cte_is_passed_where_a_subquery_would_lack_the_alias_that_it_needs(tmp_path):
    folder = project(tmp_path, {**FILES, "models/a.sql": "{{ latest(ref('sales_eu')) }}"})
    assert patched(folder, table="sales_eu", dialect="postgres") == {
        "models/a.sql": "with sales_eu as (select id, total as amount from {{ ref('sales_eu') }})\n"
        "{{ latest('sales_eu') }}"
    }


def test_a_table_that_may_be_disabled_is_not_made_a_dependency(tmp_path):
    text = (
        "{% set models = [ref('sales_us')] %}"
        "{% if var('eu', true) %}{% do models.append(ref('sales_eu')) %}{% endif %}"
        "{% for m in models %}select amount from {{ m }} t" + UNION
    )
    folder = project(tmp_path, {**FILES, "models/a.sql": text})
    [result] = patched(folder, table="sales_eu", dialect="trino").values()
    assert result == text.replace("ref('sales_eu')", list(sides(PASSED % ""))[1])
