import pytest

from tests.checking.branches import PROJECT, changes, check, verdicts

TABLE = "create table shop.orders (id int, amount int, note text);"
BASE = {
    "schema.sql": TABLE,
    "migrations/1_fill.sql": "update shop.orders set amount = 0",
    "views/sums.sql": "create view shop.sums as\nselect sum(amount) as total from shop.orders",
    "queries/big.sql": "select id from orders\nwhere amount > 9",
    "queries/ids.sql": "select id from shop.orders",
}
EXPECTED = {"sums": ("breaks", 2), "big": ("breaks", 2), "ids": ("unaffected",)}
RENAMED, RETYPED = "amount renamed to gross", "amount changed type from int to text"


@pytest.mark.parametrize(
    ("dialect", "statement", "change"),
    [
        (None, "alter table shop.orders rename column amount to gross", RENAMED),
        ("postgres", "alter table orders rename amount to gross", RENAMED),
        ("mysql", "alter table shop.orders change amount gross int", RENAMED),
        ("tsql", "exec sp_rename 'shop.orders.amount', 'gross', 'COLUMN'", RENAMED),
        (None, "alter table shop.orders drop column amount", "amount dropped"),
        (None, "alter table shop.orders drop amount", "amount dropped"),
        (
            None,
            "alter table orders drop amount; alter table orders add amount int",
            "amount redefined",
        ),
        ("postgres", "alter table shop.orders alter column amount type text", RETYPED),
        ("mysql", "alter table shop.orders modify amount text", RETYPED),
    ],
)
def test_a_new_migration(tmp_path, dialect, statement, change):
    report = check(tmp_path, BASE, {"migrations/2_change.sql": statement}, dialect)
    assert changes(report)["shop.orders"] == [change]
    assert verdicts(report) == EXPECTED


def test_an_edited_create_table(tmp_path):
    edited = TABLE.replace("amount", "gross").replace(", note text", "")
    report = check(tmp_path, BASE, {"schema.sql": edited})
    assert changes(report) == {"shop.orders": [RENAMED, "note dropped"]}
    assert verdicts(report) == EXPECTED


def test_an_edited_view(tmp_path):
    base = BASE | {"queries/total.sql": "select total from shop.sums"}
    report = check(
        tmp_path, base, {"views/sums.sql": BASE["views/sums.sql"].replace("sum(", "avg(")}
    )
    assert changes(report) == {"shop.sums": ["total redefined"]}
    assert verdicts(report) == {"total": ("breaks", 1)}


@pytest.mark.parametrize(
    "edits",
    [
        {
            "schema.sql": "-- Orders\nCREATE TABLE shop.orders ("
            "\nID integer, day date, amount int, note text)"
        },
        {"migrations/2.sql": "alter table shop.orders add day date; create index i on t (a)"},
        {"migrations/2.sql": "drop table if exists t; create table t (a int)"},
        {"migrations/2.down.sql": "alter table shop.orders drop column amount"},
        {"migrations/2.sql": "select 1;\n-- +goose Down\ndrop table shop.orders"},
    ],
)
def test_harmless_ddl(tmp_path, edits):
    assert check(tmp_path, BASE, edits).verdict == "harmless"


@pytest.mark.parametrize(
    "statement",
    [
        "alter table raw.orders rename column amount to gross",
        "alter table raw.orders drop column amount",
        "alter table raw.orders alter column amount type text",
        "alter table raw.orders rename to sales",
        "rename table raw.orders to raw.sales",
        "drop table raw.orders",
    ],
)
def test_a_migration_of_a_table_that_dbt_reads_and_no_file_creates(tmp_path, statement):
    base = PROJECT | {
        "models/sources.yml": "sources: [{name: raw, tables: [{name: orders}]}]",
        "models/m.sql": "select amount from {{ source('raw', 'orders') }}",
    }
    assert verdicts(check(tmp_path, base, {"db/1.sql": statement})) == {"m": ("breaks", 1)}


@pytest.mark.parametrize(
    "statement",
    ["alter table shop.orders swap with (((", "do $$ begin alter table orders drop note; end $$"],
)
def test_ddl_that_is_not_understood_is_unknown(tmp_path, statement):
    report = check(tmp_path, BASE, {"new.sql": f"\n{statement}"})
    assert verdicts(report) == {"new": ("unknown", 2)}


def test_a_bare_name_in_a_subquery_may_be_the_outer_tables(tmp_path):
    view = "create view v as select id from orders where exists (select 1 from p where p.k = note)"
    report = check(tmp_path, BASE | {"v.sql": view}, {"new.sql": "alter table orders drop note"})
    assert verdicts(report)["v"] == ("unknown", 1)
