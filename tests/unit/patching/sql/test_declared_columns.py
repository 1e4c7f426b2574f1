"""Stars in dialects without RENAME, over a table whose columns the folder declares."""

import json

import duckdb
import pytest

from tests.unit.patching.folders import patch, patched, write

STAR = "select * from raw.orders"
LEADING = "select id, total as amount, * except (id, total) from raw.orders"


def as_yaml(*names):
    return "fields:\n" + "".join(f"- name: {name}\n  type: INTEGER\n" for name in names)


@pytest.mark.parametrize(
    "files",
    [
        {"sql/shop/raw/orders/schema.yaml": as_yaml("id", "amount", "day")},
        {"raw/orders/schema.yml": as_yaml("id", "total") + "- !include more.yml\n"},
        {
            "schemas/orders.json": json.dumps(
                [{"name": n, "type": "INT64"} for n in ("id", "amount")]
            )
        },
        {"ddl.sql": "create table raw.orders (id int64, amount int64, day date)"},
        {
            "orders.sql": "create view raw.orders as select * from lake.sales",
            "lake.sales.schema.yaml": as_yaml("id", "amount"),
        },
    ],
)
def test_the_star_stays_and_only_the_leading_columns_are_named(tmp_path, files):
    write(tmp_path, {"view.sql": STAR, **files})
    [file] = [each for each in patch(tmp_path, dialect="bigquery").files if each.path == "view.sql"]

    assert (file.patched.decode(), file.assurance) == (LEADING, "checked")
    assert next(iter(files)) in file.method


def test_that_edit_keeps_a_column_that_the_file_does_not_list():
    rows = "(select 1 as id, 2 as total, 3 as added)"
    result = duckdb.sql(LEADING.replace("except", "exclude").replace("raw.orders", rows))

    assert (result.columns, result.fetchall()) == (["id", "amount", "added"], [(1, 2, 3)])


@pytest.mark.parametrize(
    "files",
    [
        {"crm/orders/schema.yaml": as_yaml("id", "amount")},
        {"tests/raw/orders/schema.yaml": as_yaml("id", "amount")},
        {"raw/orders/schema.yaml": as_yaml("id", "day")},
        {"raw/orders/schema.yaml": "fields:\n- !include a.yml\n- {name: amount, type: INT64}\n"},
        {"raw/orders/schema.yaml": "fields: [\n"},
        {
            "a/raw/orders.yaml": as_yaml("id", "amount"),
            "b/raw/orders.yaml": as_yaml("amount", "id"),
        },
    ],
)
def test_a_file_that_does_not_place_the_column_is_not_used(tmp_path, files):
    report = patch(write(tmp_path, {"view.sql": STAR, **files}), dialect="bigquery")

    assert "view.sql" in [file.path for file in report.manual]


def test_a_whole_row_and_a_replace_list_get_a_subquery(tmp_path):
    sql = "select to_json(o) as j, * replace (amount * 2 as amount) from {} o"
    ddl = "create table raw.orders (id int64, amount int64)"
    write(tmp_path, {"view.sql": sql.format("raw.orders"), "ddl.sql": ddl})

    assert patched(tmp_path, dialect="bigquery") == {"view.sql": sql.format(f"({LEADING})")}


def test_without_a_way_to_leave_columns_out_all_are_listed(tmp_path):
    ddl = "create table raw.orders (id int, amount int); alter table raw.orders add day date"
    write(tmp_path, {"view.sql": STAR, "ddl.sql": ddl})

    files = patched(tmp_path, dialect="postgres")

    assert files == {"view.sql": "select id, total as amount, day from raw.orders"}
