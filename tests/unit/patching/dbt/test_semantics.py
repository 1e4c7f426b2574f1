"""The YAML of a model that has been changed: metrics, semantics, versions and unknown keys."""

import pytest

from tests.unit.patching.folders import findings, patched, project

MODEL = {"models/sales.sql": "select 1 as id, 2 as total"}


def described(folder, body, **files):
    return project(
        folder, {**MODEL, "models/m.yml": f"models:\n- name: sales\n  {body}\n", **files}
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("metrics: [{name: m, type: simple, expr: amount * 2}]", "expr: total * 2"),
        ("metrics: [{name: amount, agg: sum}]", "{name: amount, expr: total, agg: sum}"),
        ("metrics:\n  - name: amount\n    agg: sum", "name: amount\n    expr: total\n"),
        ("derived_semantics: {entities: [{name: e, expr: id || amount}]}", "id || total"),
        (
            "columns: [{name: amount, entity: foreign}]",
            "{name: total, entity: {type: foreign, name: amount}}",
        ),
        (
            "columns:\n  - name: amount\n    dimension:\n      type: time",
            "name: total\n    dimension:\n      type: time\n      name: amount\n",
        ),
        ("columns: [{name: amount, dimension: {name: d}}]", "{name: total, dimension: {name: d}}"),
        ("constraints: [{type: check, expression: amount > 0}]", "total > 0"),
        ("config: {unique_key: [id, amount], partition_by: {field: id}}", "[id, total]"),
        ("time_spine: {standard_granularity_column: amount}", "column: total"),
    ],
)
def test_patched(tmp_path, before, after):
    assert after in patched(described(tmp_path, before), table="sales")["models/m.yml"]


@pytest.mark.parametrize(
    "body",
    [
        "description: select amount from sales",
        "config: {meta: {owner: amount}, tags: [amount], alias: amount}",
        "metrics: [{name: twice, type: derived, expr: amount * 2}]",
        "metrics: [{name: m, expr: id, filter: \"{{ Dimension('amount') }} > 0\"}]",
        "agg_time_dimension: amount",
        "tests: [{in_range: {low: 1}}]",
        "\nsaved_queries: [{name: q, query_params: {metrics: [amount]}}]",
    ],
)
def test_left_alone(tmp_path, body):
    test = "{% test in_range(model, amount) %}select {{ amount }} -- amount\n{% endtest %}"
    assert patched(described(tmp_path, body, **{"macros/t.sql": test}), table="sales") == {}


@pytest.mark.parametrize(
    "body",
    [
        "config: {masked: [amount]}",
        "external: {partitions: [{name: amount}]}",
        "config: {masked: {amount: hash}}",
        "meta: {metrics: {m: {sql: '${TABLE}.amount'}}}",
        "tests: [{matches: {seed: ref('expected'), columns: [amount]}}]",
        "\nmonitors: [{on: ref('sales'), watch: amount}]",
    ],
)
def test_what_is_not_understood_is_handed_over(tmp_path, body):
    [(path, _, _)] = findings(described(tmp_path, body), table="sales")
    assert path == "models/m.yml"


def test_a_model_that_still_builds_the_old_column_keeps_its_yaml(tmp_path):
    body = "metrics: [{name: m, expr: amount}]\n  config: {masked: [amount]}"
    described(tmp_path, body, **{"models/sales.sql": "select 1 as amount"})
    assert patched(tmp_path, table="sales") == {}


def test_a_foreign_key_follows_the_table_that_it_points_at(tmp_path):
    key = (
        "{type: foreign_key, columns: [amount], to: \"source('shop', 'orders')\", to_columns: [%s]}"
    )
    [text] = patched(described(tmp_path, f"constraints: [{key % 'amount'}]")).values()
    assert key % "total" in text


def test_versions_share_their_model_s_columns(tmp_path):
    shared = "columns: [{name: amount, tests: [not_null]}]\n  "
    versions = "versions: [{v: 1, columns: [{name: amount}]}, {v: 2}]"
    described(
        tmp_path, shared + "versions: [{v: 1}, {v: 2}]", **{"models/sales_v1.sql": "select 1"}
    )
    [(_, _, reason)] = findings(tmp_path, table="sales_v2")
    assert "Other versions" in reason
    [text] = patched(described(tmp_path, shared + versions), table="sales_v2").values()
    assert shared.replace("amount", "total") + versions in text
