"""The proof judges edits whoever made them, so it must refuse every wrong one."""

import pytest

from tests.unit.patching.sql.cases import request_for
from tidegate.patching.sql import SqlPatcher

JOIN = "from orders o join budgets b on b.customer_id = o.customer_id"

WRONG = {
    "the output is renamed": ("select amount from orders", "select total from orders"),
    "a filter is missed": (
        "select id from orders where amount > 1",
        "select id from orders where amount > 1 ",
    ),
    "another column": ("select amount from orders", "select id as amount from orders"),
    "another table's column": (f"select amount {JOIN}", f"select b.total as amount {JOIN}"),
    "an ambiguous name": (f"select amount {JOIN}", f"select total as amount {JOIN}"),
    "the other side of a self join": (
        "select a.amount from orders a, orders b",
        "select b.total as amount from orders a, orders b",
    ),
    "the order of columns": (
        "select id, amount from orders",
        "select total as amount, id from orders",
    ),
    "a star's order": (
        "select * from orders",
        "select * exclude (total), total as amount from orders",
    ),
    "a star's order, the other way": (
        "select * from orders",
        "select total as amount, * exclude (total) from orders",
    ),
    "an extra column": ("select * from orders", "select *, total as amount from orders"),
    "an invented value": ("select amount from orders", "select null as amount from orders"),
    "a literal": (
        "select amount from orders where status = 'amount'",
        "select total as amount from orders where status = 'total'",
    ),
    "a lost filter": (
        "select amount from orders where id > 1",
        "select total as amount from orders",
    ),
    "a filter inside the wrap": (
        "select amount from orders",
        "select amount from (select total as amount from orders where id > 1) orders",
    ),
    "DISTINCT inside the wrap": (
        "select amount from orders",
        "select amount from (select distinct total as amount from orders) orders",
    ),
    "the kind of join": (
        f"select o.amount {JOIN}",
        f"select o.total as amount {JOIN.replace('join', 'left join')}",
    ),
    "the direction of a sort": (
        "select id from orders order by amount limit 1",
        "select id from orders order by total desc limit 1",
    ),
    "an alias captures the sort key": (
        "select -id as total from orders order by amount limit 1",
        "select -id as total from orders order by total limit 1",
    ),
    "an ordinal now means another column": (
        "select id from (select id, amount from orders order by 2 limit 1)",
        "select id from (select total as amount, id from orders order by 2 limit 1)",
    ),
    "a union's arms no longer line up": (
        "select 1 as a, 2 as b union all select id, amount from orders",
        "select 1 as a, 2 as b union all select total, id from orders",
    ),
    "UNION for UNION ALL": (
        "select amount from orders union all select 1",
        "select total as amount from orders union select 1",
    ),
    "an unnamed expression": ("select amount + 1 from orders", "select total + 1 from orders"),
    "a struct's field": (
        "select struct_pack(amount) as s from orders",
        "select struct_pack(total) as s from orders",
    ),
    "another table": ("select amount from orders", "select amount from refunds"),
    "another statement": (
        "select amount from orders; delete from archive where id = 1",
        "select total as amount from orders; delete from archive where id = 2",
    ),
    "one statement more": (
        "select amount from orders",
        "select total as amount from orders; select 1",
    ),
    "another column is written": ("update orders set amount = 1", "update orders set id = 1"),
    "an unused name that does not exist": (
        "select id from (select id, amount from orders)",
        "select id from (select id, totl as amount from orders)",
    ),
    "no longer SQL": ("select amount from orders", "select total as amount from orders where"),
}

RIGHT = {
    "renamed all the way through": (
        "with a as (select amount from orders where id > 1) select amount from a",
        "with b as (select total from orders where id > 1) select total as amount from b",
    ),
    "laid out anew": (
        "select amount from orders",
        "SELECT o.total AS amount\nFROM orders o; -- fixed",
    ),
    "restored in a new CTE": (
        "select sum(amount) as s from orders",
        "with o as (select total as amount from orders) select sum(amount) as s from o",
    ),
}


@pytest.mark.parametrize("schemas", ["all", "none"])
@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_edit_is_refused(fault, schemas):
    assert SqlPatcher(request_for(f"--schemas {schemas}")).prove(*WRONG[fault]) is not None


@pytest.mark.parametrize("schemas", ["all", "none"])
@pytest.mark.parametrize("edit", RIGHT)
def test_a_right_edit_that_we_would_not_have_made_is_accepted(edit, schemas):
    assert SqlPatcher(request_for(f"--schemas {schemas}")).prove(*RIGHT[edit]) is None


def test_a_cast_to_another_type_is_no_cast_back():
    patcher = SqlPatcher(request_for("--retype amount:double"))

    edit = "select cast(amount as {}) as amount from orders"
    assert patcher.prove("select amount from orders", edit.format("bigint")) is None
    assert patcher.prove("select amount from orders", edit.format("smallint")) is not None
