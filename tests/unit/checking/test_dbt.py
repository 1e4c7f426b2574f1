import pytest

from tests.unit.checking.branches import PROJECT, changes, check, verdicts

ORDERS = """with source as (select * from {{ source('raw', 'orders') }})
select id, amount, cast(tax as int) as tax, {{ net('amount') }} as net, status
from source where status <> 'void' and id > 0"""
SOURCES = """sources:
  - name: raw
    tables:
      - name: orders
        columns: [{name: id, data_type: int}, {name: amount}, {name: status}]
"""
SHOP = PROJECT | {
    "macros/net.sql": "{% macro net(c) %}{{ c }} * {{ var('rate', 0.8) }}{% endmacro %}",
    "models/sources.yml": SOURCES,
    "models/orders.sql": ORDERS,
    "models/ids.sql": "with o as (select * from {{ ref('orders') }})\nselect id from o",
    "models/totals.sql": "select status,\nsum(amount) as total,\nsum(tax) as tax,\n"
    "sum(net) as net\nfrom {{ ref('orders') }} group by 1",
}
STAR = {
    "models/wide.sql": "select\n* from {{ ref('orders') }}",
    "models/far.sql": "select id\nfrom {{ ref('wide') }}\nwhere amount > 0",
    "models/near.sql": "select id from {{ ref('wide') }}",
}
FINE = ("unaffected",)


def orders(old, new):
    assert old in ORDERS
    return {"models/orders.sql": ORDERS.replace(old, new, 1)}


RENAME = orders("id, amount,", "id, amount as gross,")
DOUBLED = {"macros/net.sql": "{% macro net(c) %}{{ c }} * 2{% endmacro %}"}
NEW_RATE = {"dbt_project.yml": PROJECT["dbt_project.yml"] + "vars: {rate: 1}"}


@pytest.mark.parametrize(
    ("edits", "change", "verdict"),
    [
        (RENAME, "amount renamed to gross", ("breaks", 2)),
        (orders("id, amount,", "id,"), "amount dropped", ("breaks", 2)),
        (orders("as int", "as text"), "tax changed type from int to text", ("breaks", 3)),
        (orders("as int", "as bigint"), "tax changed type from int to bigint", ("changes", 3)),
        (orders("id, amount,", "id, amount / 100 as amount,"), "amount redefined", ("changes", 2)),
        (DOUBLED, "net redefined", ("changes", 4)),
        (NEW_RATE, "net redefined", ("changes", 4)),
    ],
)
def test_a_change_reaches_only_those_who_use_the_column(tmp_path, edits, change, verdict):
    report = check(tmp_path, SHOP, edits)
    assert changes(report)["orders"] == [change]
    assert verdicts(report) == {"totals": verdict, "ids": FINE}


@pytest.mark.parametrize(
    "edits",
    [
        orders("id, amount,", "id, amount + 1 as more, amount,"),
        orders("select id,", "-- why\n{# note #} SELECT /* key */\n (source.ID),"),
        orders("status <> 'void' and id > 0", "id > 0 and status <> 'void' order by 1"),
        {"models/orders.sql": ORDERS.replace("source as", "s as").replace("m source", "m s")},
        {"models/orders.sql": ORDERS.replace("\n", "\r\n").encode("utf-16")},
        {"models/sources.yml": SOURCES.replace("[{", "[{name: tax}, {")},
        {"models/new.sql": "select amount from {{ ref('orders') }}", "README.md": "Hello"},
        {"macros/net.sql": SHOP["macros/net.sql"].replace("%}{{", "%} {# rate #} {{")},
    ],
)
def test_harmless_edits(tmp_path, edits):
    report = check(tmp_path, SHOP | STAR, edits)
    assert (report.verdict, report.consumers) == ("harmless", ())


def test_a_star_carries_a_rename_downstream(tmp_path):
    report = check(tmp_path, SHOP | STAR, RENAME)
    assert changes(report)["wide"] == ["amount renamed to gross"]
    assert verdicts(report) == {
        "totals": ("breaks", 2),
        "wide": ("changes", 2),
        "far": ("breaks", 3),
        "near": FINE,
        "ids": FINE,
    }


def test_consumers_that_the_branch_fixes_are_unaffected(tmp_path):
    fixed = SHOP["models/totals.sql"].replace("(amount)", "(gross)").replace("(tax)", "(tax::int)")
    edits = {
        "models/orders.sql": RENAME["models/orders.sql"].replace("as int", "as bigint"),
        "models/totals.sql": fixed,
    }
    report = check(tmp_path, SHOP, edits)
    assert changes(report) == {
        "orders": ["amount renamed to gross", "tax changed type from int to bigint"]
    }
    assert (report.verdict, verdicts(report)) == ("unaffected", {"totals": FINE, "ids": FINE})


def test_a_new_consumer_of_the_old_name_breaks(tmp_path):
    new = {"models/new.sql": "select amount from {{ ref('orders') }}"}
    assert verdicts(check(tmp_path, SHOP, RENAME | new))["new"] == ("breaks", 1)


def test_a_changed_filter_changes_every_reader(tmp_path):
    report = check(tmp_path, SHOP, orders("id > 0", "id > 5"))
    assert changes(report)["orders"] == ["its rows may differ"]
    assert verdicts(report) == {"totals": ("changes", 5), "ids": ("changes", 1)}


def test_a_moved_model_breaks_the_refs_that_did_not_follow(tmp_path):
    edits = {
        "models/orders.sql": None,
        "models/sales.sql": ORDERS,
        "models/ids.sql": SHOP["models/ids.sql"].replace("orders", "sales"),
    }
    report = check(tmp_path, SHOP, edits)
    assert (changes(report), verdicts(report)) == (
        {"orders": ["removed"]},
        {"totals": ("breaks", 5)},
    )


def test_source_yaml(tmp_path):
    report = check(tmp_path, SHOP, {"models/sources.yml": SOURCES.replace("amount", "gross")})
    assert changes(report) == {"raw.orders": ["amount renamed to gross"]}
    assert verdicts(report) == {"orders": ("breaks", 2)}


def test_a_seed_changes_by_its_columns_and_not_by_its_rows(tmp_path):
    base = PROJECT | {
        "seeds/rates.csv": "code,rate\na,1\n",
        "models/m.sql": "select rate from {{ ref('rates') }}",
    }
    found = {
        text: changes(check(tmp_path, base, {"seeds/rates.csv": text})).get("rates")
        for text in ("code,rate\nb,2\n", "code,share\na,1\n", "code,rate\na,x\n")
    }
    assert list(found.values()) == [
        None,
        ["rate renamed to share"],
        ["rate changed type from int to text"],
    ]


@pytest.mark.parametrize(
    "reader",
    [
        "select extra from {{ ref('orders') }} join {{ ref('other') }} using (id)",
        "select * from {{ ref('orders') }} union all select 1, 2, 3, 4, 'x'",
    ],
)
def test_an_added_column_can_break_a_reader(tmp_path, reader):
    base = SHOP | {"models/other.sql": "select 1 as id, 2 as extra", "models/reader.sql": reader}
    report = check(tmp_path, base, orders(", status\n", ", status, id + 1 as extra\n"))
    assert verdicts(report) == {"reader": ("breaks", 1)}


def test_what_cannot_be_read_is_unknown(tmp_path):
    base = SHOP | {"models/odd.sql": "select\n{{ pkg.gone() }} from {{ ref('orders') }}"}
    assert verdicts(check(tmp_path, base, RENAME))["odd"] == ("unknown", 2)


def test_a_use_in_the_incremental_branch_counts(tmp_path):
    log = (
        "select id from {{ ref('orders') }}\n{% if is_incremental() %}\nwhere amount > 0{% endif %}"
    )
    assert verdicts(check(tmp_path, SHOP | {"models/log.sql": log}, RENAME))["log"] == ("breaks", 3)


def test_consumers_that_are_no_models(tmp_path):
    entry = "models:\n  - name: orders\n    columns:\n      - name: amount\n"
    others = {
        "models/tested.yml": entry + "        data_tests: [not_null]\n",
        "reports/query.sql": "select 1;\nselect amount from orders",
        "reports/keys.sql": "select id from orders",
        "job.py": "import pandas\n\npandas.read_sql('select amount from orders', None)\n",
    }
    found = verdicts(check(tmp_path / "tested", SHOP | others, RENAME))
    assert [found[name] for name in ("tested", "query", "keys", "job")] == [
        ("breaks", 4),
        ("breaks", 2),
        FINE,
        ("breaks", 3),
    ]
    described = {"models/described.yml": entry + "        description: Money.\n"}
    assert "described" not in verdicts(check(tmp_path / "described", SHOP | described, RENAME))


@pytest.mark.parametrize(
    ("yaml", "verdict"),
    [
        ("models: [{name: orders, tests: [{positive: {expression: amount > 0}}]}]", "breaks"),
        (
            "models: [{name: orders, config: {contract: {enforced: true}},"
            " columns: [{name: amount}]}]",
            "breaks",
        ),
        (
            "models: [{name: ids, tests: [{relationships: {to: ref('orders'), field: amount}}]}]",
            "breaks",
        ),
        (
            "unit_tests: [{model: ids, given: [{input: ref('orders'), rows: [{amount: 1}]}]}]",
            "breaks",
        ),
        ("exposures: [{name: board, depends_on: [ref('orders')]}]", "unknown"),
    ],
)
def test_yaml_that_depends_on_the_column(tmp_path, yaml, verdict):
    assert verdicts(check(tmp_path, SHOP | {"models/more.yml": yaml}, RENAME))["more"] == (
        verdict,
        1,
    )


def test_a_new_alias_breaks_only_those_who_read_the_table_by_name(tmp_path):
    base = SHOP | {"query.sql": "select id from orders"}
    report = check(tmp_path, base, orders("with", "{{ config(alias='sales') }} with"))
    assert (changes(report), verdicts(report)) == (
        {"orders": ["renamed to sales"]},
        {"query": ("breaks", 1)},
    )


def test_a_disabled_model_is_removed(tmp_path):
    report = check(tmp_path, SHOP, orders("with", "{{ config(enabled=false) }} with"))
    assert verdicts(report) == {"totals": ("breaks", 5), "ids": ("breaks", 1)}


def test_a_redefined_sort_key_changes_which_rows_are_kept(tmp_path):
    top = "select id, amount as amount from {{ source('raw', 'orders') }} order by amount limit 3"
    base = SHOP | {"models/orders.sql": top, "models/totals.sql": "select 1"}
    report = check(tmp_path, base, {"models/orders.sql": top.replace(" amount as", " -amount as")})
    assert verdicts(report) == {"ids": ("changes", 1)}


def test_a_macro_that_needs_the_warehouse_hides_only_its_own_query(tmp_path):
    days = "with d as ({{ spine('2020') }}) select day from d"
    base = PROJECT | {
        "macros/spine.sql": "{% macro spine(a) %}select date '{{ a }}-01-01'"
        " + {{ run_query('select 9')[0][0] - 1 }} as day{% endmacro %}",
        "models/days.sql": days,
        "models/m.sql": "select day from {{ ref('days') }}",
    }
    added = check(tmp_path, base, {"models/days.sql": days.replace("day", "day, day + 1 as next")})
    moved = check(tmp_path, base, {"models/days.sql": days.replace("2020", "2021")})
    assert (added.verdict, verdicts(moved)) == ("harmless", {"m": ("changes", 1)})


@pytest.mark.parametrize(
    ("edits", "fate"),
    [
        ({"models/m.sql": "{{ config(schema='x') }} select 1 as a"}, "moved to another schema"),
        (
            {"dbt_project.yml": "name: shop\nmodels: {shop: {m: {+schema: x}}}"},
            "moved to another schema",
        ),
        ({"models/m.yml": "models: [{name: m, config: {alias: n}}]"}, "renamed to n"),
        (
            {"models/m.yml": "models: [{name: m, config: {materialized: ephemeral}}]"},
            "made ephemeral",
        ),
        ({"models/m.yml": "models: [{name: m, config: {materialized: table}}]"}, None),
    ],
)
def test_a_model_that_leaves_its_place_breaks_only_plain_sql(tmp_path, edits, fate):
    base = PROJECT | {
        "models/m.sql": "select 1 as a",
        "models/reader.sql": "select a from {{ ref('m') }}",
        "reports/plain.sql": "select a from main.m",
    }
    report = check(tmp_path, base, edits)
    expected = ({"m": [fate]}, {"plain": ("breaks", 1)}) if fate else ({}, {})
    assert (changes(report), verdicts(report)) == expected


def test_a_new_column_must_be_in_an_enforced_contract(tmp_path):
    contract = "models:\n- {name: m, config: {contract: {enforced: true}}, columns: [{name: a}]}"
    base = PROJECT | {"models/m.sql": "select 1 as a", "models/c.yml": contract}
    added = {"models/m.sql": "select 1 as a, 2 as b"}
    assert verdicts(check(tmp_path, base, added)) == {"c": ("breaks", 2)}
    added["models/c.yml"] = contract.replace("{name: a}", "{name: a}, {name: b}")
    assert check(tmp_path, base, added).verdict == "harmless"


def test_a_project_that_moves_is_compared_with_its_old_self(tmp_path):
    project = PROJECT | {
        "models/m.sql": "select 1 as a",
        "models/reader.sql": "select a from {{ ref('m') }}",
    }
    base = {f"old/{name}": text for name, text in project.items()}
    assert verdicts(check(tmp_path, base, dict.fromkeys(base))) == {"dbt_project": ("unknown", 1)}
    moved = dict.fromkeys(base) | {f"new/{name}": text for name, text in project.items()}
    assert check(tmp_path, base, moved).verdict == "harmless"
    moved["new/models/m.sql"] = "select 1 as b"
    assert verdicts(check(tmp_path, base, moved)) == {"reader": ("breaks", 1)}
