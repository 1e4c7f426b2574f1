"""How a change to one column reaches, or passes by, each form of query."""

import pytest

from tests.unit.checking.branches import changes, check, verdicts

ORDERS = "create view orders as select id, amount, status from raw.sales"
OTHERS = "create table people (id int, amount int)"


def verdict(root, query, edited):
    base = {"orders.sql": ORDERS, "people.sql": OTHERS, "reader.sql": f"create view r as {query}"}
    report = check(root, base, {"orders.sql": edited}, "duckdb")
    return next((each.verdict for each in report.consumers), None)


@pytest.mark.parametrize(
    ("new", "by_name"), [("", "breaks"), ("amount / 2 as amount, ", "changes")]
)
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("select p.* from orders o join people p on o.id = p.id", "unaffected"),
        ("with a as (select * from orders) select id from a order by 1 limit 3", "unaffected"),
        ("select id from (select * from orders union all select * from orders)", "unaffected"),
        ("select 1 as a from people where exists (select * from orders)", "unaffected"),
        ("select list_transform([1], amount -> amount + 1) as a from orders", "unaffected"),
        ("select status from orders join people using (amount)", "breaks"),
        ("select amount * 2 as twice from orders where twice > 0", "breaks"),
        ("select sum(id) over w as a from orders window w as (order by amount)", "breaks"),
        ("select 1, 2, 'a' union all select * from orders", "breaks"),
        ("select l.a from orders, lateral (select amount as a) l", "breaks"),
        ("select to_json(o) as a from orders o", "changes"),
        ("select amount.abs() as a from orders", "breaks"),
        ("select id from (select * from orders union select * from orders)", "changes"),
    ],
)
def test_a_dropped_or_redefined_column(tmp_path, new, by_name, query, expected):
    expected = by_name if expected == "breaks" else expected
    assert verdict(tmp_path, query, ORDERS.replace("amount, ", new)) == expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("select a from t", "with c as (select * from t) select a from c", None),
        ("select a from t, u where b > 0", "select a, b from t, u where b > 0", None),
        ("select t.a from t join u on t.k", "select v.a from t v inner join u on v.k", None),
        ("select t.a from t, u", "select u.a from t, u", ["a redefined"]),
        ("select * from t", "select * exclude (a) from t", ["a dropped"]),
        ("select a from t", "select a, sum(b) as s from t", ["its rows may differ"]),
        (
            "select a from t where exists (select 1 from t u where u.k = t.k)",
            "select a from t where exists (select 1 from t u where u.k = u.k)",
            ["its rows may differ"],
        ),
    ],
)
def test_an_edited_query(tmp_path, before, after, expected):
    base, edits = ({"v.sql": f"create view v as {query}"} for query in (before, after))
    assert changes(check(tmp_path, base, edits, "duckdb")).get("v") == expected


def test_a_listed_column_that_a_star_excludes_is_not_among_the_unlisted(tmp_path):
    base = {
        "t.sql": "create view t as select *, 1 as a from raw.t",
        "v.sql": "create view v as select * from t",
    }
    report = check(tmp_path, base, {"v.sql": "create view v as select * exclude (a) from t"})
    assert changes(report) == {"v": ["a dropped"]}


def test_a_long_chain_of_ctes_is_followed(tmp_path):
    steps = ", ".join(f"c{n + 1} as (select a + 1 as a from c{n})" for n in range(400))
    view = f"create view v as with c0 as (select 1 as a), {steps} select a from c400"
    report = check(tmp_path, {"v.sql": view}, {"v.sql": view.replace("select 1", "select 2")})
    assert changes(report) == {"v": ["a redefined"]}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("with orders as (select * from orders) select amount from orders", "breaks"),
        ("with orders as (select * from orders) select id from orders", "unaffected"),
        ("with a as (select amount from orders), orders as (select 1) select * from a", "breaks"),
        ("select amount from orders where id in (with orders as (select 1) from orders)", "breaks"),
        ("with orders as (select 1 as a union select amount from orders) from orders", "breaks"),
        (
            "with recursive orders as (select amount from orders union select 1) from orders",
            "breaks",
        ),
        ("with recursive orders as (select 1 as amount union from orders) from orders", None),
        ("with orders as (select 1 as amount), a as (from orders) select amount from a", None),
    ],
)
def test_a_cte_hides_a_table_only_where_it_is_in_sight(tmp_path, query, expected):
    assert verdict(tmp_path, query, ORDERS.replace("amount, ", "")) == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("select * exclude (x) from t", "unknown"),
        ("select * exclude (x) from passed_on", "unknown"),
        ("select * replace (1 as x) from t", "unknown"),
        ("with a as (select id, x from t) select id from a", "unknown"),
        ("select id from t", "unaffected"),
    ],
)
def test_a_column_that_is_renamed_beside_unlisted_ones(tmp_path, query, expected):
    base = {
        "t.sql": "create view t as select *, a as x from raw.sales",
        "passed_on.sql": "create view passed_on as select * from t",
        "reader.sql": f"create view r as {query}",
    }
    report = check(tmp_path, base, {"t.sql": base["t.sql"].replace("as x", "as y")}, "duckdb")
    assert verdicts(report)["reader"][0] == expected
