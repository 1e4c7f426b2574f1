import re

import pytest

from tests.unit.patching.folders import ORDERS, SCHEMAS, findings, patch, patched, project
from tidegate.code.files import FileView, read_source
from tidegate.code.index import ProjectIndex
from tidegate.core.changes import Rename
from tidegate.patching.dbt.patcher import DbtPatcher
from tidegate.patching.model import PatchRequest

RENAME = Rename(column="amount", new_name="total")
MACROS = """\
{% macro cents(column) %}{{ return(adapter.dispatch('cents')(column)) }}{% endmacro %}
{% macro default__cents(column) %}{{ column }}{% endmacro %}
{% macro duckdb__cents(column) %}({{ column ~ ' * 100' }}){% endmacro %}
{% macro all_orders() %}{{ source('shop', 'orders') }}{% endmacro %}
{% macro copy(relation) %}select {{ star(relation) }} from {{ relation }}{% endmacro %}
{% macro is_large() %}amount > 100{% endmacro %}
{% macro star(relation, except=[]) -%}
  {%- for column in adapter.get_columns_in_relation(relation) if column.name not in except -%}
    {{ column.name }}{{ ', ' if not loop.last }}
  {%- endfor -%}
{%- endmacro %}
{% macro stack(relation) -%}
  {%- for c in adapter.get_columns_in_relation(relation) -%}
    select '{{ c.name }}' as k, cast({{ c.name }} as {{ dbt.type_string() }}) as v from {{ relation }}
    {{- ' union all ' if not loop.last }}
  {%- endfor -%}
{%- endmacro %}
{% macro or_null(relation, name) -%}
  {{ name if name in adapter.get_columns_in_relation(relation) | map(attribute='name') else 'null' }}
{%- endmacro %}
{% macro values_of(relation, column) %}
  {% call statement('values', fetch_result=true) %}select {{ column }} from {{ relation }} group by 1{% endcall %}
  {{ return(load_result('values')['data'] | map(attribute=0) | list) }}
{% endmacro %}
"""  # noqa: E501
RENAMING_STAR = """\
{% macro star(relation, rename={}) -%}
  {%- for c in adapter.get_columns_in_relation(relation) -%}
    {{ c.name }} as {{ rename.get(c.name, c.name) }}{{ ', ' if not loop.last }}
  {%- endfor -%}
{%- endmacro %}
"""
SOURCE = "source('shop', 'orders')"


def model(tmp_path, text, path="models/a.sql"):
    text = text.replace("ORDERS", ORDERS).replace("SOURCE", SOURCE)
    package = {
        "dbt_packages/helpers/dbt_project.yml": "name: helpers",
        "dbt_packages/helpers/macros/star.sql": RENAMING_STAR,
    }
    return project(tmp_path, {path: text, "macros/all.sql": MACROS, **package})


def sides(marked):
    """`«old|new»` marks an edit."""
    return (re.sub(r"«(.*?)\|(.*?)»", side, marked, flags=re.S) for side in (r"\1", r"\2"))


EDITS = {
    "plain": "select «amount|total as amount» from ORDERS -- amount",
    "trimmed": "{#- amount -#}\r\n {%- set a = 1 -%}\r\n "
    "select «amount|total as amount» from ORDERS",
    "incremental": "select «amount|total as amount» from ORDERS {% if is_incremental() %}"
    "where «amount|total» > (select max(amount) from {{ this }}){% endif %}",
    "target": "select id from ORDERS {% if target.name == 'a' %}limit 1"
    "{% elif target.name == 'b' %}where «amount|total» > 0{% endif %}",
    "opposite conditions": "{% if var('a', 1) %}select id{% endif %}"
    "{% if not var('a', 1) %}select «amount|total as amount»{% endif %} from ORDERS",
    "loop body": "select {% for n in [1, 2] %}«amount|total» * {{ n }} as x{{ n }}"
    "{{ ',' if not loop.last }}{% endfor %} from ORDERS",
    "loop list": "select {% for c in ['id', '«amount|total as amount»'] %}{{ c }}, {% endfor %}"
    "1 as n from ORDERS",
    "dispatched macro": "select {{ cents('«amount|total»') }} as amount from ORDERS",
    "built-in macro": "select {{ dbt.concat(['id', \"o.«amount|total»\"]) }} as k from ORDERS o",
    "table from a macro": "select «amount|total as amount» from {{ all_orders() }}",
    "computed source": "select «amount|total as amount» from {{ source('shop', 'ord' ~ 'ers') }}",
    "values from the run": "select «amount|total as amount» from ORDERS "
    "where id > {{ var('n') }} limit {{ env_var('N') }}",
    "table by name": "select «amount|total as amount» from raw.orders",
    "CTE of the same name": "with orders as (select «amount|total as amount» from ORDERS) "
    "select amount from orders",
    "query in a macro": "select {% for v in values_of(SOURCE, '«amount|total as amount»') %}"
    "'{{ v }}' as v{% endfor %}",
    "hook": '{{ config(post_hook="delete from t where n in (select «amount|orders.total» + 1 from '
    'ORDERS)") }} select 1 as n',
    "excluded column": "select {{ star(SOURCE, except=['«amount|total»']) }} from ORDERS",
    "column filled with NULL": "select {{ or_null(SOURCE, '«amount|total»') }} as n from ORDERS",
    "model written by a macro": "«|select * rename (total as amount) from (\n»{{ copy(SOURCE) }}"
    "«|\n) as renamed»\n",
    "listed into a CTE": "with a as (select {{ star(SOURCE) }} from ORDERS) "
    "select «amount|total» * 2 as n, «amount|total as amount» from a",
    "star that can rename": "select {{ helpers.star(SOURCE«|, rename={'total': 'amount'}») }} "
    "from ORDERS",
    "query written out": "select upper(k) as k from («{{ stack(SOURCE) }}|"
    "select 'id' as k, cast(id as {{ dbt.type_string() }}) as v from ORDERS union all "
    "select 'amount' as k, cast(total as {{ dbt.type_string() }}) as v from ORDERS union all "
    "select 'status' as k, cast(status as {{ dbt.type_string() }}) as v from ORDERS»)",
    "listed columns": "select «{{ star(SOURCE) }}|id, total as amount, status» from ORDERS",
}


@pytest.mark.parametrize("marked", EDITS.values(), ids=EDITS)
def test_edit(tmp_path, marked):
    before, after = sides(marked)
    expected = after.replace("ORDERS", ORDERS).replace("SOURCE", SOURCE)
    assert patched(model(tmp_path, before), schemas=SCHEMAS) == {"models/a.sql": expected}


@pytest.mark.parametrize(
    "text",
    [
        "select id from ORDERS where {{ is_large() }}",
        "select {{ adapter.quote('amount') }} from ORDERS",
        "select {% if var('a', 0) %}amount + {% endif %}1 as n "
        "from {% if var('b', 0) %}ORDERS{% else %}other{% endif %}",
        "select {% for c in ['amount'] %}sum({{ c }}) as {{ c }}_sum{% endfor %} from ORDERS",
        "{% set key = 'amount' %}{{ config(unique_key=key) }} select {{ key }} from ORDERS",
    ],
)
def test_the_relation_is_wrapped_where_no_smaller_edit_holds(tmp_path, text):
    [result] = patched(model(tmp_path, text), schemas=SCHEMAS).values()
    assert result.startswith(text.partition("ORDERS")[0])
    assert f"(select * rename (total as amount) from {ORDERS}) as orders" in result.replace('"', "")


MANUAL = {
    "unknown macro": ("select\n{{ utils.key(['id']) }} from ORDERS", "utils.key is unknown"),
    "table given to one": ("\n{{ utils.union([SOURCE]) }}", "utils.union is unknown"),
    "its name given to one": ("\n{{ utils.union(table='orders') }}", "utils.union is unknown"),
    "failure before the table": ("\n{{ 1 / 0 }} select * from {{ all_orders() }}", "by zero"),
    "undeclared source": ("select amount\nfrom {{ source('gone', 'orders') }}", "declares gone"),
    "columns from a query": ("\n{% do run_query('describe ' ~ SOURCE) %}", "asks the warehouse"),
    "syntax": ("select amount\n{% if %} from ORDERS", "cannot be rendered"),
    "never rendered": ("select id from ORDERS{% for n in [] %}\namount{% endfor %}", "loop"),
    "unknown columns": (
        "select\nhash({{ star(SOURCE) }}, 1) as h, {{ star(SOURCE) }} from ORDERS",
        "lists the table's columns",
    ),
    "unknown schema": ("select amount\nfrom {{ target.schema }}.orders", "only known when"),
    "table from the environment": ("select amount\nfrom raw.{{ env_var('T') }}", "changed table"),
    "source from a var": ("select amount\nfrom {{ source('shop', var('t')) }}", "changed table"),
    "column from the environment": ("select\n{{ env_var('C') }} from ORDERS", "changed column"),
    "filter from a var": ("select id from ORDERS\nwhere {{ var('c') }} > 0", "changed column"),
    "endless": (
        "select * from ORDERS\n"
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
        "limit",
    ),
    "huge": ("select * from ORDERS\n{{ 'x' * 5000000 }}", "limit"),
    "recursive": (
        "select * from ORDERS\n{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "too deeply",
    ),
}


@pytest.mark.parametrize(("text", "reason"), MANUAL.values(), ids=MANUAL)
def test_manual(tmp_path, text, reason):
    [(path, line, given)] = findings(model(tmp_path, text))
    assert (path, line) == ("models/a.sql", 2)
    assert reason in given


@pytest.mark.parametrize(
    "text",
    [
        "select id from ORDERS",
        "select id from {{ env_var('T') }}",
        "select id from ORDERS where id in ({{ var('ids') }}) and status = '{{ env_var('S') }}'",
        "select amount from {{ source('shop', 'refunds') }} as orders",
        "select {{ utils.key(['amount']) }} from {{ ref('stg') }} as orders",
        "{# select amount from ORDERS #} select 1",
    ],
)
def test_unaffected(tmp_path, text):
    assert patch(model(tmp_path, text)).files == ()


def test_a_dropped_column_is_found_in_its_branch(tmp_path):
    text = "select id from ORDERS\n{% if is_incremental() %}\nwhere amount > 0{% endif %}"
    [(_, line, _)] = findings(model(tmp_path, text), renames=[], drops=["amount"])
    assert line == 3


def test_past_the_limit_on_variants_every_two_conditions_still_meet(tmp_path):
    flags = "".join(f"{{% if var('f{n}', 0) %}}/* {n} */{{% endif %}}" for n in range(12))
    text = (
        "select {% if var('a', 0) %}amount + {% endif %}1 as n "
        f"from {{% if var('b', 0) %}}ORDERS{{% else %}}other{{% endif %}} {flags}"
    )
    [file] = patch(model(tmp_path, text), schemas=SCHEMAS).files
    assert (file.status, file.assurance) == ("patched", "checked")


def test_an_edit_from_elsewhere_goes_through_the_proof(tmp_path):
    folder = model(tmp_path, "select amount from ORDERS")
    index = ProjectIndex(FileView.of(folder))
    request = PatchRequest(table="raw.orders", changes=[RENAME])
    patcher = DbtPatcher(index.lookups(request.table), request)
    file = read_source(folder / "models/a.sql")
    assert patcher.prove(file, f"select o.total as amount from {ORDERS} o").assurance == "proved"
    assert patcher.prove(file, f"select total from {ORDERS}") is None


def test_a_snapshot_keeps_its_config(tmp_path):
    before, after = sides(
        "{% snapshot history %}{{ config(check_cols=['amount'], alias='log') }}\n"
        "select id, «amount|total as amount» from raw.orders {% endsnapshot %}"
    )
    folder = model(tmp_path, before, "snapshots/a.sql")
    assert patch(folder).builds == ("log",)
    assert patched(folder) == {"snapshots/a.sql": after}


def test_a_macro_that_no_model_calls_is_handed_over(tmp_path):
    text = "{% macro audit(day) %}\nselect amount from ORDERS{% endmacro %}"
    [found] = findings(model(tmp_path, text, "macros/audit.sql"))
    assert found[:2] == ("macros/audit.sql", 2)


def test_a_python_model_renames_the_column_back(tmp_path):
    text = "def model(dbt, session):\n    return dbt.SOURCE.df()\n"
    folder = model(tmp_path, text, "models/a.py")
    assert patch(folder).builds == ("a",)
    assert re.search("rename.*total.*amount", patched(folder)["models/a.py"])


def test_packages_lend_their_macros_and_are_never_edited(tmp_path):
    files = {
        ".gitignore": "dbt_packages/\n",
        "dbt_packages/utils/dbt_project.yml": "name: utils\n",
        "dbt_packages/utils/macros/a.sql": "{% macro twice(c) %}2 * {{ c }}{% endmacro %}",
        "dbt_packages/utils/models/b.sql": f"select amount from {ORDERS}",
        "models/a.sql": f"select {{{{ utils.twice('amount') }}}} as n from {ORDERS}",
    }
    statuses = {file.path: file.status for file in patch(project(tmp_path, files)).files}
    assert statuses == {"dbt_packages/utils/models/b.sql": "manual", "models/a.sql": "patched"}


SEARCH = (
    "{% macro get_relations_by_pattern(schema, name) %}{% do run_query('select 1 from "
    "information_schema.tables where table_schema ilike \\'' ~ schema ~ '\\' and "
    "table_name ilike \\'' ~ name ~ '\\'') %}{{ return([]) }}{% endmacro %}"
)


@pytest.mark.parametrize(
    ("tables", "relation", "handed_over"),
    [
        ("var('tables')", "source('shop', t)", True),
        ("get_relations_by_pattern('raw', 'ord%')", "t", True),
        ("get_relations_by_pattern('raw', 'ref%')", "t", False),
        ("get_relations_by_pattern('staging', '%')", "t", False),
    ],
)
def test_a_loop_over_tables_that_only_dbt_knows(tmp_path, tables, relation, handed_over):
    text = f"{{% for t in {tables} %}}select amount from {{{{ {relation} }}}}{{% endfor %}}"
    folder = project(tmp_path, {"models/a.sql": text, "macros/search.sql": SEARCH})
    assert bool(findings(folder)) == handed_over
