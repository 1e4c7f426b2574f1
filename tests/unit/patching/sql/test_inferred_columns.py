"""With no schema, other queries show whose column a clashing name is."""

import pytest

from tests.unit.patching.sql.cases import describe, request_for
from tidegate.patching.sql import SqlPatcher

CLASH = "select id from orders, customers, budgets where total > 1"


def verdict(sql, neighbours):
    return describe(sql, SqlPatcher(request_for("--schemas none"), None, neighbours).patch(sql))


@pytest.mark.parametrize(
    "neighbour", ["select total from budgets", "select b.total from customers, budgets b"]
)
def test_a_witness_settles_the_clash(neighbour):
    assert verdict(CLASH, [neighbour]) == ("patched", CLASH.replace("total", "budgets.total"))


@pytest.mark.parametrize(
    "neighbour",
    [
        "select total from customers, budgets",
        "select total from orders, budgets",
        "select total from other.budgets",
        "select 1 as total from budgets where total > 0",
        "with budgets as (select * from plans) select total from budgets",
        "create macro m(total) as table select total from budgets",
        "select total from budgets; alter table budgets drop column total",
    ],
)
def test_what_does_not_show_the_owner_is_no_witness(neighbour):
    assert verdict(CLASH, [neighbour])[0] == "manual"


def test_neighbours_are_read_only_for_a_clash():
    neighbours = iter(["select total from budgets"])

    assert verdict("select amount from orders, budgets", neighbours)[0] == "patched"
    assert list(neighbours)
