"""A person edits code over `orders.amount`; the lesson is then offered for `trips.fare`."""

from datetime import UTC, datetime

import pytest

from tests.unit.patching.folders import SOURCES, write
from tests.unit.patching.sql.cases import read_cases, request_for, run
from tidegate.core.changes import Drop, Rename, Retype
from tidegate.patching.folder import patch_folder
from tidegate.patching.learning.applying import apply_lessons
from tidegate.patching.learning.review import reverted_lessons, shapes_learned
from tidegate.patching.lessons import Lesson, LessonOrigin
from tidegate.patching.model import PatchRequest
from tidegate.store import Store

ORIGIN = LessonOrigin(run_id="first", repository="acme/shop")
SCHEMAS = {
    "raw.orders": {"id": "integer", "amount": "numeric(10, 2)", "status": "text"},
    "raw.trips": {"trip": "integer", "driver": "text", "fare": "bigint"},
    "raw.quotes": {"trip": "integer", "fare": "bigint"},
}
PATH = "models/query.sql"
CAST = (
    "select id, amount from raw.orders",
    "select id, cast(amount as decimal(10,2)) as amount from raw.orders",
)
LISTED = (
    "select * from raw.orders",
    "select\n  id,\n  total as amount,\n  status\nfrom raw.orders",
)


def request(table, kind, dialect):
    column, new_name = {"orders": ("amount", "total"), "trips": ("fare", "price")}[table]
    rename = Rename(column=column, new_name=new_name)
    retype = Retype(column=column, new_type="double")
    changes = {"rename": [rename], "retype": [retype], "drop": [Drop(column=column)]}
    changes["both"] = [rename, retype]
    return PatchRequest(
        table=f"raw.{table}", changes=changes[kind], dialect=dialect, schemas=SCHEMAS
    )


@pytest.fixture
def folder(tmp_path):
    def holding(text):
        if isinstance(text, str) and "{{" in text:
            sources = f"{SOURCES}      - name: trips\n"
            write(tmp_path, {"dbt_project.yml": "name: shop\n", "models/sources.yml": sources})
        return write(tmp_path, {PATH: text})

    return holding


@pytest.fixture
def learn(folder):
    def lessons(kind, original, theirs, dialect="duckdb"):
        asked = request("orders", kind, dialect)
        earlier, later = (patch_folder(folder(text), asked) for text in (original, theirs))
        was, now = ({PATH: text.encode()}.get for text in (original, theirs))
        return [
            Lesson(shape=s, origin=ORIGIN) for s in shapes_learned(asked, earlier, later, was, now)
        ]

    return lessons


@pytest.fixture
def offer(folder):
    def report(lessons, kind, text, dialect="duckdb"):
        root, asked = folder(text), request("trips", kind, dialect)
        return apply_lessons(root, asked, patch_folder(root, asked), lessons)

    return report


APPLIED = {
    "a cast, in other clauses, case and layout": (
        "retype",
        *CAST,
        "SELECT\r\n\tt.fare, -- in cents\r\n\tabs(t.fare) AS a\r\nFROM raw.trips t\r\n"
        "WHERE t.fare BETWEEN 1 AND 2",
        "SELECT\r\n\tCAST(t.fare AS BIGINT) AS fare, -- in cents\r\n"
        "\tabs(CAST(t.fare AS BIGINT)) AS a\r\nFROM raw.trips t\r\n"
        "WHERE CAST(t.fare AS BIGINT) BETWEEN 1 AND 2",
    ),
    "a cast in a filter, beside an edit about something else": (
        "retype",
        "select id from raw.orders where amount > 0 and id < 9",
        "select id, status from raw.orders where amount::numeric(10, 2) > 0 and id < 7",
        "select fare from raw.trips",
        "select fare::bigint as fare from raw.trips",
    ),
    "a cast, sparing another table's column": (
        "retype",
        *CAST,
        "select t.fare, q.fare as quoted from raw.trips t join raw.quotes q using (trip)",
        "select cast(t.fare as bigint) as fare, q.fare as quoted "
        "from raw.trips t join raw.quotes q using (trip)",
    ),
    "a star written out, with our own edit for the filter": (
        "rename",
        *LISTED,
        "select\n    t.*\nfrom raw.trips t\nwhere t.fare > 1",
        "select\n    t.trip,\n    t.driver,\n    t.price as fare\nfrom raw.trips t\n"
        "where t.price > 1",
    ),
    "a wrap": (
        "rename",
        "select amount from raw.orders",
        "select amount from (select id, total as amount, status from raw.orders) as orders",
        "select 1 from raw.trips;\nselect fare\nfrom raw.trips t where fare > 0",
        "select 1 from raw.trips;\nselect fare\n"
        "from (select trip, driver, price as fare from raw.trips) t where fare > 0",
    ),
    "an alias without AS": (
        "rename",
        "select amount from raw.orders",
        "select total amount from raw.orders",
        "select trip, fare from raw.trips",
        "select trip, price fare from raw.trips",
    ),
    "a dropped column that nothing further down uses": (
        "drop",
        "select amount, id from raw.orders",
        "select id from raw.orders",
        "with t as (\n  select\n    trip,\n    fare\n  from raw.trips\n)\nselect trip from t",
        "with t as (\n  select\n    trip\n  from raw.trips\n)\nselect trip from t",
    ),
    "from plain SQL to dbt": (
        "retype",
        *CAST,
        "select fare from {{ source('shop', 'trips') }}\n"
        "{% if is_incremental() %} where fare > 0 {% endif %}",
        "select cast(fare as bigint) as fare from {{ source('shop', 'trips') }}\n"
        "{% if is_incremental() %} where cast(fare as bigint) > 0 {% endif %}",
    ),
    "a wrap in dbt": (
        "rename",
        "select amount from {{ source('shop', 'orders') }}",
        "select amount from (select * rename (total as amount) "
        "from {{ source('shop', 'orders') }}) orders",
        'select fare from {{source("shop","trips")}}',
        "select fare from (select * rename (price as fare) "
        'from {{source("shop","trips")}}) as trips',
    ),
    "a star in dbt, with our own edit for the filter": (
        "rename",
        *LISTED,
        "select * from {{ source('shop', 'trips') }} t where t.fare > 1",
        "select trip, driver, price as fare from {{ source('shop', 'trips') }} t where t.price > 1",
    ),
}


@pytest.mark.parametrize("case", APPLIED)
def test_a_lesson_is_applied_under_other_names(case, learn, offer, folder):
    kind, original, theirs, text, expected = APPLIED[case]
    [lesson] = learn(kind, original, theirs)
    stored = lesson.shape.model_dump_json()
    assert not [w for w in ("orders", "amount", "total", "status", "raw", "10") if w in stored]

    report = offer([lesson], kind, text)

    [file] = report.files
    assert (file.patched.decode(), file.assurance) == (expected, "proved")
    assert {(edit.lesson, edit.origin) for edit in file.learned} == {(lesson.shape.id, ORIGIN)}
    assert patch_folder(folder(expected), request("trips", kind, "duckdb")).files == ()
    assert (
        reverted_lessons(report, {PATH: b"-- tidied\n" + file.patched.replace(b" ", b"  ")}.get)
        == set()
    )
    assert reverted_lessons(report, {PATH: file.original}.get) == {lesson.shape.id}
    assert reverted_lessons(report, {}.get) == set(), "deleting a file says nothing about the edit"


SUGGESTED = {
    "a null": (
        "select id, amount from raw.orders",
        "select id, cast(null as numeric(10, 2)) as amount from raw.orders",
        "select t.fare from raw.trips t",
        ("t.fare", "cast(null as bigint) as fare"),
    ),
    "a value from elsewhere, whose names are not kept": (
        "select amount from raw.orders",
        "select coalesce(secret_udf(net), 'private') as amount from raw.orders",
        "select fare from raw.trips",
        ("fare", "coalesce(<name>(<name>), <value>) as fare"),
    ),
    "a filter removed": (
        "select id from raw.orders where amount > 0",
        "select id from raw.orders",
        "select trip from raw.trips where trip = 1 and abs(fare) between 1 and 2",
        ("abs(fare) between 1 and 2", ""),
    ),
}


@pytest.mark.parametrize("case", SUGGESTED)
def test_what_cannot_be_proved_is_only_suggested(case, learn, offer):
    original, theirs, text, expected = SUGGESTED[case]
    [file] = offer(learn("drop", original, theirs), "drop", text).files
    assert (file.status, file.patched) == ("manual", b"")
    assert [(edit.before, edit.after) for edit in file.findings[0].suggestions] == [expected]


def test_our_patch_stays_where_people_took_the_new_name(learn, offer):
    lessons = learn("rename", "select amount from raw.orders", "select total from raw.orders")
    [file] = offer(lessons, "rename", "select fare from raw.trips").files
    assert (file.patched, file.learned) == (b"select price as fare from raw.trips", ())
    assert [edit.after for edit in file.suggestions] == ["price"]


def test_one_dialects_syntax_is_only_suggested_in_another(learn, offer):
    short = learn("retype", CAST[0], "select id, amount::numeric(10,2) as amount from raw.orders")
    text = "select fare from raw.trips"
    [file] = offer(short, "retype", text, "tsql").manual
    assert file.findings[0].suggestions[0].after == "fare::bigint as fare"
    assert offer([*short, *learn("retype", *CAST)], "retype", text, "tsql").patched


def test_a_cast_serves_a_column_that_is_renamed_too_in_any_encoding(learn, offer):
    text = "-- größe\nselect fare from raw.trips"
    [file] = offer(learn("retype", *CAST), "both", text.encode("utf-16")).files
    expected = "-- größe\nselect cast(price as bigint) as fare from raw.trips"
    assert file.patched == expected.encode("utf-16")
    assert "not restored" in file.method


@pytest.mark.parametrize(
    "theirs",
    [
        "SELECT id,\n  total AS amount -- euros\nFROM raw.orders WHERE total > 0",
        "select id, total as amount, status from raw.orders where total > 10",
        "select id, total * 1.2 as amount from raw.orders",
        "select id, total as amount from raw.orders where amount > 0 and (",
        "",
    ],
)
def test_layout_and_new_logic_teach_nothing(learn, theirs):
    assert learn("rename", "select id, amount from raw.orders where amount > 0", theirs) == []


@pytest.mark.parametrize(
    ("options", "case"),
    [
        ("--retype amount:double", "a cast, in other clauses, case and layout"),
        ("--rename amount:total", "a star written out, with our own edit for the filter"),
        ("--rename amount:total", "a wrap"),
        ("--rename amount:total", "an alias without AS"),
    ],
)
def test_learned_edits_of_the_sql_cases_keep_names_types_and_rows(options, case, learn, folder):
    lessons, asked = learn(*APPLIED[case][:3]), request_for(options)
    queries = {
        f"cases/{number}.sql": each.sql
        for number, each in enumerate(read_cases())
        if each.runs and not each.options and not each.title.startswith("adapted")
    }
    root = write(folder(""), queries)

    report = apply_lessons(root, asked, patch_folder(root, asked), lessons)

    learned = [file for file in report.patched if file.learned]
    assert learned
    for file in learned:
        assert run(file.patched.decode(), asked.changes) == run(queries[file.path]), file.patched


def test_a_retired_lesson_stays_retired_when_it_is_taught_again(learn, tmp_path):
    [cast], [listed] = learn("retype", *CAST), learn("rename", *LISTED)
    book = Store(f"sqlite:///{tmp_path}/store.db").lessons
    book.add(cast, datetime(2026, 1, 1, tzinfo=UTC))
    book.add(listed, datetime(2026, 1, 2, tzinfo=UTC))
    book.add(cast.replace(origin=ORIGIN.replace(run_id="again")), datetime(2026, 1, 3, tzinfo=UTC))
    assert book.on_offer().lessons == (listed, cast)

    book.retire([cast.shape.id], "reverted")
    book.add(cast, datetime(2026, 1, 4, tzinfo=UTC))
    assert book.on_offer().lessons == (listed,)
