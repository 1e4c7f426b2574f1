"""What the project index answers, with no change in sight."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePath

import pytest

from tests.unit.patching.folders import ORDERS, patch, project, write
from tidegate.code.dbt.relations import Resolver
from tidegate.code.dbt.render import Renderer
from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.files import FileView
from tidegate.code.index import ProjectIndex

SETTINGS = "name: shop\nmodels:\n  +alias: outer\n  shop:\n    marts:\n      +alias: by_folder\n"
YAML = "models:\n  - name: sales\n    config: {alias: by_yaml}\n"


def index_of(folder):
    return ProjectIndex(FileView.of(folder))


def builders(index, table):
    return [node.name for lookup in index.lookups(table) for node in lookup.builders]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.SQL", FileKind.SQL),
        ("a.psql", FileKind.SQL),
        ("a.sqlx", FileKind.DATAFORM),
        ("Makefile", FileKind.OTHER_CODE),
        ("a.view.lkml", FileKind.LOOKML),
        ("a.dashboard.lkml", FileKind.LOOKML_DASHBOARD),
        ("a.yaml", FileKind.YAML),
        ("pnpm-lock.yaml", FileKind.NOT_CODE),
        ("queries.txt", FileKind.UNKNOWN),
    ],
)
def test_a_file_is_classified_by_its_name(name, kind):
    assert kind_of(PurePath(name)) is kind


@pytest.mark.parametrize(
    ("files", "alias"),
    [
        ({}, "by_folder"),
        ({"models/sales.yml": YAML}, "by_yaml"),
        ({"models/sales.yml": YAML, "models/marts/sales.sql": "{{ config(alias='own') }}"}, "own"),
    ],
)
def test_a_table_is_found_under_the_alias_that_dbt_ranks_highest(tmp_path, files, alias):
    write(tmp_path, {"dbt_project.yml": SETTINGS, "models/marts/sales.sql": "select 1", **files})
    index = index_of(tmp_path)
    names = ("outer", "by_folder", "by_yaml", "own")
    assert [name for name in names if builders(index, name)] == [alias]


def test_a_version_inherits_its_models_config(tmp_path):
    entry = """\
models:
  - name: sales
    config: {materialized: table, contract: {enforced: true}}
    versions: [{v: 1}, {v: 2, config: {materialized: view}}]
"""
    models = {f"models/sales_v{number}.sql": "select 1" for number in (1, 2)}
    [manifest] = index_of(project(tmp_path, {"models/sales.yml": entry, **models})).dbt
    nodes = manifest.nodes.values()
    assert [manifest.config(node, "materialized") for node in nodes] == ["table", "view"]
    assert [manifest.config(node, "contract") for node in nodes] == [{"enforced": True}] * 2


def test_a_folder_named_like_a_config_does_not_hide_it(tmp_path):
    settings = "name: shop\nmodels:\n  shop:\n    +schema: marts\n    schema:\n      +tags: x\n"
    write(tmp_path, {"dbt_project.yml": settings, "models/sales.sql": "select 1"})
    [manifest] = index_of(tmp_path).dbt
    assert manifest.config(manifest.nodes["sales"], "schema") == "marts"


def test_a_models_columns_follow_its_stars_to_a_seed(tmp_path):
    files = {
        "seeds/days.csv": "day,rate\n",
        "models/a.sql": "select *, 1 as n from {{ ref('days') }}",
    }
    [manifest] = index_of(project(tmp_path, files)).dbt
    assert list(Renderer(Resolver(manifest)).columns_built_by("a")) == ["day", "rate", "n"]


def test_scripts_leave_out_what_dbt_holds_or_generates(tmp_path):
    names = ("models/a.sql", "target/run/a.sql", "reports/b.psql")
    index = index_of(project(tmp_path, dict.fromkeys(names, "select 1")))
    assert list(map(index.files.path, index.scripts)) == ["reports/b.psql"]


def test_another_revision_is_laid_over_the_folder(tmp_path):
    files = FileView.of(project(tmp_path, {"models/new.sql": "select 1"}))
    models = files.root / "models"
    base = ProjectIndex(files.overlaid({models / "new.sql": None, models / "old.sql": b"select 2"}))
    assert (builders(base, "old"), builders(base, "new")) == (["old"], [])
    assert builders(ProjectIndex(files), "new") == ["new"]
    assert base.files.text(models / "old.sql") == "select 2"


def test_threads_share_compiled_templates_and_not_their_renderings(tmp_path):
    loop = "{% for n in range(200) %}{% if var('wide', false) %}{{ n }},{% endif %}{% endfor %}"
    project(tmp_path, {"models/a.sql": f"select {loop} amount from {ORDERS}"})
    asked = [(f"amount:total_{number}",) for number in range(8)]
    alone = [patch(tmp_path, renames=each) for each in asked]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda each: patch(tmp_path, renames=each), asked)) == alone
    assert all(report.patched for report in alone)


def test_a_table_has_the_columns_that_dbt_or_ddl_gives_it(tmp_path):
    files = {
        "shop/dbt_project.yml": "name: shop\n",
        "shop/models/sales.sql": "select 1 as id, 2 as net",
        "ddl/tables.sql": "create table raw.fees (id int, fee int); alter table raw.fees drop fee;",
    }
    index = index_of(write(tmp_path, files))
    assert index.columns("sales") == ["id", "net"]
    assert index.columns("raw.fees") == ["id"]
    assert index.columns("raw.other") is None


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("report.sql", "select id from sales where net > 0"),
        ("shop/models/report.sql", "select id from {{ ref('sales') }} where net > 0"),
    ],
)
def test_a_column_is_found_with_its_role_in_scripts_and_templates(tmp_path, path, text):
    files = {"shop/dbt_project.yml": "name: shop\n", "shop/models/sales.sql": "select 1 as net"}
    index = index_of(write(tmp_path, files | {path: text}))
    [use] = index.references("sales", index.files.root / path, "net")
    assert (text[use.start : use.end], use.role, use.is_certain) == ("net", "filter", True)
