"""What rendering cannot show: handed over if tied to the table, and otherwise at most a note."""

import pytest

from tests.unit.patching.folders import ORDERS, patch, project

MACROS = """\
{% macro tables_in(schema) %}
  {% set rows = run_query("select table_name from information_schema.tables
                           where table_schema = '" ~ schema ~ "'").rows %}
  {{ return(rows | map(attribute=0) | list) }}
{% endmacro %}
{% macro each_table(schema, columns) %}
  {% for t in tables_in(schema) %}select {{ columns }} from {{ schema }}.{{ t }}{% endfor %}
{% endmacro %}
{% macro strict(schema) %}
  {% for t in tables_in(schema) %}{{ exceptions.raise_compiler_error(wanted()) }}{% endfor %}
{% endmacro %}
{% macro wanted() %}{{ return(['ID', 'AMOUNT']) }}{% endmacro %}
"""
REFUNDS = "{{ source('shop', 'refunds') }}"
WALK = "{% for n in graph.nodes.values() %}select COLUMN from {{ n.relation_name }}{% endfor %}"

HANDED_OVER = {
    "every table of its schema": "{{ each_table('raw', '*') }}",
    "the column of every table": "{{ each_table('RAW', 'amount') }}",
    "a search, then a failure": "{{ strict('raw') }}",
    "a failure, then a search": "{{ 1 / 0 }}{{ each_table('raw', '*') }}",
    "show tables": "{% for r in run_query('show tables in schema raw') %}"
    "select * from raw.{{ r[1] }}{% endfor %}",
    "a pattern for a missing package": "{{ tools.get_relations_by_pattern('raw', 'ord%') }}",
    "a prefix for a missing package": "{{ tools.get_relations_by_prefix('raw', 'ord') }}",
    "names from a table, in its schema": "{% for r in run_query('select t from wanted') %}"
    "select amount from raw.{{ r[0] }}{% endfor %}",
    "a setting in capitals": "select amount from raw.{{ var('t') | upper }}",
    "a setting in its schema": "select * from raw.{{ var('t') }}",
    "a setting that ends its name": "select amount from ord{{ var('t') }}",
    "a setting called after it": "select amount from {{ var('orders_table') }}",
    "a failure beside a star": "{{ 1 / 0 }} select * from " + ORDERS,
    "a failure beside a macro with the column": "{{ 1 / 0 }} select {{ wanted() }} from " + ORDERS,
    "a failure in a loop over names": "{{ 1 / 0 }}{% for t in ['orders'] %}"
    "select amount from {{ source('shop', t) }}{% endfor %}",
}
NOTED = {
    "a setting as the table": "select amount from {{ var('scores') }}",
    "a setting as schema and table": "select amount from {{ var('s') }}.{{ var('t') }}",
    "a failure and a computed table": "{{ 1 / 0 }} select amount from {{ var('scores') }}",
}
CLEAR = {
    "another table's column": "select r.amount from {{ var('t') }} p join "
    + REFUNDS
    + " r on true",
    "a setting and a star": "select * from {{ var('scores') }}",
    "a setting in another schema": "select amount from staging.{{ var('t') }}",
    "a name that cannot fit": "select amount from raw.events_{{ var('day') }}",
    "a setting in another table": "select r.{{ var('c') }} from "
    + ORDERS
    + " o, "
    + REFUNDS
    + " r",
    "an unknown schema, another's column": "select r.amount from {{ target.schema }}.orders o, "
    + REFUNDS
    + " r",
    "a search of another schema": "{{ each_table('staging', '*') }}",
    "a failed search of another schema": "{{ strict('staging') }}",
    "a search that counts rows": "{{ each_table('raw', 'count(*)') }}",
    "a pattern that does not fit": "{{ tools.get_relations_by_pattern('raw', 'ref%') }}",
    "a failure that cannot use the column": "{{ 1 / 0 }} select id from " + ORDERS,
    "a failure and a star over a count": "{{ 1 / 0 }} select * from (select count(*) from "
    + ORDERS
    + ")",
    "a failure with another table": "{{ 1 / 0 }} select amount from " + REFUNDS + " as orders",
}


def report(tmp_path, text, **options):
    return patch(project(tmp_path, {"macros/all.sql": MACROS, "models/a.sql": text}), **options)


@pytest.mark.parametrize("text", HANDED_OVER.values(), ids=HANDED_OVER)
def test_a_tie_hands_the_file_over(tmp_path, text):
    [file] = report(tmp_path, text).files
    assert (file.path, file.status) == ("models/a.sql", "manual")
    assert "tidegate_" not in "".join(each.reason for each in file.findings)


@pytest.mark.parametrize("text", NOTED.values(), ids=NOTED)
def test_without_a_tie_it_is_a_note(tmp_path, text):
    found = report(tmp_path, text)
    assert (found.files, [each.path for each in found.notes]) == ((), ["models/a.sql"])


@pytest.mark.parametrize("text", CLEAR.values(), ids=CLEAR)
def test_what_cannot_use_the_column_is_not_mentioned(tmp_path, text):
    found = report(tmp_path, text)
    assert (found.files, found.notes) == ((), ())


@pytest.mark.parametrize(("schema", "count"), [("raw", 1), ("staging", 0)])
def test_a_source_lends_its_schema_to_a_bare_name(tmp_path, schema, count):
    text = f"{{{{ each_table('{schema}', '*') }}}}"
    assert len(report(tmp_path, text, table="orders").manual) == count


@pytest.mark.parametrize(
    ("schema", "is_tied"),
    [("'events'", False), ("'prod_marts'", True), ("target.schema", True)],
)
def test_a_search_of_a_whole_schema_is_tied_to_a_model_that_may_be_in_it(tmp_path, schema, is_tied):
    project(tmp_path, {"models/sales.sql": "{{ config(schema='marts') }} select 1 as amount"})
    found = report(tmp_path, f"{{{{ each_table({schema}, '*') }}}}", table="sales")
    assert (len(found.manual), len(found.notes)) == (is_tied, not is_tied)


def test_a_walk_that_only_describes_the_models_reads_none(tmp_path):
    macros = (
        "{% macro names() %}{% for n in graph.nodes.values() %}{{ n.name }}{% endfor %}"
        "{% endmacro %}{% macro copy(t) %}select * from {{ t }}{% endmacro %}"
    )
    text = "{{ copy(this) }} where name in ('{{ names() }}') {# sales #} and k = 'sales'"
    files = {"macros/m.sql": macros, "models/a.sql": text, "models/sales.sql": "select 1 amount"}
    assert patch(project(tmp_path, files), table="sales").files == ()


@pytest.mark.parametrize(
    ("table", "column", "count"),
    [("sales", "amount", 1), ("sales", "count(*)", 0), ("raw.orders", "amount", 0)],
)
def test_a_walk_of_the_models_may_find_a_model(tmp_path, table, column, count):
    files = {"models/a.sql": WALK.replace("COLUMN", column), "models/sales.sql": "select 1 amount"}
    assert len(patch(project(tmp_path, files), table=table).manual) == count


@pytest.mark.parametrize(
    ("test", "is_tied"),
    [
        ("n.name.startswith('stg_')", True),
        ("'daily' in n.tags", True),
        ("'models/eu/' in n.original_file_path", True),
        ("not n.name.startswith('fct_')", True),
        ("n.resource_type == 'model'", True),
        ("n.resource_type == 'model' and n.name.startswith('fct_')", False),
        ("'hourly' in n.tags", False),
    ],
)
def test_a_walk_is_tied_to_the_models_that_its_filter_fits(tmp_path, test, is_tied):
    files = {
        "models/a.sql": WALK.replace("COLUMN", "amount").replace("()", f"() if {test}"),
        "models/eu/stg_sales.sql": "{{ config(tags=['daily']) }} select 1 as amount",
    }
    found = patch(project(tmp_path, files), table="stg_sales")
    assert (len(found.manual), len(found.notes)) == ((1, 0) if is_tied else (0, 1))


@pytest.mark.parametrize(("schema", "paths"), [("raw", ["macros/wipe.sql"]), ("staging", [])])
def test_an_operation_that_searches_is_judged_as_it_would_run(tmp_path, schema, paths):
    text = (
        "{% macro wipe() %}{% for r in run_query('show tables in schema SCHEMA') %}"
        "{% do run_query('update SCHEMA.' ~ r[1] ~ ' set amount = 0') %}{% endfor %}{% endmacro %}"
    )
    found = patch(project(tmp_path, {"macros/wipe.sql": text.replace("SCHEMA", schema)}))
    assert [each.path for each in found.manual] == paths
