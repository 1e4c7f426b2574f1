"""A retype leaves a cast alone only if DuckDB gives the same result before and after."""

import json

import duckdb
import pytest

from tests.unit.patching.folders import patch, write
from tidegate.core.changes import parse_changes
from tidegate.patching.model import PatchRequest
from tidegate.patching.sql import SqlPatcher

VALUES = {"date": "'2024-03-01'", "timestamp": "'2024-03-01 10:30'", "decimal(9, 2)": "1.25"}
WAREHOUSE = duckdb.connect(config={"threads": 1})


def is_clear(sql, old, new):
    schemas = {"orders": {"id": "integer", "sold": old}} if old else {}
    changes = parse_changes(retypes=[f"sold:{new}"])
    request = PatchRequest(table="orders", changes=changes, dialect="duckdb", schemas=schemas)
    return SqlPatcher(request).patch(sql).is_clear


def gives_the_same(sql, old, new):
    before = f"cast({VALUES.get(old, '7')} as {old})"
    results = []
    for value in (before, f"cast({before} as {new})"):
        WAREHOUSE.execute(f"create or replace table orders as select 1 as id, {value} as sold")
        results.append(repr(WAREHOUSE.execute(sql).fetchall()))
    return results[0] == results[1]


@pytest.mark.parametrize(
    ("use", "old", "new", "is_untouched"),
    [
        ("cast(sold as timestamp)", "date", "timestamp", True),
        ("(o.sold)::timestamp", "date", "timestamp", True),
        ("try_cast(sold as timestamp)", "date", "timestamp", True),
        ("date(sold)", "date", "timestamp", True),
        ("date(sold)", "timestamp", "date", True),
        ("sold::varchar", "integer", "bigint", True),
        ("sold::double", "integer", "decimal(18, 2)", True),
        ("sold::bigint", "integer", "varchar", True),
        ("sold::varchar", "date", "timestamp", False),
        ("sold::varchar", "integer", "double", False),
        ("sold::double", "decimal(9, 2)", "integer", False),
        ("sold::varchar", "decimal(9, 2)", "decimal(18, 4)", False),
        ("(sold * 2)::integer", "decimal(9, 2)", "integer", False),
        ("sold, sold::timestamp", "date", "timestamp", False),
    ],
)
def test_a_cast_is_untouched_if_its_result_cannot_differ(use, old, new, is_untouched):
    sql = f"select {use} as x from orders o"

    assert is_clear(sql, old, new) == gives_the_same(sql, old, new) == is_untouched


def test_a_cast_to_the_new_type_needs_no_schema_and_may_come_after_an_alias():
    sql = "with a as (select sold as day from orders) select day::timestamp as at from a"

    assert is_clear(sql, None, "timestamp")
    assert not is_clear(f"{sql} where day > '2024-01-01'", None, "timestamp")


def test_a_folder_that_holds_the_given_schema_file_needs_nobody(tmp_path):
    schemas = {"raw.orders": {"id": "integer", "sold": "date"}}
    sql = "select id, cast(sold as timestamp) as sold_at from raw.orders"
    write(tmp_path, {"sales.sql": sql, "tables.json": json.dumps(schemas)})

    report = patch(tmp_path, renames=(), retypes=["sold:timestamp"], schemas=schemas)

    assert (report.files, report.readers) == ((), ("sales.sql",))
