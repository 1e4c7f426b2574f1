import pytest

from tests.unit.patching.sql.cases import request_for
from tidegate.patching.sql import SqlPatcher


def patch(sql):
    return SqlPatcher(request_for("--table raw.orders --schemas none")).patch(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "select amount from shops, orders ???",
        "select total from raw.orders join budgets ???",
        "select * from raw.orders ???",
        "select o.* exclude (id) from raw.orders o ???",
        "select to_json(o) from raw.orders as o where ???",
        "select to_json(orders) from raw.orders where ???",
        "select c from raw.orders o (a, b, c) where ???",
        "select id from raw.orders natural join refunds ???",
        "insert into raw.orders select 1, 2 from dual ???",
        "with orders as (select * from orders) select amount from orders ???",
        "select amount from identifier('orders') ???",
        "create stream changes on table raw.orders ???",
    ],
)
def test_an_unparsed_statement_that_can_use_the_column_is_handed_over(sql):
    assert [problem.kind for problem in patch(sql).problems] == ["unreadable"]


def test_one_that_cannot_is_still_a_reader_and_holds_up_no_edit():
    result = patch("select id from raw.orders where ???")
    assert result.is_clear
    assert result.reads_table
    assert patch("select id from raw.orders where ???; select amount from raw.orders").splices
