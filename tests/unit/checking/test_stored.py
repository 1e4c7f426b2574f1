"""What `check` says of incremental models and snapshots."""

import pytest

from tests.unit.checking.branches import PROJECT, check, verdicts
from tests.unit.checking.stored_cases import (
    ADD,
    DROP,
    IGNORE,
    NEWER,
    RENAME,
    RUNS,
    SOURCE,
    SYNC,
    files_of,
    incremental,
    model,
    reshaped,
)


def test_what_fails_or_loses_data_breaks_and_nothing_else_does(tmp_path):
    report = check(tmp_path, PROJECT | SOURCE | files_of(0), files_of(1))
    blocking = [each for each in report.consumers if each.verdict == "breaks" or each.at_risk]
    assert {(each.builds, each.causes, each.verdict) for each in blocking} == {
        ((name,), (name,), "breaks") for name, case in RUNS.items() if case[2] != "runs"
    }


def judged(tmp_path, base, edits):
    found = verdicts(check(tmp_path, PROJECT | SOURCE | base, edits))
    return {name: each[0] for name, each in found.items() if each[0] != "unaffected"}


def test_a_rename_that_drops_history_says_so(tmp_path):
    before, after = reshaped(SYNC, RENAME)
    report = check(
        tmp_path, PROJECT | SOURCE | {"models/sales.sql": before}, {"models/sales.sql": after}
    )
    [finding] = report.consumers[0].findings
    assert finding.line == 2
    assert "drops amount with its stored values, and old rows get NULL in total" in finding.reason


@pytest.mark.parametrize(
    "config",
    [
        {"dbt_project.yml": "name: shop\nmodels: {shop: {+materialized: incremental}}"},
        {"dbt_project.yml": "models: {+materialized: \"{{ var('a', 'incremental') }}\"}"},
        {"models/m.yml": "models: [{name: m, config: {materialized: incremental}}]"},
        {
            "macros/c.sql": "{% macro more() %}"
            + "{{ config(materialized='incremental') }}"
            + "{% endmacro %}"
        },
    ],
)
def test_config_counts_from_any_level(tmp_path, config):
    base = {
        "macros/c.sql": "{% macro more() %}{% endmacro %}",
        "models/m.sql": "{{ more() }} select 1 as a, 2 as b",
    }
    assert judged(tmp_path, base | config, {"models/m.sql": "{{ more() }} select 1 as a"}) == {
        "m": "breaks"
    }


def test_a_change_reaches_a_stored_table_through_a_star(tmp_path):
    log = "{{ config(materialized='incremental', on_schema_change='fail') }}"
    log += "select * from {{ ref('clean') }}"
    base = PROJECT | SOURCE | {"models/clean.sql": model(""), "models/log.sql": log}
    [consumer] = check(tmp_path, base, {"models/clean.sql": model("", ADD)}).consumers
    assert (consumer.path, consumer.verdict, consumer.causes) == (
        "models/log.sql",
        "breaks",
        ("clean",),
    )


@pytest.mark.parametrize(
    ("reader", "verdict"),
    [
        ({}, "changes"),
        ({"models/r.sql": "select id from {{ ref('sales') }}"}, "changes"),
        ({"models/r.sql": "select extra from {{ ref('sales') }}"}, "breaks"),
        ({"models/r.sql": "select extra from {{ ref('wide') }}"}, "breaks"),
        ({"models/t.yml": "models: [{name: sales, columns: [{name: extra}]}]"}, "changes"),
        (
            {"models/t.yml": "models: [{name: sales, columns: [{name: extra, tests: [unique]}]}]"},
            "breaks",
        ),
        ({"reports/r.sql": "select extra from sales"}, "breaks"),
    ],
)
def test_an_ignored_column_breaks_only_if_it_is_read(tmp_path, reader, verdict):
    before, after = reshaped(IGNORE, ADD)
    base = {"models/sales.sql": before, "models/wide.sql": "select * from {{ ref('sales') }}"}
    assert judged(tmp_path, base, {"models/sales.sql": after} | reader) == {"sales": verdict}


REBUILDABLE = incremental(IGNORE, tail=NEWER)
PROTECTED = incremental(IGNORE, tail=NEWER, more=", full_refresh=false")


@pytest.mark.parametrize(
    ("before", "edits", "expected"),
    [
        (PROTECTED, {"models/m.sql": None}, {}),
        (PROTECTED, {"models/m.sql": None, "models/deep/m.sql": PROTECTED}, {}),
        (PROTECTED, {"models/m.sql": None, "models/n.sql": PROTECTED}, {"n": "breaks"}),
        (REBUILDABLE, {"models/m.sql": None, "models/n.sql": REBUILDABLE}, {"n": "changes"}),
        (
            PROTECTED,
            {"models/m.sql": None, "models/n.sql": "{{ config(alias='m') }}" + PROTECTED},
            {},
        ),
        (PROTECTED, {"models/m.sql": "{{ config(schema='x') }}" + PROTECTED}, {"m": "breaks"}),
        (PROTECTED, {"models/m.sql": model("materialized='view'")}, {"m": "breaks"}),
        (REBUILDABLE, {"models/m.sql": model("materialized='table'")}, {"m": "changes"}),
        (model("materialized='view'"), {"models/m.sql": incremental(IGNORE, DROP)}, {}),
    ],
)
def test_starting_afresh_is_a_loss_only_if_the_rows_cannot_come_back(
    tmp_path, before, edits, expected
):
    assert judged(tmp_path, {"models/m.sql": before}, edits) == expected


def test_a_snapshot_in_yaml_follows_its_relation(tmp_path):
    history = "snapshots: [{name: history, relation: ref('clean'), "
    history += "config: {unique_key: id, strategy: check, check_cols: all}}]"
    base = {
        "models/clean.sql": model(""),
        "snapshots/history.yml": history,
        "models/now.sql": "select id from {{ ref('history') }} where dbt_valid_to is null",
    }
    assert (
        judged(tmp_path / "a", base, {"models/clean.sql": model("", RENAME)})["history"] == "breaks"
    )
    assert judged(tmp_path / "b", base, {"models/clean.sql": model("", ADD)}) == {}
    rekeyed = {"snapshots/history.yml": history.replace("key: id", "key: day")}
    assert judged(tmp_path / "c", base, rekeyed)["history"] == "breaks"


@pytest.mark.parametrize(("mode", "before", "after"), [(SYNC, "*", DROP), ("fail", DROP, "*")])
def test_a_star_over_unknown_columns_leaves_the_next_run_open(tmp_path, mode, before, after):
    base = PROJECT | SOURCE | {"models/m.sql": incremental(mode, before)}
    [found] = check(tmp_path, base, {"models/m.sql": incremental(mode, after)}).consumers
    assert (found.verdict, found.at_risk) == ("unknown", False)


@pytest.mark.parametrize(
    ("dialect", "more", "verdict"),
    [
        ("snowflake", ", incremental_strategy='insert_overwrite'", "breaks"),
        ("bigquery", ", partition_by={'field': 'day'}", "changes"),
    ],
)
def test_another_way_to_write_the_stored_table(tmp_path, dialect, more, verdict):
    base = PROJECT | SOURCE | {"models/a.sql": incremental(IGNORE, tail=NEWER)}
    edits = {"models/a.sql": incremental(IGNORE, tail=NEWER, more=more)}
    assert check(tmp_path, base, edits, dialect).verdict == verdict


@pytest.mark.parametrize(
    ("dialect", "setting", "blocks"),
    [
        ("postgres", "indexes=[{'columns': ['amount']}]", True),
        ("postgres", "post_hook='create index on {{ this }} (amount)'", True),
        ("postgres", "post_hook='delete from other where amount = 0'", False),
        ("redshift", "sort=['id', 'amount'], dist='even'", True),
        ("snowflake", "sort='amount'", False),
    ],
)
def test_a_setting_that_names_a_dropped_column(tmp_path, dialect, setting, blocks):
    config = f"materialized='table', {setting}"
    base = PROJECT | SOURCE | {"models/a.sql": model(config)}
    report = check(tmp_path, base, {"models/a.sql": model(config, DROP)}, dialect)
    assert any(each.verdict == "breaks" or each.at_risk for each in report.consumers) == blocks
