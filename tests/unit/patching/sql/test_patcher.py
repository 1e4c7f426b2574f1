import pytest

from tests.unit.patching.sql.cases import request_for
from tidegate.code.edits import Splice, apply_splices
from tidegate.core.errors import BadInput
from tidegate.patching.sql import SqlPatcher


def patched(sql, options=""):
    return apply_splices(sql, SqlPatcher(request_for(options)).patch(sql).splices)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--dialect snowflak", "Did you mean 'snowflake'"),
        ("--rename amout:total", "Did you mean 'amount'"),
        ("--rename amount:status", "already has a column 'status'"),
        ("--table raw.", "names no table"),
    ],
)
def test_a_bad_request_is_refused_with_a_remedy(options, message):
    with pytest.raises(BadInput, match=message):
        SqlPatcher(request_for(options))


@pytest.mark.parametrize(
    ("name", "matches"),
    [
        ("orders", True),
        ('"SHOP"."RAW"."ORDERS"', True),
        ("shop..orders", True),
        ("staging.orders", False),
        ("raw.orders_old", False),
    ],
)
def test_tables_match_by_their_trailing_parts(name, matches):
    assert SqlPatcher(request_for("--table raw.orders")).is_target(name) is matches


@pytest.mark.parametrize(
    "lead_in", ["\ufeff", "-- größe 💶\r\n", "/* a */\r\n\r\n\t", "select '\r';\n"]
)
def test_offsets_hold_whatever_comes_before(lead_in):
    sql = lead_in + "select 'é\r\n' as s,\r\n\t{} from orders"

    assert patched(sql.format("amount")) == sql.format("total as amount")


def test_the_broad_candidate_comes_last_and_only_inserts_around_the_name():
    sql = "select amount from raw.orders"

    first, *_, last = SqlPatcher(request_for()).candidates(sql)

    assert not first.broad
    assert last.broad
    assert last.splices == (
        Splice(19, 19, "(select * rename (total as amount) from "),
        Splice(29, 29, ") as orders"),
    )


def test_the_lookup_supplies_the_schemas_that_the_request_lacks():
    known = {"raw.budgets": {"total": "int"}}
    patcher = SqlPatcher(request_for("--schemas none"), known.get)
    sql = "select total from orders, raw.budgets"

    assert apply_splices(sql, patcher.patch(sql).splices).startswith("select budgets.total from")


def test_a_lookup_that_shows_the_table_after_the_change_is_not_taken_for_before():
    patcher = SqlPatcher(request_for("--schemas none"), {"orders": {"total": "int"}}.get)

    assert patcher.patch("select amount from orders").splices == (Splice(7, 13, "total as amount"),)


def test_it_says_what_is_read_and_built():
    patcher = SqlPatcher(request_for())

    outcome = patcher.patch(
        "create view mart.ids as select id from orders; insert into archive select 1, 2 from orders"
    )

    assert outcome.reads_table
    assert outcome.builds == ("mart.ids", "archive")
    assert not patcher.patch("with orders as (select 1) select * from orders").reads_table


@pytest.mark.parametrize(
    ("sql", "columns"),
    [
        ("select a, b as c from elsewhere", ("a", "c")),
        (
            "with o as (select * from orders) select * from o",
            ("id", "customer_id", "amount", "status"),
        ),
        ("select * from elsewhere", None),
        ("select (", None),
        ("", None),
    ],
)
def test_output_columns(sql, columns):
    assert SqlPatcher(request_for()).output_columns(sql) == columns


@pytest.mark.parametrize(
    "expression",
    [
        "(" * 50_000 + "amount" + ")" * 50_000,
        "not " * 50_000 + "amount",
        "case when a then " * 5_000 + "amount" + " end" * 5_000,
        "cast(amount as " + "array<" * 30_000 + "int" + ">" * 30_000 + ")",
        "f(" + "x -> " * 5_000 + "amount)",
    ],
    ids=["brackets", "prefixes", "cases", "types", "lambdas"],
)
def test_deep_nesting_is_refused_by_its_limit(expression):
    (problem,) = SqlPatcher(request_for()).patch(f"select {expression} from orders").problems

    assert "limit of 60 levels" in problem.reason


@pytest.mark.parametrize(
    "sql",
    [
        "select id from orders where amount = 0" + " or id = 1" * 3_000,
        "select amount from orders" + " union all select 1" * 1_500,
        "with c0 as (select amount from orders)"
        + "".join(f", c{n + 1} as (select a.amount from c{n} a, c{n} b)" for n in range(200))
        + " select amount from c200",
        "select id from " + "(select * from " * 50 + "orders" + ")" * 50 + " where amount > 0",
    ],
    ids=["conditions", "unions", "ctes used twice", "subqueries"],
)
def test_long_is_not_deep(sql):
    assert len(SqlPatcher(request_for()).patch(sql).splices) == 1


def test_joins_that_would_stall_the_parser_are_refused():
    sql = "select amount from orders" + " join customers" * 40

    (problem,) = SqlPatcher(request_for()).patch(sql).problems

    assert "limit of 12" in problem.reason


def test_overlapping_splices_are_refused():
    with pytest.raises(ValueError, match="overlaps"):
        apply_splices("abcdef", [Splice(0, 3, "x"), Splice(2, 4, "y")])
