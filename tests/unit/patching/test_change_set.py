"""Many tables are patched at once, and each keeps its own report."""

import duckdb
import pytest

from tidegate.core.changes import Drop, Move, Rename, Retype
from tidegate.patching.change_set import TableChange, patch_change_set
from tidegate.patching.folder import patch_folder, write_patches
from tidegate.patching.model import PatchRequest

COLUMNS = {"raw.a": ["k", "x", "p"], "raw.b": ["k", "y", "q"]}
SCHEMAS = {table: dict.fromkeys(names, "int") for table, names in COLUMNS.items()}
SOURCES = "version: 2\nsources:\n  - name: raw\n    schema: raw\n    tables:\n" + "".join(
    f"      - name: {name}\n" for name in "abc"
)
DBT = {"dbt_project.yml": "name: shop\n", "models/sources.yml": SOURCES}


def renamed(table, schemas=SCHEMAS, **names):
    changes = tuple(Rename(column=old, new_name=new) for old, new in names.items())
    return PatchRequest(table=table, changes=changes, dialect="duckdb", schemas=schemas)


def moved(table, new):
    return PatchRequest(table=table, changes=(), dialect="duckdb", move=Move(new_table=new))


def patch(root, files, *requests):
    for path, text in files.items():
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_text(text)
    return patch_change_set(root, [TableChange(request=each) for each in requests])


def texts(report):
    return {each.path: each.patched.decode() for each in report.patched}


def result_of(sql, requests=()):
    with duckdb.connect(config={"threads": 1}) as db:
        db.execute("create schema raw")
        db.execute("create table raw.a as from (values (1, 2, 3), (4, 5, 6)) t(k, x, p)")
        db.execute("create table raw.b as from (values (1, 7, 8), (9, 2, 6)) t(k, y, q)")
        for request in requests:
            for each in request.renames:
                db.execute(f"alter table {request.table} rename {each.column} to {each.new_name}")
        rows = db.execute(sql).fetchall()
        return [each[0] for each in db.description], sorted(rows, key=str)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("sql", "of_a", "of_b"),
    [
        ("select k, x, y from raw.a join raw.b using (k)", {"k": "id"}, {"k": "id"}),
        ("select * from raw.a full join raw.b using (k)", {"k": "id"}, {"k": "key2"}),
        ("select x, y from raw.a, raw.b where p < q", {"x": "v"}, {"y": "v"}),
        ("select x, y from raw.a, raw.b", {"x": "y"}, {"y": "z"}),
        ("select x, y from raw.a, raw.b", {"x": "y"}, {"y": "x"}),
        ("select q from raw.b where exists (from raw.a where p = q)", {"x": "q"}, {"q": "r"}),
    ],
)
def test_a_reader_of_two_changed_tables_gives_its_rows(tmp_path, sql, of_a, of_b, order):
    requests = [renamed("raw.a", **of_a), renamed("raw.b", **of_b)][::order]
    report = patch(tmp_path, {"q.sql": sql}, *requests)
    [file] = report.whole.files
    assert (file.assurance, file.original) == ("proved", sql.encode())
    assert result_of(file.patched.decode(), requests) == result_of(sql)
    assert patch(tmp_path, texts(report.whole), *requests).whole.files == ()


def test_a_finding_holds_back_no_edit_of_another_table(tmp_path):
    files = {"both.sql": "select\n  x,\n  y\nfrom raw.a, raw.b", "a.sql": "select x from raw.a"}
    dropped = renamed("raw.b").replace(changes=(Drop(column="y"),))
    report = patch(tmp_path, files, renamed("raw.a", x="v"), dropped)
    a, b = report.tables.values()
    assert (list(texts(a)), a.manual, a.readers) == (["a.sql", "both.sql"], (), tuple(texts(a)))
    assert [(e.path, e.findings[0].line) for e in b.files] == [("both.sql", 3)]
    assert (report.whole.patched, report.whole.manual) == (a.patched, b.manual)


def test_a_use_of_a_dropped_column_is_not_taken_for_its_namesake(tmp_path):
    files = {"q.sql": "select (select max(k) from raw.a) from raw.b"}
    dropped = renamed("raw.a").replace(changes=(Drop(column="k"),))
    a, b = patch(tmp_path, files, dropped, renamed("raw.b", k="id")).tables.values()
    assert ([each.path for each in a.manual], b.files) == (["q.sql"], ())


def test_a_senseless_request_is_refused_alone(tmp_path):
    files = {"q.sql": "select x, y from raw.a, raw.b"}
    report = patch(tmp_path, files, renamed("raw.a", x="v"), renamed("raw.b", nothing="w"))
    assert "no column 'nothing'" in report.refused["raw.b"]
    assert texts(report.whole) == {"q.sql": "select v as x, y from raw.a, raw.b"}


def test_a_table_may_take_the_name_that_another_gives_up(tmp_path):
    files = {"a.sql": "select 1 from raw.a", "b.sql": "select 1 from raw.b"}
    report = patch(tmp_path, files, moved("raw.a", "b"), moved("raw.b", "c"))
    assert texts(report.whole) == {"a.sql": "select 1 from raw.b", "b.sql": "select 1 from raw.c"}
    swap = patch(tmp_path, files, moved("raw.a", "b"), moved("raw.b", "a"))
    assert (set(swap.refused), swap.whole.files) == ({"raw.a", "raw.b"}, ())


@pytest.mark.parametrize(
    ("place", "edited"),
    [("landing", "schema: landing"), ("lake.raw", "database: lake\n    schema: raw")],
)
def test_a_whole_schema_that_moves_is_one_edit(tmp_path, place, edited):
    requests = [moved(f"raw.{name}", f"{place}.{name}") for name in "abc"]
    report = patch(tmp_path, DBT, *requests)
    assert texts(report.whole) == {"models/sources.yml": SOURCES.replace("schema: raw", edited)}
    assert all(each.files == report.whole.files for each in report.tables.values())
    write_patches(tmp_path, report.whole.patched)
    assert [patch_folder(tmp_path, each).files for each in requests] == [()] * 3


def test_tables_that_leave_a_source_together_share_one_new_entry(tmp_path):
    requests = [moved("raw.a", "landing.a"), moved("raw.c", "landing.d")]
    report = patch(tmp_path, DBT, *requests)
    head = SOURCES.partition("      -")[0]
    assert texts(report.whole) == {
        "models/sources.yml": f"{head}      - name: b\n",
        "models/sources_raw_landing.yml": head.replace("2\n", "2\n\n").replace(
            "schema: raw", "schema: landing"
        )
        + "      - name: a\n      - name: c\n        identifier: d\n",
    }
    write_patches(tmp_path, report.whole.patched)
    assert [patch_folder(tmp_path, each).files for each in requests] == [()] * 2


def test_a_widening_is_followed_into_models_that_do_not_name_the_table(tmp_path):
    files = DBT | {
        "models/stg.sql": "select k, x from {{ source('raw', 'a') }}",
        "models/mart.sql": "select k, x / 2 as half from {{ ref('stg') }}",
    }
    change = Retype(column="x", old_type="int", new_type="numeric")
    request = PatchRequest(table="raw.a", changes=(change,), dialect="postgres", schemas=SCHEMAS)
    together = patch(tmp_path, files, request, renamed("raw.b", y="z")).tables["raw.a"]
    alone = patch_folder(tmp_path, request)
    assert [e.path for e in together.files] == [e.path for e in alone.files] == ["models/mart.sql"]
