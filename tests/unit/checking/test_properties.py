"""What `check` makes of dbt's YAML: versions, semantics, contracts, sources, vars and functions."""

import pytest

from tests.unit.checking.branches import PROJECT, changes, check, verdicts

SOURCES = "sources: [{name: raw, tables: [{name: orders, columns: [{name: id}, {name: amount}]}]}]"
SALES = "select id, day, amount from {{ source('raw', 'orders') }}"
SHOP = PROJECT | {"models/sources.yml": SOURCES, "models/sales.sql": SALES}
RENAME = {"models/sales.sql": SALES.replace("amount", "amount as total")}
VERSIONS = "models: [{name: sales, latest_version: 1, versions: [{v: 1}, {v: 2}]}]"
VERSIONED = PROJECT | {
    "models/sources.yml": SOURCES,
    "models/sales.yml": VERSIONS,
    "models/sales_v1.sql": SALES,
    "models/sales_v2.sql": SALES.replace(", amount", ""),
    "models/report.sql": "select amount from {{ ref('sales') }}",
    "models/ids.sql": "select id from {{ ref('sales') }}",
    "models/pinned.sql": "select amount from {{ ref('sales', v=1) }}",
}


def affected(report):
    return {name: each[0] for name, each in verdicts(report).items() if each[0] != "unaffected"}


@pytest.mark.parametrize("latest", ["latest_version: 2, ", ""])
def test_a_new_latest_version_breaks_those_who_need_the_old_one(tmp_path, latest):
    edits = {"models/sales.yml": VERSIONS.replace("latest_version: 1, ", latest)}
    report = check(tmp_path, VERSIONED, edits)
    assert affected(report) == {"report": "breaks", "ids": "changes"}
    assert (changes(report)["sales"], report.consumers[0].causes) == (
        ["amount dropped"],
        ("sales",),
    )


@pytest.mark.parametrize("file", [{}, {"models/sales_v1.sql": None}])
def test_a_removed_version_breaks_those_who_pin_it(tmp_path, file):
    base = VERSIONED | {"models/report.sql": "select 1"}
    edits = {"models/sales.yml": "models: [{name: sales, versions: [{v: 2}]}]"} | file
    assert affected(check(tmp_path, base, edits)) == {"pinned": "breaks", "ids": "changes"}


def test_a_new_latest_version_may_rename_a_column(tmp_path):
    base = VERSIONED | {"models/sales_v2.sql": SALES.replace("amount", "amount as total")}
    report = check(
        tmp_path, base, {"models/sales.yml": VERSIONS.replace("version: 1", "version: 2")}
    )
    assert changes(report)["sales"] == ["amount renamed to total"]


@pytest.mark.parametrize(("column", "found"), [("amount", {"m": "changes"}), ("day", {})])
def test_another_formula_changes_the_metrics_that_use_it(tmp_path, column, found):
    semantics = "semantic_models: [{name: s, model: ref('sales'), measures: [{expr: amount}]}]"
    edits = {"models/sales.sql": SALES.replace(column, f"{column} + 1 as {column}")}
    assert affected(check(tmp_path, SHOP | {"models/m.yml": semantics}, edits)) == found


def test_a_version_that_is_not_the_latest_yet_is_harmless(tmp_path):
    edits = {
        "models/sales.yml": VERSIONS.replace("{v: 2}", "{v: 2}, {v: 3}"),
        "models/sales_v3.sql": "select 1 as id",
    }
    assert check(tmp_path, VERSIONED, edits).verdict == "harmless"


def test_a_version_keeps_its_table_when_its_file_gets_another_name(tmp_path):
    base = SHOP | {
        "models/sales.yml": "models: [{name: sales, versions: [{v: 1}]}]",
        "models/pinned.sql": VERSIONED["models/pinned.sql"],
        "query.sql": "select amount from sales_v1",
    }
    edits = RENAME | {
        "models/sales.yml": VERSIONS.replace("version: 1", "version: 2"),
        "models/sales_v1.sql": SALES,
    }
    assert affected(check(tmp_path, base, edits)) == {}


@pytest.mark.parametrize(
    ("yaml", "verdict"),
    [
        ("models: [{name: sales, metrics: [{name: revenue, agg: sum, expr: amount}]}]", "breaks"),
        ("models: [{name: sales, metrics: [{name: amount, type: simple, agg: sum}]}]", "breaks"),
        ("models: [{name: sales, metrics: [{name: amount, agg: sum, expr: id}]}]", None),
        (
            "models: [{name: sales, derived_semantics: {dimensions: [{name: b, expr: -amount}]}}]",
            "breaks",
        ),
        (
            "models: [{name: sales, columns: [{name: amount, dimension: {type: categorical}}]}]",
            "breaks",
        ),
        ("semantic_models: [{name: s, model: ref('sales'), measures: [{name: amount}]}]", "breaks"),
        ("semantic_models: [{name: amount, model: ref('sales'), measures: [{name: id}]}]", None),
        ("models: [{name: sales, columns: [{name: amount, description: The amount.}]}]", None),
        ("models: [{name: sales, columns: [{name: amount, tests: []}]}]", None),
        ("models: [{name: sales, columns: [{name: amount, tests: [not_null]}]}]", "breaks"),
    ],
)
def test_yaml_breaks_only_where_something_runs_on_the_column(tmp_path, yaml, verdict):
    assert (
        affected(check(tmp_path, SHOP | {"models/more.yml": yaml}, RENAME)).get("more") == verdict
    )


def test_a_new_test_on_a_column_that_the_model_lacks(tmp_path):
    tested = "models: [{name: sales, columns: [{name: amuont, tests: [not_null]}]}]"
    assert affected(check(tmp_path / "new", SHOP, {"models/t.yml": tested})) == {"t": "breaks"}
    edits = {"models/sales.sql": SALES + " where id > 0"}
    assert affected(check(tmp_path / "old", SHOP | {"models/t.yml": tested}, edits)) == {}


@pytest.mark.parametrize(
    "enforcing",
    [
        {"dbt_project.yml": "name: shop\nmodels: {shop: {+contract: {enforced: true}}}"},
        {"models/sales.sql": "{{ config(contract={'enforced': true}) }}" + SALES},
    ],
)
def test_a_contract_counts_from_any_level(tmp_path, enforcing):
    base = SHOP | {"models/c.yml": "models: [{name: sales, columns: [{name: id}, {name: day}]}]"}
    assert affected(check(tmp_path, base, enforcing)) == {"c": "breaks"}


@pytest.mark.parametrize(
    ("edits", "verdict", "at_risk"),
    [
        (RENAME, "unknown", True),
        ({"models/sales.sql": SALES + " where id > 0"}, "changes", False),
        ({"models/sales.sql": SALES.replace("amount", "-amount as amount")}, "changes", False),
        ({"models/sales.sql": None}, "breaks", False),
    ],
)
def test_an_exposure(tmp_path, edits, verdict, at_risk):
    base = SHOP | {"models/e.yml": "exposures: [{name: board, depends_on: [ref('sales')]}]"}
    [found] = check(tmp_path, base, edits).consumers
    assert (found.verdict, found.at_risk, found.causes) == (verdict, at_risk, ("sales",))


@pytest.mark.parametrize(
    "columns",
    ["{name: amount}, {name: id}", "{name: id, data_type: int}, {name: amount}", ""],
)
def test_tidying_a_sources_yaml_changes_no_table(tmp_path, columns):
    edits = {"models/sources.yml": SOURCES.replace("{name: id}, {name: amount}", columns)}
    assert check(tmp_path, SHOP, edits).verdict == "harmless"


def test_a_column_that_a_source_no_longer_lists_is_a_word_to_those_who_name_it(tmp_path):
    base = SHOP | {"models/ids.sql": "select id from {{ source('raw', 'orders') }}"}
    report = check(tmp_path, base, {"models/sources.yml": SOURCES.replace(", {name: amount}", "")})
    [found] = report.consumers
    assert (found.path, found.verdict, found.at_risk) == ("models/sales.sql", "unknown", False)


def test_a_contract_that_is_given_another_kind_of_type_breaks(tmp_path):
    entry = "models: [{name: a, config: {contract: {enforced: true}}, columns: [%s]}]"
    base = PROJECT | {"models/a.sql": "select cast(1 as int) as id"}
    base["models/a.yml"] = entry % "{name: id, data_type: int}"
    for kind, verdict in (("date", "breaks"), ("integer", "harmless")):
        edits = {"models/a.yml": entry % f"{{name: id, data_type: {kind}}}"}
        assert check(tmp_path, base, edits).verdict == verdict


def test_a_source_that_is_no_longer_declared_breaks_only_dbt(tmp_path):
    base = SHOP | {"query.sql": "select amount from raw.orders"}
    assert affected(check(tmp_path, base, {"models/sources.yml": "sources: []"})) == {
        "sales": "breaks"
    }


@pytest.mark.parametrize("call", ["ref('slaes')", "source('raw', 'order')", "ref('sales', v=2)"])
def test_a_call_of_what_does_not_exist(tmp_path, call):
    edits = {"models/new.sql": "select id\nfrom {{ " + call + " }}"}
    assert verdicts(check(tmp_path, SHOP, edits)) == {"new": ("breaks", 2)}


def test_a_package_that_is_not_installed_may_have_the_model(tmp_path):
    base = SHOP | {"packages.yml": "packages: [{package: acme/tools, version: 1.0.0}]"}
    assert (
        affected(check(tmp_path, base, {"models/new.sql": "select id from {{ ref('tool') }}"}))
        == {}
    )


@pytest.mark.parametrize(
    "sign",
    [
        {"models/old.sql": "select id from {{ ref('input') }}"},
        {"example/dbt_project.yml": "name: example", "example/models/input.sql": "select 1 as id"},
    ],
)
def test_a_package_may_leave_a_model_to_its_users(tmp_path, sign):
    edits = {"models/new.sql": "select id from {{ ref('input') }}"}
    assert affected(check(tmp_path, SHOP | sign, edits)) == {}


def test_a_var_in_its_own_file(tmp_path):
    base = SHOP | {
        "vars.yml": "vars: {measure: amount}",
        "models/m.sql": "select {{ var('measure') }} as m from {{ ref('sales') }}",
    }
    assert affected(check(tmp_path, base, {"vars.yml": "vars: {measure: price}"})) == {
        "m": "breaks"
    }


def test_a_function(tmp_path):
    base = SHOP | {
        "functions/net.sql": "price * 0.8",
        "models/m.sql": "select {{ function('net') }}(amount) as net from {{ ref('sales') }}",
        "models/r.sql": "select net from {{ ref('m') }}",
    }
    assert affected(check(tmp_path, base, {"functions/net.sql": "price * 0.9"})) == {"r": "changes"}
    assert affected(check(tmp_path, base, {"functions/net.sql": None}))["m"] == "breaks"


@pytest.mark.parametrize(("severity", "verdict"), [("warn", "harmless"), ("error", "breaks")])
def test_a_test_that_asks_whether_a_missing_column_exists(tmp_path, severity, verdict):
    test = f"{{expect_column_to_exist: {{config: {{severity: {severity}}}}}}}"
    entry = f"models: [{{name: sales, columns: [{{name: tax, tests: [{test}]}}]}}]"
    base = PROJECT | {"models/sales.sql": "select 1 as id"}
    assert check(tmp_path, base, {"models/sales.yml": entry}).verdict == verdict
