import pytest

from tests.unit.checking.branches import PROJECT, changes, check, verdicts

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
        ("postgres", "alter table shop.orders alter column amount type text", RETYPED),
    ],
)
def test_a_new_migration(tmp_path, dialect, statement, change):
    report = check(tmp_path, BASE, {"migrations/2_change.sql": statement}, dialect)
    assert changes(report)["shop.orders"] == [change]
    assert verdicts(report) == EXPECTED


@pytest.mark.parametrize(
    ("dialect", "statement", "change", "verdict"),
    [
        (
            None,
            "alter table orders drop amount; alter table orders add amount int",
            "amount redefined",
            "changes",
        ),
        ("mysql", "alter table shop.orders modify amount text", RETYPED, "unknown"),
        (
            "postgres",
            "alter table orders alter amount type bigint",
            "amount changed type from int to bigint",
            "changes",
        ),
    ],
)
def test_a_new_migration_after_which_sql_may_still_run(
    tmp_path, dialect, statement, change, verdict
):
    report = check(tmp_path, BASE, {"migrations/2_change.sql": statement}, dialect)
    assert changes(report)["shop.orders"] == [change]
    assert verdicts(report)["sums"] == (verdict, 2)
    if "bigint" in change:  # `amount > 9` cannot notice
        assert verdicts(report)["big"] == ("unaffected",)
    else:
        assert (verdicts(report)["big"][0] == "changes") == (verdict == "changes")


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
    assert verdicts(report) == {"total": ("changes", 1)}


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
        "models/m.sql": "select sum(amount) as a from {{ source('raw', 'orders') }}",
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


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("alter amount type int using amount * 100", ["amount redefined"]),
        ("alter amount type text using (amount::text)", [RETYPED]),
        ("drop column note, alter column amount type text", [RETYPED, "note dropped"]),
        ("set schema archive", ["removed"]),
    ],
)
def test_postgres_alterations(tmp_path, statement, expected):
    report = check(tmp_path, BASE, {"2.sql": f"alter table shop.orders {statement}"}, "postgres")
    assert changes(report)["shop.orders"] == expected
    assert verdicts(report)["sums"][0] == ("changes" if "redefined" in expected[0] else "breaks")


@pytest.mark.parametrize("statement", ["drop schema shop cascade", "alter schema shop rename to s"])
def test_a_schema_that_goes_is_unknown(tmp_path, statement):
    assert verdicts(check(tmp_path, BASE, {"new.sql": statement})) == {"new": ("unknown", 1)}


def test_a_removed_table_is_not_reported_column_by_column(tmp_path):
    report = check(tmp_path, BASE, {"new.sql": "drop table shop.orders"})
    reasons = {finding.reason for each in report.consumers for finding in each.findings}
    assert reasons == {"This reads shop.orders, which is removed. Read another table, or keep it."}


@pytest.mark.parametrize(
    ("files", "verdict"),
    [
        (["V2__scale_down.sql"], "breaks"),
        (["2_scale_down.sql", "2_scale_up.sql"], "harmless"),
        (["rollback/2_scale.sql"], "harmless"),
    ],
)
def test_which_migrations_only_undo(tmp_path, files, verdict):
    edits = dict.fromkeys(files, "select 1") | {files[0]: "alter table shop.orders drop amount"}
    assert check(tmp_path, BASE, edits).verdict == verdict


@pytest.mark.parametrize(
    ("up", "down", "expected"),
    [("drop", "add", {"2": ("unknown", 2)}), ("add", "drop", {})],
)
def test_a_migration_in_python(tmp_path, up, down, expected):
    script = f"def upgrade():\n  op.{up}_column('a')\ndef downgrade():\n  op.{down}_column('a')\n"
    assert verdicts(check(tmp_path, BASE, {"alembic/versions/2.py": script})) == expected


@pytest.mark.parametrize(
    ("dialect", "columns", "broken"),
    [
        ("duckdb", "id int, amount int, day date", {"placed"}),
        ("postgres", "id int, amount int, day date", set()),
        ("postgres", "amount int, id int", {"placed"}),
        ("postgres", "id int, amount int, day date not null", {"placed", "named"}),
        ("postgres", "id int, amount int, n int not null default 0", set()),
    ],
)
def test_inserts_that_a_new_or_moved_column_breaks(tmp_path, dialect, columns, broken):
    base = {
        "schema.sql": "create table orders (id int, amount int)",
        "placed.sql": "insert into orders values (1, 2)",
        "named.sql": "insert into orders (id, amount) select 1, 2",
        "migrations/1.sql": "insert into orders values (1, 2)",
    }
    report = check(tmp_path, base, {"schema.sql": f"create table orders ({columns})"}, dialect)
    assert verdicts(report) == dict.fromkeys(broken, ("breaks", 1))


def test_a_columns_name_has_no_bearing_on_the_verdict(tmp_path):
    base = {
        "schema.sql": "create table sales (id int, apr int, may int);",
        "april.sql": "select apr from sales",
        "may.sql": "select may from sales",
    }
    report = check(tmp_path, base, {"schema.sql": "create table sales (id int);"})
    assert verdicts(report) == {"april": ("breaks", 1), "may": ("breaks", 1)}
    found = {(each.kind, each.certainty) for file in report.consumers for each in file.findings}
    assert found == {("column", "breaks")}


@pytest.mark.parametrize(
    "statement",
    [
        'alter table "my.db".orders rename column amount to gross',
        'alter table "my.db".orders drop amount',
        'alter table "my.db".orders set schema archive',
    ],
)
def test_a_dot_in_quotes_does_not_split_a_name(tmp_path, statement):
    base = {
        "schema.sql": 'create table "my.db".orders (id int, amount int)',
        "view.sql": 'create view v as select amount from "my.db".orders',
        "query.sql": 'select amount from "my.db".orders',
        "other_view.sql": "create view w as select amount from my.db.orders",
        "other_query.sql": "select amount from my.db.orders",
    }
    report = check(tmp_path, base, {"new.sql": statement}, "postgres")
    assert list(changes(report)) == ['"my.db".orders']
    assert verdicts(report) == {"view": ("breaks", 1), "query": ("breaks", 1)}


@pytest.mark.parametrize(
    "statement",
    [
        "create or replace view shop.sums as select id from shop.orders where id = ${tenant} ?!",
        "create table if not exists shop.orders (id int, amount int, note text) tablespace fast",
    ],
)
def test_a_definition_that_does_not_parse_is_unknown_and_removes_nothing(tmp_path, statement):
    report = check(tmp_path, BASE, {"migrations/2_new.sql": statement}, "postgres")
    assert (changes(report), verdicts(report)) == ({}, {"2_new": ("unknown", 1)})


def test_a_table_whose_definition_does_not_parse_can_still_lose_a_column(tmp_path):
    base = BASE | {"schema.sql": TABLE.replace(";", " tablespace fast;")}
    dropping = {"migrations/2_new.sql": "alter table shop.orders drop column amount"}
    assert verdicts(check(tmp_path, base, dropping, "postgres")) == EXPECTED


@pytest.mark.parametrize(
    ("dialect", "statement", "verdict"),
    [
        ("postgres", 'rename column "Amount" to "amount"', "breaks"),
        ("postgres", 'rename "Amount" to Amount', "breaks"),
        ("snowflake", 'rename column "Amount" to amount', "breaks"),
        ("duckdb", 'rename column "Amount" to "amount"', "harmless"),
    ],
)
def test_a_change_of_case_is_a_rename_where_quotes_keep_it(tmp_path, dialect, statement, verdict):
    base = {
        "migrations/1_init.sql": 'create table orders (id int, "Amount" numeric)',
        "report.sql": 'select "Amount" from orders',
    }
    edits = {"migrations/2_case.sql": f"alter table orders {statement}"}
    assert check(tmp_path / "created", base, edits, dialect).verdict == verdict
    del base["migrations/1_init.sql"]
    assert check(tmp_path / "assumed", base, edits, dialect).verdict == verdict


ALL_CHANGE = dict.fromkeys(("sums", "big", "ids"), "changes")
AMOUNTS_CHANGE = ALL_CHANGE | {"ids": "unaffected"}
MERGE = "merge into shop.orders o using fixes f on o.id = f.id when matched then"


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("update shop.orders set amount = amount * 100 where id < 9", AMOUNTS_CHANGE),
        (f"{MERGE} update set amount = f.amount", AMOUNTS_CHANGE),
        (f"{MERGE} delete", ALL_CHANGE),
        ("delete from shop.orders where id < 9", ALL_CHANGE),
        ("truncate table shop.orders", ALL_CHANGE),
        ("alter table shop.orders add tax int; update shop.orders set tax = amount / 5", {}),
        ("create temp table orders (a int); update orders set a = 1; drop table orders", {}),
    ],
)
def test_a_new_migration_that_writes_data(tmp_path, statement, expected):
    report = check(tmp_path, BASE, {"migrations/2_data.sql": statement}, "postgres")
    found = {name: each[0] for name, each in verdicts(report).items() if name != "2_data"}
    assert found == expected
    assert not report.having("breaks")


@pytest.mark.parametrize(
    "statement",
    [
        "alter table shop.orders drop column amuont",
        "alter table shop.orders drop amuont",
        "alter table shop.orders rename column amuont to gross",
        "alter table shop.orders rename amuont to gross",
        "update shop.orders set amuont = 0",
        "delete from shop.orders where amuont < 0",
        "insert into shop.orders (id, amuont) values (1, 2)",
        "create index i on shop.orders (amuont)",
        "alter table shop.orders drop column note; update shop.orders set id = 1 where note = ''",
        "create table t (a int); drop table t; alter table t add b int",
    ],
)
def test_a_new_migration_that_names_what_is_not_there(tmp_path, statement):
    report = check(tmp_path, BASE, {"migrations/2_new.sql": f"\n{statement}"}, "postgres")
    assert verdicts(report)["2_new"] == ("breaks", 2)


@pytest.mark.parametrize(
    "edits",
    [
        {"migrations/2_new.sql": "alter table shop.orders drop column if exists tax"},
        {"migrations/2_new.sql": "update elsewhere set tax = 1; alter table other drop column a"},
        {"migrations/2_new.sql": "update shop.orders set note = current_user where ctid > '(0,1)'"},
        {
            "migrations/2_new.sql": "do $$ begin alter table shop.orders add tax int; end $$;"
            "update shop.orders set tax = 1"
        },
        {
            "migrations/2_new.sql": "alter table shop.orders add memo text;"
            "update shop.orders set memo = note; alter table shop.orders drop column note"
        },
        {
            "migrations/2_new.sql": "alter table shop.orders rename column note to memo",
            "schema.sql": TABLE.replace("note", "memo"),
        },
    ],
)
def test_a_new_migration_whose_names_may_well_be_right(tmp_path, edits):
    assert not check(tmp_path, BASE, edits, "postgres").having("breaks")


@pytest.mark.parametrize(
    ("path", "text", "at_risk"),
    [
        ("migrations/2_new.sql", "drop schema shop cascade", True),
        ("migrations/2_new.sql", "drop schema scratch cascade", False),
        ("migrations/2_new.sql", "create table t (a int) tablespace fast", False),
        ("scripts/swap.sql", "alter table shop.orders swap with {{ other }} (((", False),
        ("alembic/versions/2.py", "op.drop_column('orders', 'amount')", True),
        ("alembic/versions/2.py", "op.drop_column('orders', 'unused')", False),
    ],
)
def test_a_step_that_is_not_followed_blocks_only_if_it_may_take_what_is_read(
    tmp_path, path, text, at_risk
):
    [found] = check(tmp_path, BASE, {path: text}, "postgres").consumers
    assert (found.verdict, found.at_risk, found.causes) == ("unknown", at_risk, (path,))


@pytest.mark.parametrize(
    ("dialect", "columns", "action", "verdict"),
    [
        ("postgres", "amount", "rename column amount to total", "unaffected"),
        ("postgres", "*", "rename column amount to total", "unaffected"),
        ("postgres", "amount", "drop column amount", "breaks"),
        ("snowflake", "amount", "rename column amount to total", "breaks"),
    ],
)
def test_a_view_that_a_migration_has_made(tmp_path, dialect, columns, action, verdict):
    base = {
        "migrations/1_table.sql": "create table orders (id int, amount int);",
        "migrations/2_view.sql": f"create view sales as select {columns} from orders;",
        "query.sql": "select amount from sales",
    }
    edits = {"migrations/3_alter.sql": f"alter table orders {action};"}
    assert check(tmp_path, base, edits, dialect).verdict == verdict
