import pytest

from tidegate.core.table_name import TableName


@pytest.mark.parametrize(
    ("dotted", "parts"),
    [
        ("orders", ("orders",)),
        ("Raw . Orders", ("Raw", "Orders")),
        ('"my.db".orders', ("my.db", "orders")),
        ("[my.db].[order lines]", ("my.db", "order lines")),
        ('raw."say ""a.b"""', ("raw", 'say "a.b"')),
        ("`acme-1.raw.orders`", ("acme-1", "raw", "orders")),
        ("`raw`.`orders`", ("raw", "orders")),
        ("shop..orders", ("shop", "", "orders")),
        ("raw.", ("raw", "")),
    ],
)
def test_a_name_is_split_at_the_dots_outside_quotes(dotted, parts):
    name = TableName.parse(dotted)
    assert (name, name.table, TableName.parse(str(name))) == (parts, parts[-1], parts)


@pytest.mark.parametrize(
    ("other", "same"),
    [("ORDERS", True), ("shop..orders", True), ("a.raw.orders", True), ("stage.orders", False)],
)
def test_names_match_as_far_as_both_go(other, same):
    assert TableName.parse("raw.orders").matches(TableName.parse(other)) is same


@pytest.mark.parametrize(
    ("name", "same"), [("my.db.orders", True), ("wh.my.db.orders", True), ("db.orders", False)]
)
def test_datahubs_name_has_no_quotes_around_a_dot(name, same):
    assert TableName.parse(name).is_written_as(TableName.parse('"my.db".orders')) is same
