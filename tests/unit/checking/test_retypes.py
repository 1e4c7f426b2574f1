"""A retype breaks only a use that will fail."""

import pytest

from tests.unit.checking.branches import PROJECT, check


@pytest.mark.parametrize(
    ("dialect", "old", "new", "use", "expected"),
    [
        ("duckdb", "int", "text", "select sum(a) as s from @", "breaks"),
        (
            "duckdb",
            "int",
            "text",
            "with c as (select a as b from @) select b * 2 as d from c",
            "breaks",
        ),
        ("duckdb", "int", "text", "select id from @ where a > 0", "breaks"),
        ("duckdb", "int", "text", "select id from @ where a = 1", "unknown"),
        ("duckdb", "int", "text", "select id from @ group by id having max(a) > 0", "breaks"),
        ("duckdb", "int", "text", "select sum(m) s from (select max(a) as m from @)", "breaks"),
        ("duckdb", "int", "text", "select lag(a) over (order by a) as b from @", "changes"),
        ("duckdb", "text", "int", "select upper(a) as u from @", "breaks"),
        ("duckdb", "date", "text", "select date_trunc('month', a) as m from @", "breaks"),
        ("duckdb", "int", "text", "select mystery(a) as m from @", "unknown"),
        ("duckdb", "int", "text", "select a, count(*) as n from @ group by a", "changes"),
        ("duckdb", "int", "text", "select * from @ where a is not null", "changes"),
        ("duckdb", "int", "text", "select sum(cast(a as int)) as s from @", "unaffected"),
        ("duckdb", "int", "decimal(18, 2)", "select sum(a) as s from @", "changes"),
        ("duckdb", "date", "timestamp", "select id from @ where a > '2020-01-01'", "changes"),
        ("duckdb", "", "text", "select mystery(a) as m from @", "changes"),
        ("duckdb", "", "text", "select sum(a) as s from @", "breaks"),
        ("snowflake", "int", "text", "select sum(a) as s from @", "unknown"),
        ("bigquery", "int64", "string", "select 1 as x from @ t join @ u on t.a = u.id", "breaks"),
        ("bigquery", "int64", "string", "select 1 as x from @ t join @ u on t.a = u.a", "changes"),
        ("bigquery", "int64", "string", "select 1 as x from @ t join @ u using (a)", "changes"),
        ("bigquery", "int64", "string", "select a from @ union all select id from @", "breaks"),
    ],
)
def test_a_use_of_a_retyped_column(tmp_path, dialect, old, new, use, expected):
    def table(kind):
        value = f"cast(a as {kind})" if kind else "a"
        return {"models/t.sql": f"select cast(id as int) as id, {value} as a from raw.x"}

    base = PROJECT | table(old) | {"models/m.sql": use.replace("@", "{{ ref('t') }}")}
    [consumer] = check(tmp_path, base, table(new), dialect).consumers
    assert (consumer.verdict, consumer.at_risk) == (expected, expected == "unknown")


@pytest.mark.parametrize("cast", ["cast", "try_cast"])
@pytest.mark.parametrize(
    ("value", "use"),
    [
        ("md5(a)", "select 1 as x from @ t join (select md5(b) as k from raw.y) u on t.k = u.k"),
        ("mystery(a)", "select upper(k) as x from @"),
    ],
)
def test_a_computed_column_that_becomes_a_number(tmp_path, cast, value, use):
    def table(sql):
        return {"models/t.sql": f"select {sql} as k from raw.x"}

    base = PROJECT | table(value) | {"models/m.sql": use.replace("@", "{{ ref('t') }}")}
    [consumer] = check(tmp_path, base, table(f"{cast}({value} as bigint)"), "duckdb").consumers
    assert consumer.verdict == "breaks" or consumer.at_risk
