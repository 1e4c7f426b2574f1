import pytest

from tests.unit.patching.folders import ORDERS, SOURCES, findings, patch, patched, project

PROPERTIES = """\
# é amount
sources:
  - name: shop
    schema: raw
    tables:
      - name: orders
        description: The amount of orders.
        loaded_at_field: cast(«» as timestamp)
        freshness: {filter: "«» > 0"}
        data_tests:
          - utils.unique_combination_of_columns:
              arguments:
                combination_of_columns: [id, «»]
          - monitor.anomalies: {dimensions: [«»], where_expression: «» > 0}
        meta: {monitor: {timestamp_column: «»}, source_column: amount}
        columns:
          - name: '"«»"'
          - name: «».net
          - name: tax.amount
          - name: '«»'
            tests:
              - not_null:
                  config:
                    where: >
                      status = 'amount'
                      and «» > 1
              - accepted_values: {values: [amount]}
              - relationships: {to: "source('shop', 'refunds')", field: amount}
      - name: refunds
        columns:
          - name: amount
models:
  - name: a
    columns:
      - name: amount
        tests:
          - relationships:
              to: source('shop', 'orders')
              field: «»
unit_tests:
  - name: t
    given:
      - input: source('shop', 'orders')
        rows:
          - {id: 1, «»: 2}
      - input: source('shop', 'orders')
        format: csv
        rows: |
          id,«»
          1,amount
      - {input: "source('shop', 'orders')", format: csv, fixture: mock}
      - input: source('shop', 'orders')
        format: sql
        rows: select 'amount' as status, 2 as «»
    expect:
      rows:
        - {amount: 2}
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_only_what_is_about_the_changed_table_is_edited(tmp_path, line_end):
    text = PROPERTIES.replace("\n", line_end)
    files = {"models/sources.yml": text, "tests/fixtures/mock.csv": "id,«»\n1,amount\n"}
    project(tmp_path, {path: each.replace("«»", "amount") for path, each in files.items()})
    assert {file.assurance for file in patch(tmp_path).files} == {"checked"}
    assert patched(tmp_path) == {path: each.replace("«»", "total") for path, each in files.items()}


def test_an_inherited_setting_is_overridden_for_the_one_table(tmp_path):
    text = SOURCES.replace("    tables:", "    loaded_at_field: amount\n    tables:")
    expected = text.replace("orders\n", "orders\n        loaded_at_field: total\n")
    project(tmp_path, {"models/sources.yml": text})
    assert patched(tmp_path) == {"models/sources.yml": expected}


def test_a_seed_and_a_hook_in_the_project_file(tmp_path):
    text = (
        "name: shop\nseeds:\n  shop:\n    sales:\n      +column_types: {«»: int}\n"
        "on-run-end:\n  - \"delete from {{ ref('sales') }} where «» < 0\"\n"
    )
    project(tmp_path, {"dbt_project.yml": text.replace("«»", "amount"), "seeds/sales.csv": "total"})
    assert patched(tmp_path, table="sales") == {"dbt_project.yml": text.replace("«»", "total")}


@pytest.mark.parametrize(
    ("orders", "refunds", "reason"),
    [
        ("columns: &c [{name: amount}]", "columns: *c", "anchor"),
        ("tests: [{custom: {thing: amount}}]", "", "`thing`"),
        ("tests: [{utils.equality: {compare_model: ref('a')}}]", "", "every column"),
        ("loaded_at_query: select max(amount) from {{ this }}", "", "`loaded_at_query`"),
        ("columns: [{name: amount]", "", "cannot be read"),
    ],
)
def test_manual(tmp_path, orders, refunds, reason):
    text = SOURCES.replace("orders\n", f"orders\n        {orders}\n") + f"        {refunds}\n"
    [(_, line, given)] = findings(project(tmp_path, {"models/sources.yml": text}))
    assert (line, reason in given) == (6, True)


def test_a_swap_is_handed_over_since_a_second_pass_would_undo_it(tmp_path):
    text = SOURCES.replace("orders\n", "orders\n        columns: [{name: amount}]\n")
    project(tmp_path, {"models/sources.yml": text})
    [(_, line, reason)] = findings(tmp_path, renames=["amount:id", "id:amount"])
    assert (line, "edited already" in reason) == (6, True)


def test_a_seed_keeps_the_type_that_it_inherits(tmp_path):
    text = "name: shop\nseeds:\n  shop:\n    +column_types:\n      «»amount: int\n"
    project(tmp_path, {"dbt_project.yml": text.replace("«»", ""), "seeds/sales.csv": "total"})
    expected = text.replace("«»", "total: int\n      ")
    assert patched(tmp_path, table="sales") == {"dbt_project.yml": expected}

    project(tmp_path, {"dbt_project.yml": text.replace("«»", ""), "seeds/other.csv": "total"})
    assert [line for _, line, _ in findings(tmp_path, table="sales")] == [5]


def test_a_semantic_model_keeps_its_field_names(tmp_path):
    text = (
        "models:\n- name: sales\n  config:\n    event_time: {0}\n"
        "semantic_models:\n- name: s\n  model: ref('sales')\n  measures:\n"
        "  - name: amount{1}\n    agg: sum\n  - name: twice\n    expr: {0} * 2\n"
    )
    files = {"models/sales.sql": "select 1 as total", "models/s.yml": text.format("amount", "")}
    expected = text.format("total", "\n    expr: total")
    assert patched(project(tmp_path, files), table="sales") == {"models/s.yml": expected}


@pytest.mark.parametrize("rows", ["select cast(1 as date) as date", "select date from t"])
def test_a_fixture_in_sql_is_edited_only_in_its_aliases(tmp_path, rows):
    given = f"{{input: \"source('shop', 'orders')\", format: sql, rows: {rows}}}"
    project(tmp_path, {"models/u.yml": f"unit_tests: [{{name: t, given: [{given}]}}]"})
    [(_, _, reason)] = findings(tmp_path, renames=["date:day"])
    assert "mocks" in reason


def test_a_generic_test_may_name_the_column_in_a_macro(tmp_path):
    files = {
        "models/sources.yml": SOURCES.replace("orders\n", "orders\n        tests: [sane]\n"),
        "macros/m.sql": "{% test sane(model) %}select 1 from {{ model }} where {{ odd() }}"
        "{% endtest %}{% macro odd() %}amount < 0{% endmacro %}",
    }
    assert [path for path, _, _ in findings(project(tmp_path, files))] == ["models/sources.yml"]


def test_a_materialization_that_reads_the_table_is_handed_over(tmp_path):
    code = (
        f"{{% materialization m, default %}}select amount from {ORDERS}{{% endmaterialization %}}"
    )
    project(tmp_path, {"macros/m.sql": code})
    assert [path for path, _, _ in findings(tmp_path)] == ["macros/m.sql"]
