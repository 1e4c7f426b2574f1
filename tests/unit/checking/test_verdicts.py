"""How far a change reaches, which edit is named as its cause, and which doubts block."""

import pytest

from tests.unit.checking.branches import PROJECT, changes, check, verdicts

ORDERS = "select id, coalesce(amount, 0) as amount from raw.o"
SHOP = PROJECT | {
    "models/orders.sql": ORDERS,
    "models/people.sql": "select id as person, name from raw.p",
    "models/both.sql": "select * from {{ ref('orders') }} join {{ ref('people') }} on id = person",
    "models/revenue.sql": "select sum(amount) as revenue from {{ ref('both') }}",
    "models/board.sql": "select revenue from {{ ref('revenue') }}",
    "models/names.sql": "select name from {{ ref('both') }}",
}
FIXED = {"models/orders.sql": ORDERS.replace("amount, 0", "amount, legacy, 0")}
RENAMED = {"models/orders.sql": ORDERS.replace("as amount", "as gross")}
FILTERED = {"models/people.sql": SHOP["models/people.sql"] + " where active"}


def causes(report):
    return {
        each.path.removeprefix("models/").removesuffix(".sql"): (each.verdict, *each.causes)
        for each in report.consumers
    }


def test_an_intended_fix_changes_all_that_it_reaches_and_nothing_else(tmp_path):
    report = check(tmp_path, SHOP, FIXED)
    reached = dict.fromkeys(("both", "revenue", "board"), ("changes", "orders"))
    assert (report.verdict, causes(report)) == (
        "changes",
        reached | {"names": ("unaffected", "orders")},
    )


def test_one_more_union_branch_changes_the_rows_and_no_column(tmp_path):
    report = check(tmp_path, SHOP, {"models/orders.sql": f"{ORDERS} union all select 1, 2"})
    assert changes(report)["orders"] == ["its rows may differ"]
    assert causes(report) == dict.fromkeys(
        ("both", "revenue", "board", "names"), ("changes", "orders")
    )


def test_a_break_is_blamed_on_the_rename_and_not_on_a_filter_beside_it(tmp_path):
    report = check(tmp_path, SHOP, RENAMED | FILTERED)
    found = causes(report)
    assert (found["revenue"], found["both"]) == (
        ("breaks", "orders"),
        ("changes", "orders", "people"),
    )
    assert report.having("breaks")[0].findings[0].reason == (
        "This uses amount, but both.amount is renamed to gross. "
        "Use gross here, or keep the old name."
    )


def test_an_edited_model_sees_the_columns_of_a_parent_that_only_has_other_rows(tmp_path):
    edits = FILTERED | {"models/board.sql": "select profit from {{ ref('revenue') }}"}
    assert causes(check(tmp_path, SHOP, edits))["board"] == ("breaks", "board")


@pytest.mark.parametrize("edits", [FIXED, {"models/orders.sql": ORDERS + " where id > 0"}])
@pytest.mark.parametrize("table", ["{{ all_orders() }}", "{{ ref('ord' ~ 'ers') }}", "orders"])
def test_a_change_reaches_a_reader_without_a_literal_ref(tmp_path, edits, table):
    more = {
        "macros/m.sql": "{% macro all_orders() %}{{ ref('orders') }}{% endmacro %}",
        "models/a.sql": "select amount from {{ ref('hidden') }}",
        "models/hidden.sql": f"select amount from {table}",
    }
    found = causes(check(tmp_path, SHOP | more, edits))
    assert found["hidden"] == found["a"] == ("changes", "orders")


@pytest.mark.parametrize(
    ("edits", "columns", "at_risk"),
    [
        (RENAMED, "amount", True),
        (RENAMED, "*", True),
        (RENAMED, "o.*", True),
        (RENAMED, "{{ unheard_of() }}", True),
        (RENAMED, "id * 2, count(*) /* amount */", False),
        (FIXED, "amount", False),
    ],
)
def test_a_reader_that_cannot_be_parsed_is_at_risk_only_if_it_may_use_the_column(
    tmp_path, edits, columns, at_risk
):
    odd = {"models/odd.sql": f"select {columns} from {{{{ ref('orders') }}}} o novel (x y) z"}
    [consumer] = check(tmp_path, SHOP | odd, edits).having("unknown")
    assert (consumer.path, consumer.at_risk) == ("models/odd.sql", at_risk)


@pytest.mark.parametrize(("name", "at_risk"), [("amount", []), ("gross", ["models/m.sql"])])
def test_a_table_that_cannot_be_parsed_risks_only_the_columns_that_it_stops_spelling(
    tmp_path, name, at_risk
):
    base = PROJECT | {
        "models/t.sql": "select id, a as amount from raw.o",
        "models/m.sql": "select amount from {{ ref('t') }}",
        "models/n.sql": "select id from {{ ref('t') }}",
    }
    report = check(tmp_path, base, {"models/t.sql": f"select id, a as {name} from o novel (x y) z"})
    assert {found[0] for found in verdicts(report).values()} == {"unknown"}
    assert [each.path for each in report.consumers if each.at_risk] == at_risk


@pytest.mark.parametrize(
    ("listing", "expected"), [("'id'", {}), ("'id', 'tax'", {"m": ("changes", 1)})]
)
def test_a_new_column_reaches_only_a_macro_that_includes_it(tmp_path, listing, expected):
    base = PROJECT | {
        "macros/m.sql": "{% macro total(t, only) %}0{% for c in adapter.get_columns_in_relation(t)"
        " if c.name in only %} + {{ c.name }}{% endfor %}{% endmacro %}",
        "models/t.sql": "select 1 as id",
        "models/m.sql": f"select {{{{ total(ref('t'), [{listing}]) }}}} as a"
        " from {{ ref('t') }}",
    }
    assert verdicts(check(tmp_path, base, {"models/t.sql": "select 1 as id, 2 as tax"})) == expected


def test_a_query_result_that_is_compared_with_a_date_hides_no_added_column(tmp_path):
    recent = "select id from raw.o where day >= '{{ since() }}'"
    base = PROJECT | {
        "macros/m.sql": "{% macro since() %}{% set last = run_query('select 1').columns[0][0] %}"
        "{{ [last, modules.datetime.date.today()] | max }}{% endmacro %}",
        "models/recent.sql": recent,
        "models/m.sql": "select id from {{ ref('recent') }}",
    }
    edits = {"models/recent.sql": recent.replace("id", "id, 1 as one")}
    assert check(tmp_path, base, edits).verdict == "harmless"
