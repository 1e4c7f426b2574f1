"""A dropped column that is filled reads as if the table still had it, with that value."""

import ast

import duckdb
import pytest

from tidegate.core.changes import Drop, Rename
from tidegate.core.errors import BadInput
from tidegate.patching.fills import parse_fills
from tidegate.patching.folder import patch_folder, write_patches
from tidegate.patching.model import PatchRequest

SCHEMAS = {"raw.orders": {"id": "integer", "fee": "integer", "note": "varchar(9)"}}
STAR = "select * from raw.orders"


def patched(folder, files, fill, column="fee", schemas=SCHEMAS, dialect="duckdb", also=()):
    for path, text in files.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text)
    changes = (Drop(column=column), *also)
    fills = parse_fills([f"{column}:{fill}"], changes)
    request = PatchRequest(
        table="raw.orders", changes=changes, fills=fills, schemas=schemas, dialect=dialect
    )
    report = patch_folder(folder, request)
    write_patches(folder, report.patched)
    assert not patch_folder(folder, request).patched, "a second run changes nothing"
    return report


@pytest.fixture(scope="module")
def answer():
    database = duckdb.connect(config={"threads": 1})
    database.execute("create schema raw; create table days as from range(1, 4) t(day)")

    def of(sql, fee=None):
        columns = f"id, {fee}::int as fee, note" if fee else "id, note"
        rows = "(values (1, 'a'), (2, 'b')) t(id, note)"
        database.execute(f"create or replace view raw.orders as select {columns} from {rows}")
        result = database.execute(sql)
        return [each[:2] for each in result.description], sorted(map(str, result.fetchall()))

    yield of
    database.close()


@pytest.mark.parametrize(("fill", "schemas"), [("NULL", SCHEMAS), ("1", SCHEMAS), ("1", {})])
@pytest.mark.parametrize(
    "sql",
    [
        "select id, fee, 5 -fee as rest from raw.orders where fee > 0",
        "select note, fee, count(*) as n from raw.orders group by note, fee",
        "select id from raw.orders order by fee desc, id limit 1",
        "select day, o.fee from days left join raw.orders o on id = day",
        "with j as (select * from days left join raw.orders on id = day) select day, fee from j",
        "select o.fee, count(*) as n from raw.orders o group by rollup (o.fee)",
        "select sum(fee) from raw.orders",
    ],
)
def test_each_use_gives_the_rows_of_a_table_with_that_value(tmp_path, answer, sql, fill, schemas):
    report = patched(tmp_path, {"q.sql": sql}, fill, schemas=schemas)
    if report.manual:
        assert not schemas, report.manual
    else:
        assert answer((tmp_path / "q.sql").read_text()) == answer(sql, fill)


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_a_star_keeps_the_old_position(tmp_path, answer, dialect):
    patched(tmp_path, {"q.sql": STAR}, "NULL", dialect=dialect)
    assert answer((tmp_path / "q.sql").read_text()) == answer(STAR, "NULL")


def test_a_star_with_no_schema_and_a_write_are_handed_over(tmp_path):
    files = {"a.sql": STAR, "b.sql": "update raw.orders set fee = 2"}
    assert len(patched(tmp_path, files, "0", schemas={}).manual) == 2


def test_a_use_that_decides_rows_is_said_plainly(tmp_path):
    files = {"a.sql": "select id\nfrom raw.orders\nwhere fee > 0", "b.sql": STAR}
    report = patched(tmp_path, files, "0", also=[Rename(column="id", new_name="key")])
    assert ["decides which rows" in each.method for each in report.patched] == [True, False]
    assert report.remarks[0].startswith("a.sql: On line 3")


def test_dbt_takes_the_type_from_the_source_and_loses_its_tests(tmp_path):
    source = "sources:\n- name: raw\n  tables:\n  - name: orders\n    columns:\n    - name: id\n"
    files = {
        "dbt_project.yml": "name: shop\n",
        "models/s.yml": f"{source}    - name: fee\n      data_type: int\n      tests: [not_null]\n",
        "models/m.sql": "select id, fee from {{ source('raw', 'orders') }}\nwhere fee = 1",
    }
    report = patched(tmp_path, files, "NULL", schemas={})
    assert not report.manual
    assert "cast(NULL as int) as fee" in (tmp_path / "models/m.sql").read_text()
    assert (tmp_path / "models/s.yml").read_text() == source
    assert "line 2" in report.remarks[0]


@pytest.mark.parametrize("quote", ['"', "'", "'''"])
def test_text_stays_inside_a_python_string(tmp_path, quote):
    code = f"db.execute({quote}select note from raw.orders{quote})\n"
    report = patched(tmp_path, {"job.py": code}, "'+x+'", column="note")
    [sql] = ast.parse((tmp_path / "job.py").read_text()).body[0].value.args
    assert "'+x+'" in sql.value or (quote == "'" and report.manual)


@pytest.mark.parametrize(
    "fill",
    [
        *("0; drop table t", "0 -- x", "0 /* x */", "{{ x }}", "'{{ x }}'", r"'\'", "'a", '"a"'),
        *("$$a$$", "0) or (1", "1, 2", "0 as x", "other", "(select 1)", "sum(1)", "random()"),
        *("0\n+1", "':name'", "'%s'", "0 from t", "", "'text'", "0.5"),
    ],
)
def test_anything_but_one_fitting_value_is_refused(tmp_path, fill):
    with pytest.raises(BadInput):
        patched(tmp_path, {"q.sql": STAR}, fill)
