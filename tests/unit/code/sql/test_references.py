import pytest

from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.sql.references import find_references, output_columns
from tidegate.code.sql.schemas import schema_lookup

DIALECTS = rules_to_try("duckdb")
LOOKUP = schema_lookup({"shop.orders": {"id": "int", "Amount": "int"}})


def uses(sql, column=None, table="shop.orders", lookup=None):
    found = find_references(sql, DIALECTS, table, column, lookup)
    return [(sql[each.start : each.end], each.role, each.is_certain) for each in found]


@pytest.mark.parametrize(
    ("sql", "columns"),
    [
        ("with o as (select * from orders) select *, 1 as one from o", ("id", "Amount", "one")),
        ("select * exclude (id) from shop.orders", ("Amount",)),
        ("select * from archive.orders", None),
        ("delete from orders", None),
        ("select (", None),
    ],
)
def test_output_columns(sql, columns):
    assert output_columns(sql, DIALECTS, LOOKUP) == columns


def test_the_uses_of_a_table():
    sql = "insert into orders select o.* from shop.orders o; drop table orders"
    assert uses(sql) == [
        ("orders", "write", True),
        ("o.*", "star", True),
        ("shop.orders", "read", True),
    ]


@pytest.mark.parametrize("lookup", [None, LOOKUP])
def test_the_uses_of_a_column_are_followed_through_stars(lookup):
    sql = "with o as (select * from orders) select id from o join p using (amount) where o.amount"
    assert uses(sql, "amount", lookup=lookup) == [
        ("*", "star", True),
        ("amount", "join", True),
        ("amount", "filter", True),
    ]


def test_a_name_that_an_inner_table_may_have_is_not_certain():
    sql = "select 1 from orders where exists (select 1 from p where amount > 0)"
    assert uses(sql, "amount") == [("amount", "filter", False)]


def test_a_cte_hides_the_table():
    assert uses("with orders as (select 1 as amount) select amount from orders", "amount") == []


def test_code_that_cannot_be_parsed_is_an_uncertain_use():
    assert [each[1:] for each in uses("select ( from orders")] == [("unreadable", False)]


def test_a_dot_in_quotes_does_not_split_a_name():
    sql = 'select 1 from "my.db".orders, my.db.orders'
    assert uses(sql, table='"my.db".orders') == [('"my.db".orders', "read", True)]
