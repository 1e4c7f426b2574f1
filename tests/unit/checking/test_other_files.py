"""What `check` says of the files that define no dbt model, and of edits that do not parse."""

import pytest

from tests.unit.checking.branches import PROJECT, check, verdicts

SALES = "{{ config(schema='marts') }} select id, amount from {{ source('raw', 'sales') }}"
SHOP = PROJECT | {
    "models/sources.yml": "sources: [{name: raw, tables: [{name: sales}]}]",
    "models/sales.sql": SALES,
    "models/wide.sql": "select * from {{ ref('sales') }}",
}
RENAME = {"models/sales.sql": SALES.replace("amount", "amount as total")}


def outside(report):
    return {e.path: e for e in report.consumers if not e.path.startswith("models/") and e.findings}


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        (SALES.replace("amount", "amount as total"), {"sums.sql": "breaks"}),
        (SALES.replace("amount", "amount / 100 as amount"), {"sums.sql": "changes"}),
        (SALES + " where id > 0", {"sums.sql": "changes", "ids.sql": "changes"}),
    ],
)
def test_a_query_gets_its_verdict_and_the_edit_behind_it(tmp_path, edited, expected):
    base = SHOP | {"sums.sql": "select sum(amount) from wide", "ids.sql": "select id from wide"}
    report = check(tmp_path, base, {"models/sales.sql": edited})
    found = {path: (each.verdict, each.causes) for path, each in outside(report).items()}
    assert found == {path: (verdict, ("sales",)) for path, verdict in expected.items()}
    assert report.tables[0].columns == {"id": "", "amount": ""}


def test_a_namesake_in_another_schema_is_no_reader(tmp_path):
    schemas = ("marts", "prod_marts", "raw", "finance")
    base = SHOP | {f"{each}.sql": f"select sales.amount from {each}.sales" for each in schemas}
    assert set(outside(check(tmp_path, base, RENAME))) == {"marts.sql", "prod_marts.sql"}


def test_a_file_that_cannot_be_edited_blocks_if_it_names_the_table_and_the_column(tmp_path):
    base = SHOP | {"job.scala": 'spark.sql("select * from marts.sales").select("amount")'}
    found = outside(check(tmp_path, base, RENAME))["job.scala"]
    assert found.verdict == "breaks" or found.at_risk


def test_what_a_patcher_only_notes_is_a_note(tmp_path):
    base = SHOP | {"generated/job.scala": 'spark.sql("select amount from marts.sales")'}
    report = check(tmp_path, base, RENAME)
    assert (outside(report), [each.path for each in report.notes]) == ({}, ["generated/job.scala"])


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("models/sources.yml", SHOP["models/sources.yml"], "sources: [{name: raw"),
        ("dbt_project.yml", PROJECT["dbt_project.yml"], "name: [shop"),
        ("macros/m.sql", "{% macro m() %}{% endmacro %}", "{% macro m() %}{% if %}{% endmacro %}"),
        ("jobs/daily.yml", "a: 1", "a: 1\n b: 2"),
        ("jobs/daily.py", "print(1)", "print(1"),
        ("query.sql", "select (1)", "select (1"),
        ("sales.view.lkml", "view: sales {}", "view: sales {"),
    ],
)
def test_a_file_that_no_longer_parses_breaks_and_nothing_else_does(tmp_path, path, before, after):
    [found] = check(tmp_path, SHOP | {path: before}, {path: after}).consumers
    assert (found.path, found.verdict, found.causes) == (path, "breaks", (path,))


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("chart/job.yaml", "a: 1", "{% if x %}\na: 1\n{% endif %}"),
        ("chart/job.yaml", "a: [", "a: [1"),
        ("chart/job.yaml", "a: 1", "a: 1\n---\nb: 2"),
        ("jobs/daily.py", "print(1)", "type Ids = list[int]"),
        ("query.sql", "select (1)", "select {% if x %}({% else %}(-{% endif %}1)"),
    ],
)
def test_templates_and_newer_syntax_are_no_mistakes(tmp_path, path, before, after):
    assert check(tmp_path, SHOP | {path: before}, {path: after}).verdict == "harmless"


@pytest.mark.parametrize(
    "files",
    [
        {
            "workflow_settings.yaml": "defaultProject: p\ndefaultDataset: shop\n",
            "definitions/sales.sqlx": 'config { type: "table" }\nselect id, amount from raw.orders',
            "definitions/sums.sqlx": 'config { type: "view" }\nselect amount from ${ref("sales")}',
        },
        {
            "models/sales.sql": "MODEL (name shop.sales);\nselect id, amount from raw.orders",
            "models/sums.sql": "MODEL (name shop.sums);\nselect amount from shop.sales",
        },
    ],
)
def test_dataform_and_sqlmesh_models_are_compared(tmp_path, files):
    path = next(each for each in files if "sales" in each)
    renamed = {path: files[path].replace("amount", "amount as total")}
    assert verdicts(check(tmp_path, files, renamed)) == {"sums": ("breaks", 2)}
    added = {path: files[path].replace("amount", "amount, tax")}
    assert check(tmp_path, files, added).verdict == "harmless"


def test_other_rows_do_not_block_a_star_in_a_file_that_cannot_be_edited(tmp_path):
    job = 'run("select * from analytics.orders where " + condition)'
    base = PROJECT | {"models/orders.sql": "select id from raw.o", "jobs/export.js": job}
    [found] = check(tmp_path, base, {"models/orders.sql": "select id from raw.o limit 9"}).consumers
    assert (found.verdict, found.at_risk) == ("changes", False)


def test_a_generated_file_is_no_reader_of_a_removed_model(tmp_path):
    base = SHOP | {"generated/job.scala": 'spark.sql("select id from wide")'}
    assert outside(check(tmp_path, base, {"models/wide.sql": None})) == {}
