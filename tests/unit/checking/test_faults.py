"""What a new or edited model must not do, and the names that only look like missing columns."""

import pytest

from tests.unit.checking.branches import PROJECT, check, verdicts

BASE = PROJECT | {
    "models/sources.yml": "sources: [{name: raw, tables: [{name: t, columns: [{name: id}]}]}]",
    "models/orders.sql": "select id, amount, at_time, info from {{ source('raw', 't') }}",
    "models/wide.sql": "select * from {{ ref('orders') }}",
    "models/people.sql": "select 1 as id, 'a' as name",
    "models/open.sql": "select *, 1 as one from {{ source('raw', 't') }}",
}


def model(sql):
    for name in ("orders", "wide", "people", "open"):
        sql = sql.replace(f"@{name}", f"{{{{ ref('{name}') }}}}")
    return {"models/m.sql": sql}


def reasons(report):
    return [finding.reason for each in report.consumers for finding in each.findings]


@pytest.mark.parametrize(
    ("dialect", "sql", "reason"),
    [
        ("duckdb", "select amont from @orders", "orders has no column amont. Did you mean amount?"),
        ("duckdb", "select w.tax from @wide w", "wide has no column tax."),
        ("duckdb", "select max(day) as d from @orders", "orders has no column day."),
        ("duckdb", "with c as (select id from @open) select one from c", "c has no column one."),
        ("duckdb", "select o.name from @orders o, @open", "orders has no column name."),
        ("duckdb", "select p.name from @orders o", "No table or column here is called p."),
        ("duckdb", "select 1 as a from @orders join @people using (name)", "No table here has"),
        ("duckdb", "select id from @orders, @people", "More than one table here has a column id."),
        ("duckdb", "select * from @people union all select 1", "The two sides of this UNION have"),
        ("duckdb", "select id, info, count(*) n from @orders group by 1", "info is selected, and"),
        ("duckdb", "select id, info || 'x' as i, max(id) m from @orders group by 1", "info is sel"),
        ("duckdb", "select info, count(*) as n from @orders", "info is selected, and not grouped"),
        ("duckdb", "select id, count(*) as n from @orders group by 1, 2", "Column 2 is a total"),
        ("duckdb", "select id from @orders order by 2", "The select has no column 2."),
        ("duckdb", "select id from @orders where sum(id) > 1", "WHERE cannot use a total."),
        ("duckdb", "select id from @orders where rank() over () = 1", "WHERE cannot use a window"),
        ("duckdb", "with a as (select 1 x), a as (select 2 x) from a", "Two CTEs are called a."),
        ("duckdb", "with totals as (select 1 x) from total", "No CTE called total is defined"),
        ("duckdb", "with b as (from a), a as (select 1 x) from b", "No CTE called a is defined"),
        ("snowflake", "select *, 1 as id from @people", "This gives two columns called id."),
        ("snowflake", 'select "amount" from @orders', 'The column is called "AMOUNT"'),
        ("bigquery", "select o.tax from @orders o, unnest(info) i", "orders has no column tax."),
        ("bigquery", "select amount as a from @orders where a > 0", "a is an alias of this same"),
        (
            "duckdb",
            "select id from @orders {% if is_incremental() %} where tax > 0 {% endif %}",
            "orders has no column tax.",
        ),
    ],
)
def test_a_new_model_that_an_engine_refuses(tmp_path, dialect, sql, reason):
    report = check(tmp_path, BASE, model(sql), dialect)
    assert verdicts(report) == {"m": ("breaks", 1)}
    assert reasons(report)[0].startswith(reason)
    assert report.consumers[0].causes == ("m",)


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("duckdb", "select tax from @open"),
        ("duckdb", "select tax from {{ source('raw', 't') }}"),
        ("duckdb", "select tax from @orders, @open"),
        ("duckdb", "select rowid as r, info.city, o.info.zip from @orders o"),
        ("duckdb", "select amount * 2 as twice, twice + 1 as more from @orders where twice > 0"),
        (
            "duckdb",
            "select [x + 1 for x in info] as a, list_apply(info, y -> y.b) as b from @orders",
        ),
        ("duckdb", 'select "AMOUNT" from @orders'),
        ("snowflake", "select sysdate as a, current_user as b, s.nextval as c from @orders"),
        ("snowflake", "select datediff(dd, at_time, at_time) as a, f(mm, id) as b from @orders"),
        ("snowflake", "select f.value, index from @orders, lateral flatten(input => info) f"),
        ("snowflake", 'select "AMOUNT", info:a.b::int as b from @orders'),
        ("bigquery", "select date_trunc(at_time, week(monday)) as w, _partitiontime from @orders"),
        ("bigquery", "select city, net.host(item.url) as h from @orders, unnest(info) as item"),
        ("duckdb", "select id as k, info, sum(amount) s, s as t from @orders group by k, 2"),
        ("postgres", "select id, info from @orders group by id"),
        ("duckdb", "select id + 1 as a, my_total(amount) as b from @orders group by id + 1"),
        ("duckdb", "select id, 1 + count(*) over () as n, max(id) filter (id > 0) over () from t"),
        ("duckdb", "select (select max(id) from @people) as m, id from @orders order by 2"),
        ("duckdb", "select * from @orders where id = (select max(id) from @people) order by 4"),
        ("duckdb", "with events as (select * from events) select * from events, other"),
        ("snowflake", "select sysdate as a, count(*) as n, n + 1 as m from @open"),
        ("bigquery", "{{ config(materialized='ephemeral') }} select id, id from @orders"),
        ("bigquery", "select info from @orders o, o.info as info"),
        ("bigquery", "with c as (select * from @orders, unnest(info) i) select c.city from c"),
        ("bigquery", "select o.id from @orders o, @people group by id order by id"),
        ("bigquery", "select amount as a from @orders group by a having a > 0 order by a"),
        ("bigquery", "select amount as amount from @orders where amount > 0"),
        (
            "duckdb",
            "with c as (select id {% if var('a', true) %}, amount {% endif %} from @orders)"
            " select id {% if var('b', true) %}, amount {% endif %} from c",
        ),
    ],
)
def test_a_name_that_is_not_proved_missing(tmp_path, dialect, sql):
    assert verdicts(check(tmp_path, BASE, model(sql), dialect)) == {}


def test_a_column_that_the_parent_has_in_some_rendering_is_there(tmp_path):
    people = {"models/people.sql": "select 1 as id {% if var('x', false) %}, 2 as b {% endif %}"}
    assert verdicts(check(tmp_path, BASE | people, model("select b from @people"))) == {}


def test_a_renamed_cte_that_is_still_read_under_its_old_name(tmp_path):
    sql = "with paid as (select id from @orders) select * from paid union all select * from paid"
    report = check(tmp_path, BASE | model(sql), model(sql.replace("paid", "settled", 2)))
    assert reasons(report) == ["No CTE called paid is defined before this. Define it above."]


def test_a_column_that_is_picked_by_a_string(tmp_path):
    base = BASE | model("select columns(['id', 'name']) from @people")
    report = check(tmp_path, base, {"models/people.sql": "select 1 as id"})
    assert verdicts(report)["m"] == ("breaks", 1)


def test_a_fault_that_the_base_had_is_not_the_branchs(tmp_path):
    base = BASE | model("select tax from @orders")
    assert verdicts(check(tmp_path / "a", base, model("select id, tax from @orders"))) == {}
    moved = {"models/m.sql": None, "models/n.sql": base["models/m.sql"]}
    assert verdicts(check(tmp_path / "b", base, moved)) == {}
    more = check(tmp_path / "c", base, model("select tax,\nfee from @orders"))
    assert verdicts(more) == {"m": ("breaks", 2)}


@pytest.mark.parametrize(
    ("dialect", "expected"), [("snowflake", "breaks"), ("postgres", "breaks"), ("duckdb", None)]
)
def test_a_quoted_name_in_another_case(tmp_path, dialect, expected):
    base = BASE | {"models/people.sql": 'select 1 as "Id"'} | model('select "Id" from @people')
    report = check(tmp_path, base, {"models/people.sql": 'select 1 as "id"'}, dialect)
    assert verdicts(report).get("m", [None])[0] == expected


@pytest.mark.parametrize(
    ("reader", "people"),
    [
        (
            "select id * 2 as age, age + 1 as next from @people",
            "select 1 as id, 'a' as name, 3 as age",
        ),
        (
            "select tax from @people, {{ source('raw', 't') }}",
            "select 1 as id, 'a' as name, 3 as tax",
        ),
        (
            "select * from @people union all select 2 as id, 'b' as name",
            "select 'a' as name, 1 as id",
        ),
    ],
)
def test_a_reader_that_would_take_the_wrong_column(tmp_path, reader, people):
    report = check(tmp_path, BASE | model(reader), {"models/people.sql": people})
    assert verdicts(report) == {"m": ("breaks", 1)}
    assert report.consumers[0].causes == ("people",)


def test_a_star_that_becomes_a_list_breaks_the_readers_of_what_it_leaves_out(tmp_path):
    base = (
        BASE | model("select tax from @open") | {"models/n.sql": "select id from {{ ref('open') }}"}
    )
    listed = {"models/open.sql": "select id, 1 as one from {{ source('raw', 't') }}"}
    assert verdicts(check(tmp_path, base, listed)) == {"m": ("breaks", 1), "n": ("unaffected",)}


def test_a_column_that_only_one_branch_of_a_template_loses_puts_its_readers_at_risk(tmp_path):
    both = "select 1 as id {% if var('x', true) %}, 2 as b {% else %}, 4 as b {% endif %}"
    base = BASE | {"models/people.sql": both} | model("select b from @people")
    base["models/n.sql"] = "select id from {{ ref('people') }}"
    report = check(tmp_path, base, {"models/people.sql": both.replace(", 2 as b", "")})
    assert verdicts(report) == {"m": ("unknown", 1), "n": ("unaffected",)}
    assert report.consumers[0].at_risk


def test_a_loop_over_the_warehouses_columns_may_give_any(tmp_path):
    looping = (
        "select id {% for c in adapter.get_columns_in_relation(source('raw', 't'))"
        " if c.name.startswith('x_') %}, {{ c.name }} {% endfor %} from {{ source('raw', 't') }}"
    )
    base = BASE | {"models/people.sql": looping}
    assert verdicts(check(tmp_path, base, model("select x_city from @people"))) == {}
    assert verdicts(check(tmp_path, base, model(f"select x_city from ({looping})"))) == {}
