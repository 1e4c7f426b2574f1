"""A widening needs a person only where an engine gives another answer, or fails."""

import duckdb
import pytest

from tests.unit.patching.folders import ORDERS, findings, patch, patched, project, write
from tidegate.code.edits import apply_splices
from tidegate.core.changes import parse_changes
from tidegate.patching.model import PatchRequest
from tidegate.patching.sql import SqlPatcher

BIG, CENTS, TEXT = ("integer", "bigint"), ("integer", "decimal(18, 2)"), ("integer", "text")
TIME, DOUBLE = ("date", "timestamp"), ("integer", "double precision")
ONLY_NEW = {
    BIG: "5000000000",
    CENTS: "7.25",
    TEXT: "'A7'",
    TIME: "'2024-03-01 10:30'",
    DOUBLE: "1.5",
}
BOTH = ("duckdb", "postgres")
# The query, the change, and the engines on which it needs a person.
CASES = [
    ("select id, x, x + 1 as y from orders where x > 3 order by x", BIG, ()),
    ("select x / 2 as y, md5(x::text) as k from orders", BIG, ()),
    ("select x from orders union all select id from orders", BIG, ()),
    ("with a as (select sum(x) as s from orders) select s / 2 as y from a", BIG, ("postgres",)),
    ("select sum(x) * 1.0 / 2 as y from orders", BIG, ()),
    ("select x::integer as y from orders", BIG, BOTH),
    ("select day + x as y from orders", BIG, BOTH),
    ("insert into narrow select x from orders returning n", BIG, BOTH),
    ("insert into wide select x from orders returning n", BIG, ()),
    ("select sum(x) as s from (select * from orders) o", CENTS, ()),
    ("select x / 2 as y from orders", CENTS, ("postgres",)),
    ("select 'k' || (select max(x) from orders) as y", CENTS, BOTH),
    ("select round(x, 1) as y from orders", DOUBLE, ("postgres",)),
    ("select id from orders where x in (7, 8) or x = id", TEXT, ()),
    ("select sum(x) as s from orders", TEXT, BOTH),
    ("select extract(year from x) as y from orders where x >= '2024-03-01'", TIME, ()),
    ("select x::text as y from orders", TIME, BOTH),
]


def outcome(sql, types, dialect):
    schemas = {"orders": {"id": "integer", "day": "date", "x": types[0]}}
    schemas |= {"narrow": {"n": "integer"}, "wide": {"n": "bigint"}}
    changes = parse_changes(retypes=[f"x:{types[1]}"])
    request = PatchRequest(table="orders", changes=changes, dialect=dialect, schemas=schemas)
    return SqlPatcher(request).patch(sql)


def survives(engine, sql, edited, types):
    """Whether the old rows give the old answer, and a value of only the new type is taken."""
    for table in ("orders", "narrow", "wide"):
        engine.execute(f"drop table if exists {table}")
    engine.execute("create table narrow (n integer); create table wide (n bigint)")
    engine.execute(f"create table orders (id integer, day date, x {types[0]})")
    old = "'2024-03-01'" if types == TIME else "7"
    engine.execute(f"insert into orders values (1, '2024-01-01', {old})")
    before = engine.execute(sql).fetchall()
    engine.execute(f"alter table orders alter x type {types[1]}")
    try:
        after = engine.execute(edited).fetchall()
        engine.execute(f"insert into orders values (2, '2024-01-01', {ONLY_NEW[types]})")
        engine.execute(edited).fetchall()
    except Exception:
        return False
    return before == after


def judge_all(engine, dialect):
    for sql, types, noticing in CASES:
        result = outcome(sql, types, dialect)
        edited = apply_splices(sql, result.splices)
        is_sound = survives(engine, sql, edited, types)
        assert (not result.problems) == is_sound == (dialect not in noticing), (sql, result)
        assert not is_sound or outcome(edited, types, dialect).is_clear


def test_a_use_is_handed_over_only_if_duckdb_notices():
    judge_all(duckdb.connect(config={"threads": 1}), "duckdb")


def test_the_numbers_beside_a_column_that_became_text_are_cast_and_not_the_column():
    sql = "select id from orders o where x = 7 or x = o.id"

    edited = apply_splices(sql, outcome(sql, TEXT, "postgres").splices)

    assert edited == "select id from orders o where x = '7' or x = cast(o.id as text)"


WIDER = {
    "renames": (),
    "retypes": ["amount:bigint"],
    "dialect": "postgres",
    "schemas": {"raw.orders": {"id": "integer", "amount": "integer"}},
}
MODELS = {
    "models/orders.sql": f"select id, amount as cents from {ORDERS}",
    "models/totals.sql": "select id, sum(cents) as total from {{ ref('orders') }} group by 1",
}


def test_models_that_cannot_notice_need_nobody(tmp_path):
    assert patch(project(tmp_path, MODELS), **WIDER).files == ()


def test_a_division_and_a_stored_table_further_downstream_are_found(tmp_path):
    further = {
        "models/halves.sql": "select total / 2 as half from {{ ref('totals') }}",
        "models/kept.sql": "{{ config(materialized='incremental') }}\n"
        "select * from {{ ref('orders') }}",
    }

    halves, kept = findings(project(tmp_path, MODELS | further), **WIDER)

    assert halves[0] == "models/halves.sql"
    assert "integer division" in halves[2]
    assert "comes through totals" in halves[2]
    assert kept[:2] == ("models/kept.sql", 2)


@pytest.mark.parametrize("is_enforced", [True, False])
def test_only_an_enforced_contract_gets_the_wider_type(tmp_path, is_enforced):
    listed = (
        f"models:\n  - name: orders\n    config:\n      contract: {{enforced: {is_enforced}}}\n"
        "    columns:\n      - name: cents\n        data_type: integer\n"
    )
    project(tmp_path, MODELS | {"models/orders.yml": listed})

    edited = {"models/orders.yml": listed.replace("integer", "bigint")}
    assert patched(tmp_path, **WIDER) == (edited if is_enforced else {})


def test_a_view_is_followed_to_its_readers(tmp_path):
    view = "create view mart.v as select * from raw.orders"
    write(tmp_path, {"v.sql": view, "r.sql": "select sum(amount) / 2 as half from mart.v"})

    assert [each[0] for each in findings(tmp_path, **WIDER)] == ["r.sql"]
