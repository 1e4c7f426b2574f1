"""A column that a loader has stopped filling, judged by rows."""

import duckdb
import pytest

from tests.unit.patching.folders import ORDERS, project, write
from tidegate.catalog.model import Column, Drift, SchemaVersion
from tidegate.code.edits import apply_splices
from tidegate.core.changes import Move, Supersede, parse_changes
from tidegate.core.errors import BadInput
from tidegate.drift.detection import locate
from tidegate.drift.timeline import Timeline
from tidegate.patching.folder import patch_folder, write_patches
from tidegate.patching.model import PatchRequest
from tidegate.patching.sql import SqlPatcher

SCHEMAS = {
    "orders": {"id": "int", "amount": "int", "note": "text", "total": "int"},
    "rates": {"id": "int", "total": "int"},
    "bands": {"amount": "int", "label": "text"},
}
STAGES = {
    "before": "(values (1, 2, 'x'), (2, 7, 'y')) t(id, amount, note)",
    "both": "(values (1, 2, 'x', null), (2, null, 'y', 7)) t(id, amount, note, total)",
    "dropped": "(values (1, 'x', 2), (2, 'y', 7)) t(id, note, total)",
}


@pytest.fixture(scope="module")
def answer():
    with duckdb.connect() as database:
        database.sql("create table rates as from (values (1, 2), (2, 9)) t(id, total)")
        database.sql("create table bands as from (values (7, 'b')) t(amount, label)")

        def run(stage, query):
            database.sql(f"create or replace view orders as from {STAGES[stage]}")
            result = database.sql(query)
            return result.columns, sorted(result.fetchall(), key=str)

        yield run


def request(*drops, **fields):
    changes = parse_changes(drops=drops, supersessions=["amount:total"])
    defaults = {"table": "orders", "dialect": "duckdb", "schemas": SCHEMAS}
    return PatchRequest(changes=changes, **defaults | fields)


def repaired(query, *drops, **fields):
    patcher = SqlPatcher(request(*drops, **fields))
    result = patcher.patch(query)
    assert not result.problems
    text = apply_splices(query, result.splices)
    assert patcher.patch(text).is_clear
    return text


def repaired_folder(folder, *drops):
    asked = request(*drops, table="raw.orders")
    report = patch_folder(folder, asked)
    assert not report.manual
    write_patches(folder, report.patched)
    assert not patch_folder(folder, asked).files
    return {each.path: each.patched.decode() for each in report.patched}


@pytest.mark.parametrize(
    "query",
    [
        "select amount, count(*) from orders group by amount having amount > 2 order by amount + 1",
        "select sum(amount) from orders",
        "select * from orders",
        "select * from orders join bands using (amount)",
        "select amount, label from orders join bands using (amount)",
        "select amount, total from orders join rates using (id)",
        "select id, sum(amount) over (partition by amount) s from orders qualify amount > 2",
        "with s as (select * from orders) select id, amount as a from s",
        "select amount as total from orders group by total",
    ],
)
def test_the_rows_stay_as_they_were_and_again_once_the_old_column_goes(answer, query):
    wanted, merged = answer("before", query), repaired(query)
    assert answer("both", merged) == wanted
    for text in (query, merged):
        assert answer("dropped", repaired(text, "amount")) == wanted


@pytest.mark.parametrize(
    "query",
    [
        "select coalesce(amount, total) as a from orders",
        "select case when total is null then amount else total end as a from orders",
        "select count(amount) a, count(total) b from orders",
        "with s as (select amount, total from orders) select greatest(amount, total) x from s",
        "update orders set total = amount where total is null",
        "insert into orders (id, amount) values (1, 2)",
    ],
)
def test_writes_and_code_that_knows_both_columns_are_left(query):
    assert repaired(query) == query


def test_a_write_that_goes_by_the_old_column_needs_a_person():
    result = SqlPatcher(request()).patch("delete from orders where amount < 0")
    assert not result.splices
    assert "writes to the table" in result.problems[0].reason


def test_types_that_differ_get_a_cast_or_a_person():
    def typed(kind):
        return {"orders": {"amount": "int", "total": kind}}

    query = "select amount from orders"
    assert "coalesce(total, amount)" in repaired(query, schemas=typed("bigint"))
    assert "coalesce(cast(total as int), amount)" in repaired(query, schemas=typed("smallint"))
    problems = SqlPatcher(request(schemas=typed("text"))).patch(query).problems
    assert "no cast keeps every value" in problems[0].reason


def test_dbt_tests_and_listings_follow_both_steps(tmp_path):
    sources = """\
sources:
  - name: shop
    schema: raw
    tables:
      - name: orders
        loaded_at_field: amount
        columns:
          - name: amount
            tests:
              - not_null
              - unique:
                  config: {where: amount > 0}
            description: Money
"""
    listed = f"adapter.get_columns_in_relation({ORDERS[3:-3]}) | map(attribute='name') | join(',')"
    model = f"with s as (select {{{{ {listed} }}}} from {ORDERS}) select sum(amount) x from s"
    folder = project(tmp_path, {"models/sources.yml": sources, "models/m.sql": model})

    files = repaired_folder(folder)
    assert "sum(coalesce(total, amount))" in files["models/m.sql"]
    assert files["models/sources.yml"].count("coalesce(total, amount)") == 4
    assert files["models/sources.yml"].endswith("- name: amount\n            description: Money\n")
    files = repaired_folder(folder, "amount")
    assert "sum(total)" in files["models/m.sql"]
    assert "amount" not in files["models/sources.yml"]


def test_a_frame_is_merged_where_it_is_loaded(tmp_path):
    code = 'import pandas as pd\ndf = pd.read_sql_table("orders", c, schema="raw")\nprint(df)\n'
    folder = write(tmp_path, {"job.py": code})
    assert 'df["total"].fillna(df["amount"])' in repaired_folder(folder)["job.py"]
    assert (
        '"raw").rename(columns={"total": "amount"})\n'
        in repaired_folder(folder, "amount")["job.py"]
    )


def versions(*schemas):
    return [
        SchemaVersion(version=at, columns=tuple(Column(name=e, type="int") for e in each.split()))
        for at, each in enumerate(schemas, 1)
    ]


def test_a_drift_run_follows_the_old_column_until_it_goes():
    change = Supersede(column="amount", new_name="total")
    history = versions("id amount", "id amount total", "id amount total x", "id total x amounts")
    stated = locate(history[:3], [change])
    assert stated.version == 2
    assert Timeline(history[:3], [stated]).since(0).changes == (change,)
    assert Timeline(history[:3], [stated]).since(1).changes == ()
    for origin in (0, 2):
        gone = change.replace(is_dropped=True)
        assert Timeline(history, [stated]).since(origin).changes == (gone,)


def test_both_columns_may_be_in_the_first_version_but_must_have_stood_together():
    change = Supersede(column="amount", new_name="total")
    history = versions("id amount total")
    assert locate(history, [change]).changes == (change,)
    assert Timeline(history, [Drift(version=1, changes=(change,))]).since(0).changes == (change,)
    for wrong in (versions("id amount"), versions("id amount", "id total")):
        with pytest.raises(BadInput, match="contradicts DataHub"):
            locate(wrong, [change])


def test_a_star_that_leaves_the_old_column_out_is_edited_once(answer):
    query = "select * exclude (amount) from orders"
    assert answer("dropped", repaired(query, "amount")) == answer("before", query)


@pytest.mark.parametrize(
    "other", [{"drops": ["total"]}, {"renames": ["total:sum"]}, {"retypes": ["Total:text"]}]
)
def test_a_successor_cannot_change_as_well(other):
    with pytest.raises(BadInput, match="contradict each other"):
        parse_changes(supersessions=["amount:total"], **other)


def test_a_finding_outlasts_the_move_of_its_source(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "dbt_project.yml").write_text("name: shop\n")
    (tmp_path / "models/s.yml").write_text("sources:\n- name: raw\n  tables:\n  - name: orders\n")
    (tmp_path / "models/star.sql").write_text("select * from {{ source('raw', 'orders') }}\n")
    (tmp_path / "new.sql").write_text("select * from raw.sales\n")
    asked = request("amount", table="raw.orders", schemas={}, move=Move(new_table="sales"))
    write_patches(tmp_path, patch_folder(tmp_path, asked).patched)
    (tmp_path / "late.sql").write_text("select id from raw.orders\n")
    found = {each.path: each.status for each in patch_folder(tmp_path, asked).files}
    assert found == {"late.sql": "patched", "models/star.sql": "manual"}
