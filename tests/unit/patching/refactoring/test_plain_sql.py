import duckdb
import pytest

from tests.unit.patching.folders import write
from tests.unit.patching.refactoring.projects import refactor, refactored
from tidegate.core.errors import BadInput

ORDERS = "create table orders (id int primary key, amount int check (amount > 0));\n"


def test_a_name_passes_through_views_and_stops_at_a_stored_table(tmp_path):
    files = {
        "1_orders.sql": f"{ORDERS}create index by_size on orders (amount);\n"
        "comment on column orders.amount is 'amount';\n"
        "insert into orders (id, amount) values (1, 5);\n",
        "2_views.sql": "create view paid as select * from orders where amount > 0;\n"
        "create view large as select id, amount from paid;\n",
        "3_log.sql": "create table log as select amount from large;\n"
        "insert into log select amount from large;\n",
        "4_report.sql": "select amount from large;\n",
    }
    report = refactored(write(tmp_path, files), table="orders")
    assert [(e.table, e.renamed) for e in report.tables] == [
        (name, {"amount": "total"}) for name in ("orders", "paid", "large")
    ]
    assert report.remarks == (
        "Where the table exists, run: alter table orders rename column amount to total;",
    )
    assert (report.boundaries[0].name, report.boundaries[0].kind) == ("log", "history")
    assert "is 'amount'" in (tmp_path / "1_orders.sql").read_text()
    with duckdb.connect() as database:
        for name in files:
            database.execute((tmp_path / name).read_text())
        assert database.sql("select total from large").fetchall() == [(5,)]
        assert database.sql("select amount from log").fetchall() == [(5,), (5,)]
        assert database.sql((tmp_path / "4_report.sql").read_text()).columns == ["amount"]


def test_only_the_changed_side_of_a_foreign_key_is_renamed(tmp_path):
    refunds = "create table refunds (amount int references orders ({}), unique (amount));\n"
    write(tmp_path, {"a.sql": ORDERS, "b.sql": refunds.format("amount")})
    refactored(tmp_path, table="orders")
    assert (tmp_path / "b.sql").read_text() == refunds.format("total")


def test_applied_migrations_stay_and_a_new_one_follows(tmp_path):
    files = {
        "migrations/001_orders.sql": ORDERS,
        "migrations/002_view.sql": "create view paid as select amount from orders;\n",
    }
    report = refactored(write(tmp_path, files), table="orders")
    [new] = report.files
    assert (new.path, new.patched.decode()) == (
        "migrations/003_rename_orders_amount.sql",
        "alter table orders rename column amount to total;\n\n"
        "create or replace view paid as select total as amount from orders;\n",
    )


def test_a_view_is_changed_where_it_is_defined(tmp_path):
    write(tmp_path, {"v.sql": "create view paid as select sum(x) as amount from t;\n"})
    refactored(tmp_path, table="paid")
    assert (
        tmp_path / "v.sql"
    ).read_text() == "create view paid as select sum(x) as total from t;\n"


def test_a_column_that_the_ddl_lacks_is_refused(tmp_path):
    with pytest.raises(BadInput, match="no column 'amont'"):
        refactor(write(tmp_path, {"a.sql": ORDERS}), table="orders", renames=["amont:total"])


def test_a_sqlmesh_model_is_left_to_a_person(tmp_path):
    write(tmp_path, {"models/paid.sql": "MODEL (name shop.paid);\nselect 1 as amount\n"})
    assert [each.path for each in refactor(tmp_path, table="shop.paid").manual] == [
        "models/paid.sql"
    ]
