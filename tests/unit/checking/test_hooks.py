"""Hooks and generic tests fail like any other SQL when a column that they name goes."""

import pytest

from tests.unit.checking.branches import PROJECT, check, verdicts

BASE = PROJECT | {
    "models/orders.sql": "select id, amount from raw.o",
    "models/copy.sql": "select * from {{ ref('orders') }}",
    "macros/zero.sql": "{% macro zero() %}update {{ this }} set amount = 0{% endmacro %}",
}
RENAMED = {"models/orders.sql": "select id, amount as total from raw.o"}


def blocked(root, more):
    found = check(root, BASE | more, RENAMED).consumers
    return {each.path: each.verdict for each in found if each.verdict == "breaks" or each.at_risk}


def hooked(hook):
    return {"models/copy.sql": f'{{{{ config(post_hook="{hook}") }}}}' + BASE["models/copy.sql"]}


def settings(text):
    return {"dbt_project.yml": PROJECT["dbt_project.yml"] + text}


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        (hooked("delete from {{ this }} where amount < 0"), "breaks"),
        (hooked("{{ zero() }}"), "breaks"),
        (hooked("create index on {{ this }} (amount)"), "unknown"),
        ({"models/p.yml": "models: [{name: copy, config: {post_hook: '{{ zero() }}'}}]"}, "breaks"),
        (settings("models: {shop: {copy: {+post-hook: [{sql: '{{ zero() }}'}]}}}"), "breaks"),
        (hooked("grant select on {{ this }} to readers"), None),
        (hooked("insert into audit (amount) select id from {{ this }}"), None),
        (hooked("update other set amount = 0; analyze {{ this }}"), None),
        (hooked("alter table {{ this }} drop column if exists amount"), None),
    ],
)
def test_a_hook_on_a_table_that_loses_a_column(tmp_path, more, expected):
    assert blocked(tmp_path, more) == ({"models/copy.sql": expected} if expected else {})


@pytest.mark.parametrize(("column", "expected"), [("amount", "breaks"), ("id", None)])
def test_a_hook_of_the_whole_run(tmp_path, column, expected):
    hook = f"insert into audit select {column} from {{{{ ref('orders') }}}}"
    found = blocked(tmp_path, settings(f'on-run-end: ["{hook}"]'))
    assert found.get("dbt_project.yml") == expected


@pytest.mark.parametrize(("column", "expected"), [("amount", "breaks"), ("id", "unaffected")])
def test_a_generic_test_that_reads_a_model_by_name(tmp_path, column, expected):
    test = (
        "{% test is_paid(model, column_name) %}\nselect * from {{ model }}\n"
        f"where {{{{ column_name }}}} not in (select o.{column} from {{{{ ref('orders') }}}} o)\n"
        "{% endtest %}"
    )
    report = check(tmp_path, BASE | {"tests/generic/is_paid.sql": test}, RENAMED)
    assert verdicts(report)["is_paid"] == ((expected, 3) if expected == "breaks" else (expected,))


def test_a_column_that_a_hook_adds_is_not_missing(tmp_path):
    base = BASE | hooked("alter table {{ this }} add column serial int")
    reader = {"models/m.sql": "select serial from {{ ref('copy') }}"}
    assert verdicts(check(tmp_path, base, reader)) == {}
