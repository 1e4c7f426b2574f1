"""Repositories with several dbt projects, which share tables, packages and macros."""

import pytest

from tests.unit.patching.folders import ORDERS, SOURCES, findings, patch, patched, write

BY_TARGET = "{% if target.name == 'dev' %}dev_{% endif %}"
READER = "select amount from {{ ref('sales') }}"


def statuses(folder, table):
    return {file.path: file.status for file in patch(folder, table=table).files}


def regions(folder, files):
    """Two projects build the models of one package, and a third reads their tables."""
    sources = [
        f'{{name: {each}, schema: "{BY_TARGET}{each}_tills", tables: [{{name: sales}}]}}'
        for each in ("north", "south")
    ]
    common = {
        "tills/dbt_project.yml": "name: tills\nmodels: {+schema: tills}",
        "tills/models/sales.sql": "select 1 as id, 2 as total",
        "hub/dbt_project.yml": "name: hub",
        "hub/models/sources.yml": f"sources: [{', '.join(sources)}]",
    }
    for each in ("north", "south"):
        common[f"{each}/dbt_project.yml"] = f"name: {each}"
        common[f"{each}/packages.yml"] = "packages: [{local: ../tills}]"
    return write(folder, common | files)


@pytest.mark.parametrize("table", ["sales", "north_tills.sales"])
def test_a_packages_model_changes_in_each_project(tmp_path, table):
    readers = {
        "south/models/a.sql": READER,
        "hub/models/b.sql": "select amount from {{ source('north', 'sales') }}",
        "hub/models/c.sql": "select * from {{ source('south', 'sales') }}",
    }
    texts = patched(regions(tmp_path, readers), table=table, dialect="postgres")
    assert texts.keys() == readers.keys()
    assert texts["hub/models/c.sql"].startswith("select id, total as amount from")


def test_no_condition_takes_one_copy_of_the_table_for_another(tmp_path):
    loop = (
        "{% for m in [source('north', 'sales'), source('south', 'sales'), ref('other')] %}"
        "select amount from {{ m }} {{ 'union all' if not loop.last }} {% endfor %}"
    )
    files = {"hub/models/a.sql": loop, "hub/models/other.sql": "select 1 as amount"}
    [text] = patched(regions(tmp_path, files), table="sales").values()
    assert text.count("total as amount") == 2


def test_only_a_packages_user_knows_where_its_source_is(tmp_path):
    files = {
        "tills/models/s.yml": SOURCES.replace("raw", '"{{ project_name }}_raw"'),
        "tills/models/a.sql": f"select amount from {ORDERS}",
        "south/packages.yml": "",
    }
    regions(tmp_path, files)
    assert statuses(tmp_path, "north_raw.orders") == {"tills/models/a.sql": "patched"}


def test_models_of_one_name_in_two_projects_are_not_guessed_between(tmp_path):
    for each in "ab":
        files = {"dbt_project.yml": f"name: {each}", "models/sales.sql": "select 1 as amount"}
        write(tmp_path / each, {**files, "models/r.sql": READER})
    reasons = [reason for _, _, reason in findings(tmp_path, table="sales")]
    assert ["Several projects" in each for each in reasons] == [True, True]
    assert statuses(tmp_path / "a", "sales") == {"models/r.sql": "patched"}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [("raw", {"shared/m.sql": "patched"}), ("archive", {"a/models/m.sql": "manual"})],
)
def test_a_shared_macro_must_suit_a_project_whose_source_is_elsewhere(tmp_path, schema, expected):
    files = {"shared/m.sql": f"{{% macro read() %}}select amount from {ORDERS}{{% endmacro %}}"}
    for each, own in (("a", "raw"), ("b", schema)):
        files[f"{each}/dbt_project.yml"] = f"name: {each}\nmacro-paths: [../shared]"
        files[f"{each}/models/s.yml"] = SOURCES.replace("raw", own)
        files[f"{each}/models/m.sql"] = "select amount from ({{ read() }}) as x"
    assert statuses(write(tmp_path, files), "raw.orders") == expected
