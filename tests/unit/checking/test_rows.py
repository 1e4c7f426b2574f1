"""Which edits of a query leave its rows and values as they are, and which do not."""

import pytest

from tests.unit.checking.branches import PROJECT, changes, check, verdicts

ROWS = ["its rows may differ"]
PLAIN = "select o.id, o.total from sales o"


def effect(root, before, after, dialect="duckdb"):
    base, edits = ({"v.sql": f"create view v as {query}"} for query in (before, after))
    return changes(check(root, base, edits, dialect)).get("v")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "with p as (select price * n as gross, gross / 5 as tax from t) select tax from p",
            "with p as (select price * n as whole, whole / 5 as tax from t) select tax from p",
        ),
        (
            "select id from (select id, a + b as s from t where s > 0)",
            "select id from (select id, a + b as both_of from t where both_of > 0)",
        ),
        (
            "select n from (select a + b as s, count(*) as n from t group by s)",
            "select n from (select a + b as k, count(*) as n from t group by k)",
        ),
        ("select a, b from t", "select b, a from t"),
        ("select a from t where x and (y and z)", "select a from t where 1 = 1 and z and y and x"),
        (
            "select a, sum(b) as s from t where x and y group by a having sum(b) > 0",
            "with f as (select * from t where y), g as (select a, sum(b) as s from f where x"
            " group by 1) select * from g where s > 0",
        ),
        (
            "select id from t qualify row_number() over (partition by id order by ts) = 1",
            "select id from (select id, row_number() over (partition by id order by ts) as n"
            " from t) where n = 1",
        ),
        (
            "select t.a, u.b from t join u on t.k = u.k",
            "select t.a, u.b from u, t where u.k = t.k",
        ),
        ("select t.a from t join u on t.k = u.k", "select t.a from t join u using (k)"),
        (
            "select u.a, w.b from t left join u on t.k = u.k left join w on t.k = w.k",
            "select u.a, w.b from t left join w on t.k = w.k left join u on t.k = u.k",
        ),
    ],
)
def test_a_rewrite_that_changes_nothing(tmp_path, before, after):
    assert effect(tmp_path, before, after) is None


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (
            "select sum(a) over () as s from t where x",
            "select s from (select x, sum(a) over () as s from t) where x",
            ["s redefined"],
        ),
        (
            "select a from (select * from t limit 3) where x",
            "select a from t where x limit 3",
            ROWS,
        ),
        (
            "select u.a from t left join u on t.k = u.k and u.x",
            "select u.a from t left join u on t.k = u.k where u.x",
            ROWS,
        ),
        (
            "select t.a from t left join u using (k)",
            "select t.a from u left join t using (k)",
            ROWS,
        ),
        (
            "select x.a from t x join t y on x.k = y.parent",
            "select y.a from t x join t y on x.k = y.parent",
            ["a redefined"],
        ),
        (
            "select b from (select -a as a, a as b from t)",
            "select b from (select -a as c, c as b from t)",
            ["b redefined"],
        ),
        (
            "select k, rank() over (order by k) as r from t group by k having count(*) > 1",
            "select k, r from (select k, count(*) as n, rank() over (order by k) as r from t"
            " group by k) where n > 1",
            ["r redefined"],
        ),
        (
            "select c.one from (select 1 as one) c full join t on x",
            "select 1 as one from (select 1 as one) c full join t on x",
            ["one redefined"],
        ),
        ("select j ->> 'userId' as a from t", "select j ->> 'userid' as a from t", ["a redefined"]),
        ("select $$x$$ as a from t", "select $$X$$ as a from t", ["a redefined"]),
        ("select a from t", "select a from t union all select a from u", ROWS),
        (
            "select a from t union all select a from u",
            "select a from w union all select a from t union all select a from u",
            ROWS,
        ),
        ("select * from t union all select * from u", "select * from t", ROWS),
        (
            "select a from t union all select a from u",
            "select a from t union all select -a from u",
            ["a redefined"],
        ),
        ("select a from t", "select -a as a from t where x", ["a redefined", *ROWS]),
        (
            "select u.a from t join u using (k)",
            "select u.a as b from t join (select * from u where x) u using (k)",
            ["a renamed to b", *ROWS],
        ),
        ("select 1 as id, 2 as a", "select 1 as id, 2 as b", ["a renamed to b"]),
        ("select 1 as a, id from t", "select id, 1 as b from t", ["a dropped"]),
        ("select id, null as a from t", "select id, null as b from t", ["a dropped"]),
        ("select id, a from t", "select id, b from t", ["a dropped"]),
    ],
)
def test_a_rewrite_that_changes_something(tmp_path, before, after, expected):
    assert effect(tmp_path, before, after) == expected


@pytest.mark.parametrize(
    ("lookup", "on", "expected"),
    [
        ("select k, max(v) as v from u group by k", "on l.k = o.k", None),
        ("select k, max(v) as v from u group by all", "using (k)", None),
        ("select k, j, max(v) as v from u group by 1, 2", "on o.k = l.k and l.j = 'x'", None),
        ("select distinct k, 1 as v from u", "on l.k = o.k and o.total > 0", None),
        ("select distinct on (k) k, v from u", "on l.k = o.k", None),
        ("select * from u qualify row_number() over (partition by k) = 1", "on l.k = o.k", None),
        (
            "select *, row_number() over (partition by k) as n from u",
            "on l.k = o.k and n = 1",
            None,
        ),
        ("select max(v) as v from u", "on true", None),
        ("select k, v from u", "on l.k = o.k", ROWS),
        ("select distinct k, v from u", "on l.k = o.k", ROWS),
        ("select k, j, max(v) as v from u group by 1, 2", "on l.k = o.k", ROWS),
        ("select k, max(v) as v from u group by rollup (k)", "on l.k = o.k", ROWS),
        ("select k, max(v) as v from u group by k", "on l.k = o.k or l.k = o.id", ROWS),
        ("select k, max(v) as v from u group by k", "on l.k = l.v", ROWS),
        ("select k, max(v) as v from u group by k", "on l.k = o.k where l.v > 0", ROWS),
        ("select k, unnest(list(v)) as v from u group by k", "on l.k = o.k", ROWS),
        ("select k, regexp_split_to_table(k, ' ') as v from u group by k", "on l.k = o.k", ROWS),
        ("select distinct k, v from u left join (select 1 as v) on u.x", "on l.k = o.k", ROWS),
        ("select * from u qualify rank() over (partition by k) = 1", "on l.k = o.k", ROWS),
        ("select * from u qualify row_number() over (partition by k) < 3", "on l.k = o.k", ROWS),
        (
            "select g.k, w.v from (select k from u group by k) g join w using (k)",
            "on l.k = o.k",
            ROWS,
        ),
    ],
)
def test_a_left_join_keeps_the_rows_only_on_a_unique_key(tmp_path, lookup, on, expected):
    joined = f"with l as ({lookup}) select o.id, o.total, l.v from sales o left join l {on}"
    assert effect(tmp_path, PLAIN, joined) == expected


def test_a_lookup_before_another_join_moves_no_column(tmp_path):
    before = "select o.id, w.b from sales o join w on w.k = o.k"
    lookup = "left join (select distinct k from u) l on l.k = o.k join w"
    assert effect(tmp_path, before, before.replace("join w", lookup)) is None


def test_other_rows_in_a_lookup_change_only_its_columns(tmp_path):
    query = "select o.id, l.v from o left join (select k, max(v) v from u group by k) l using (k)"
    assert effect(tmp_path, query, query.replace("u group", "u where x group")) == ["v redefined"]


def test_a_platform_without_lateral_aliases_means_the_tables_column(tmp_path):
    before = "select b from (select x as a, a as b from t) s"
    after = "select b from (select x as c, c as b from t) s"
    assert effect(tmp_path, before, after, "postgres") == ["b redefined"]


SHOP = PROJECT | {
    "models/sales.sql": "select id, buyer, price, n from raw.s",
    "models/people.sql": "select id, name from raw.p",
    "models/priced.sql": "select s.id, s.price * s.n as total from {{ ref('sales') }} s",
    "models/report.sql": "select id, total from {{ ref('priced') }}",
}
NAMED = {
    "models/priced.sql": "select s.id, s.price * s.n as total, p.name from {{ ref('sales') }} s"
    " left join {{ ref('people') }} p on p.id = s.buyer"
}
GROUPED = "select id, max(name) as name from raw.p group by id"


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({}, {"report": ("changes", 1)}),
        ({"models/people.sql": GROUPED}, {}),
        ({"models/g.sql": GROUPED, "models/people.sql": "select * from {{ ref('g') }}"}, {}),
        ({"models/g.sql": GROUPED, "models/people.sql": "select id, name from {{ ref('g') }}"}, {}),
        ({"models/p.yml": "models: [{name: people, columns: [{name: id, tests: [unique]}]}]"}, {}),
    ],
)
def test_a_left_join_on_another_models_key(tmp_path, more, expected):
    assert verdicts(check(tmp_path, SHOP | more, NAMED)) == expected


@pytest.mark.parametrize("is_new", [True, False])
def test_logic_that_moves_into_another_model(tmp_path, is_new):
    step = {"models/step.sql": "{{ config(materialized='ephemeral') }}" + SHOP["models/priced.sql"]}
    moved = {"models/priced.sql": "select id, total from {{ ref('step') }}"}
    report = check(tmp_path, SHOP if is_new else SHOP | step, moved | step if is_new else moved)
    assert (changes(report), verdicts(report)) == ({}, {})
