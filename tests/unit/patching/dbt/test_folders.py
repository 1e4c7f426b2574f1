"""Which files belong to a dbt project: other folders, packages, suffixes and vars.yml."""

import pytest

from tests.unit.patching.folders import ORDERS, SOURCES, findings, patch, patched, project, write
from tidegate.code.dbt.project import extent_of
from tidegate.code.files import FileView
from tidegate.code.index import ProjectIndex
from tidegate.patching.folder import patch_folder
from tidegate.patching.model import PatchRequest

RECENT = "{% macro recent(c) %}{{ c }} > 0{% endmacro %}"
READER = f"select amount from {ORDERS} where {{{{ recent('id') }}}}"
SHARED = "macro-paths: [../shared/macros]\nmodel-paths: [models, ../shared/sources]\n"
LISTED = SOURCES.replace("orders\n", "orders\n        columns: [{name: amount}]\n")


def with_shared_folders(folder, **files):
    common = {"shared/macros/m.sql": RECENT, "shared/sources/s.yml": LISTED}
    for name, model in files.items():
        own = {"dbt_project.yml": f"name: {name}\n{SHARED}", "models/a.sql": model}
        write(folder / name, own)
    return write(folder, common)


@pytest.mark.parametrize("has_repository", [True, False])
def test_folders_beside_the_project_are_read_and_patched(tmp_path, has_repository):
    with_shared_folders(tmp_path, shop=READER)
    if has_repository:
        (tmp_path / ".git").mkdir()
    assert {each.path for each in patch(tmp_path).patched} == {
        "shop/models/a.sql",
        "shared/sources/s.yml",
    }
    assert set(patched(tmp_path / "shop")) == {"models/a.sql", "../shared/sources/s.yml"}
    assert extent_of(tmp_path / "shop") == tmp_path


def test_nothing_outside_the_repository_or_an_export_is_read(tmp_path):
    shop = with_shared_folders(tmp_path, shop=READER) / "shop"
    request = PatchRequest(table="raw.orders", changes=[{"kind": "drop", "column": "amount"}])
    exported = patch_folder(shop, request, honour_ignores=False)
    assert [each.path for each in exported.files] == ["models/a.sql"]
    (shop / ".git").mkdir()
    [(path, _, reason)] = findings(shop)
    assert (path, "recent" in reason) == ("models/a.sql", True)


@pytest.mark.parametrize("path", ["..", "/", "linked"])
def test_without_a_repository_a_path_may_not_take_in_what_lies_around(tmp_path, path):
    shop = project(tmp_path / "shop", {"dbt_project.yml": f"name: shop\nmacro-paths: ['{path}']"})
    (shop / "linked").symlink_to(write(tmp_path / "other", {"m.sql": RECENT}))
    assert all(each.is_relative_to(shop) for each in ProjectIndex(FileView.of(shop)).own_files)


def test_a_macro_that_two_projects_share_is_edited_once(tmp_path):
    with_shared_folders(tmp_path, one="{{ sales() }}", two="{{ sales() }}", idle="select 1")
    sales = f"{{% macro sales() %}}select amount from {ORDERS}{{% endmacro %}}"
    write(tmp_path, {"shared/macros/m.sql": sales})
    texts = patched(tmp_path)
    assert set(texts) == {"shared/macros/m.sql", "shared/sources/s.yml"}
    assert texts["shared/macros/m.sql"] == sales.replace("amount", "total as amount")


def test_a_shared_model_must_suit_each_project(tmp_path):
    with_shared_folders(tmp_path, one="select 1", two="select 1")
    write(tmp_path, {"shared/sources/b.sql": "select amount from {{ source('shop', var('t')) }}"})
    for name, table in (("one", "orders"), ("two", "refunds")):
        write(tmp_path / name, {"vars.yml": f"vars: {{t: {table}}}"})
    [(path, _, reason)] = findings(tmp_path)
    assert (path, "Several dbt projects" in reason) == ("shared/sources/b.sql", True)


@pytest.mark.parametrize("is_linked", [True, False])
def test_a_local_package_outside_the_path(tmp_path, is_linked):
    package = {"dbt_project.yml": "name: util", "macros/m.sql": RECENT, "models/b.sql": READER}
    write(tmp_path / "util", package)
    reader = READER.replace("recent", "util.recent")
    files = {"packages.yml": "packages: [{local: ../util}]", "models/a.sql": reader}
    shop = project(tmp_path / "shop", files)
    if is_linked:
        (shop / "dbt_packages").mkdir()
        (shop / "dbt_packages/util").symlink_to(tmp_path / "util")
    assert set(patched(shop)) == {"models/a.sql", "../util/models/b.sql"}


def test_a_project_borrows_what_was_installed_for_its_local_package(tmp_path):
    util = {"dbt_project.yml": "name: util", "macros/m.sql": RECENT}
    write(tmp_path, {"dbt_project.yml": "name: base", "packages.yml": "packages: [{git: a/util}]"})
    write(tmp_path / "dbt_packages/util", util)
    reader = READER.replace("recent", "util.recent")
    project(tmp_path / "trial", {"packages.yml": "packages: [{local: ..}]", "models/a.sql": reader})
    assert set(patched(tmp_path)) == {"trial/models/a.sql"}


@pytest.mark.parametrize(
    ("declared", "installed", "missing"),
    [
        ("{package: labs/dbt_utils}", [], ["labs/dbt_utils"]),
        ("{package: labs/dbt_utils}, {local: ../gone}", ["dbt_utils"], []),
        ("{git: 'https://host/a/dbt-audit.git'}, {package: a/b}", ["audit"], ["a/b"]),
        ("{git: 'https://host/a/checks.git'}", ["another_name"], []),
    ],
)
def test_missing_packages(tmp_path, declared, installed, missing):
    packages = {f"dbt_packages/{each}/dbt_project.yml": f"name: {each}" for each in installed}
    project(tmp_path, {"packages.yml": f"packages: [{declared}]", **packages})
    [manifest] = ProjectIndex(FileView.of(tmp_path)).dbt
    assert manifest.project.missing_packages == missing


def test_vars_yml_may_name_the_column(tmp_path):
    model = f"select {{{{ var('measure', 'id') }}}} as m from {ORDERS}"
    project(tmp_path, {"models/a.sql": model})
    assert patched(tmp_path) == {}
    write(tmp_path, {"vars.yml": "vars:\n  measure: amount\n"})
    assert set(patched(tmp_path)) == {"models/a.sql"}
    write(tmp_path, {"vars.yml": "vars:\n\tmeasure: [amount\n"})
    assert [path for path, _, _ in findings(tmp_path)] == ["vars.yml"]


@pytest.mark.parametrize("suffix", ["sql.j2", "sql.jinja", "sql.jinja2"])
def test_a_jinja_suffix_is_no_part_of_a_name(tmp_path, suffix):
    files = {
        f"macros/m.{suffix}": RECENT,
        f"models/sales.{suffix}": "select 1 as id, 2 as total",
        f"models/a.{suffix}": "select * from {{ ref('sales') }} where {{ recent('id') }}",
    }
    assert set(patched(project(tmp_path, files), table="sales")) == {f"models/a.{suffix}"}


@pytest.mark.parametrize("body", ["select max({}) from ", "(select max({}) from "])
def test_a_function_that_reads_the_table(tmp_path, body):
    text = body + "«" + ")" * body.startswith("(")
    project(tmp_path, {"functions/top.sql": text.format("amount").replace("«", ORDERS)})
    [edited] = patched(tmp_path).values()
    assert "max(total)" in edited
