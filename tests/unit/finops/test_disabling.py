"""The edit that disables a table's producer, and the statement that drops the table."""

import subprocess
import sys

import pytest

from tidegate.catalog.model import Dataset
from tidegate.finops.disabling import disable_producer, disabled, drop_statement, inline_setting
from tidegate.finops.model import Producer

OFF = "{{ config(enabled=false) }}"
TABLE = "shop.main.old"
OLD = Producer(unique_id="model.shop.old", path="models/old.sql")
PROJECT = "name: shop\nprofile: shop\nflags: {send_anonymous_usage_stats: false}\n"
EDITS = {
    "select 1 as id\n": f"{OFF}\nselect 1 as id\n",
    "select 1 as id\r\n": f"{OFF}\r\nselect 1 as id\r\n",
    f"{{# {OFF} #}}select 1": f"{OFF}\n{{# {OFF} #}}select 1",
    "{{ config(enabled = True) }}select 1": "{{ config(enabled = false) }}select 1",
    "{{ config({'enabled': true}) }}select 1": "{{ config({'enabled': false}) }}select 1",
    "select 1 where enabled = true": f"{OFF}\nselect 1 where enabled = true",
    **{
        text: f"{text}\n{OFF}"
        for text in (
            "{{ config(enabled=var('on', true)) }}select 1 -- the end",
            "{% if target.name == 'ci' %}" + OFF + "{% endif %}{{ config(enabled=1 == 1) }}",
            "{% set all = {'enabled': true} %}{{ config(**all) }}select 1",
        )
    },
}


def project(folder, files):
    for path, content in {"dbt_project.yml": PROJECT, **files}.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def statuses(folder, producer=OLD):
    return {file.path: file.status for file in disable_producer(folder, TABLE, producer).files}


@pytest.mark.parametrize(("before", "after"), EDITS.items())
def test_the_edit_is_one_word_or_one_line(before, after):
    assert inline_setting(before) != "off"
    assert disabled(before) == after


def test_a_model_that_is_off_only_sometimes_is_not_disabled():
    assert inline_setting("{% if target.name == 'ci' %}" + OFF + "{% endif %}") == "maybe_on"
    assert inline_setting("{{ config(enabled=var('on', false)) }}") == "maybe_on"
    assert inline_setting(OFF + "{{ config(enabled=true) }}") == "maybe_on"
    assert disabled("{% if %}") is None


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_a_file_keeps_its_encoding(tmp_path, encoding):
    project(tmp_path, {"models/old.sql": "select 'é'\r\n".encode(encoding)})
    (file,) = disable_producer(tmp_path, TABLE, OLD).files
    assert file.patched == f"{OFF}\r\nselect 'é'\r\n".encode(encoding)


YAML_OFF = {"models/a.yml": "models:\n- name: old\n  config: {enabled: false}\n"}
ALL_OFF = {"dbt_project.yml": PROJECT + "models:\n  +enabled: false\n"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"models/other.sql": "select 1"}, {}),
        ({"models/old.sql": "select 1", **YAML_OFF}, {}),
        ({"models/old.sql": "select 1", **ALL_OFF}, {}),
        (
            {"models/old.sql": "{{ config(enabled=true) }}", **YAML_OFF},
            {"models/old.sql": "patched"},
        ),
        ({"models/moved/old.sql": "select 1"}, {"models/moved/old.sql": "patched"}),
        ({"models/new.sql": "{{ config(alias='old') }}"}, {"models/new.sql": "patched"}),
        ({"models/old.py": "# dbt.config(enabled=False)"}, {"models/old.py": "manual"}),
        ({"models/old.py": "dbt.config(enabled=False)"}, {}),
        ({"seeds/old.csv": "id\n1\n"}, {"seeds/old.csv": "manual"}),
    ],
)
def test_what_still_builds_the_table(tmp_path, files, expected):
    assert statuses(project(tmp_path, files)) == expected


def test_a_namesake_in_another_schema_is_left_alone(tmp_path):
    project(tmp_path, {"models/old.sql": "{{ config(schema='finance') }}select 1"})
    assert statuses(tmp_path, producer=None) == {}


def test_a_namesake_of_another_projects_model_is_left_alone(tmp_path):
    project(tmp_path, {"models/old.sql": "select 1"})
    assert statuses(tmp_path, OLD.replace(unique_id="model.finance.old")) == {}


def test_real_dbt_lists_neither_the_edited_models_nor_their_tests(tmp_path):
    models = {f"m{number}": text for number, text in enumerate(EDITS)}
    described = "".join(
        f"- name: {name}\n  config: {{enabled: true}}\n"
        "  columns: [{name: id, data_tests: [unique]}]\n"
        for name in (*models, "kept")
    )
    unit_test = "unit_tests:\n- {name: one, model: m0, given: [], expect: {rows: [{id: 1}]}}\n"
    files = {f"models/{name}.sql": text for name, text in models.items()} | {
        "models/kept.sql": "select 1 as id",
        "models/all.yml": f"models:\n{described}{unit_test}",
        "tests/positive.sql": "select * from {{ ref('m0') }} where id < 0",
        "profiles.yml": "shop: {target: t, outputs: {t: {type: duckdb, path: ':memory:'}}}",
    }
    project(tmp_path, files)
    for name in models:
        producer = Producer(unique_id=f"model.shop.{name}")
        (file,) = disable_producer(tmp_path, f"memory.main.{name}", producer).patched
        (tmp_path / file.path).write_bytes(file.patched)
        assert not disable_producer(tmp_path, f"memory.main.{name}", producer).files

    command = [sys.executable, "-c", "from dbt.cli.main import cli; cli()", "ls", "-q"]
    listed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert (listed.returncode, listed.stdout.split()) == (0, ["shop.kept", "shop.unique_kept_id"])


@pytest.mark.parametrize(
    ("platform", "table", "statement"),
    [
        ("postgres", "shop.raw.old", "drop table shop.raw.old;"),
        ("postgres", 'raw.x"; drop table y; --', 'drop table raw."x""; drop table y; --";'),
        ("snowflake", "shop.raw.order", 'drop table shop.raw."ORDER";'),
        ("bigquery", "my-project.raw.old", "drop table `my-project`.raw.old;"),
        ("bigquery", "raw.a\\`b", None),
        ("postgres", "raw.a\nb", None),
        ("s3", "bucket/old", None),
    ],
)
def test_a_name_stays_a_name_in_the_statement(platform, table, statement):
    dataset = Dataset(urn="urn", table=table, platform=platform)
    assert drop_statement(dataset, is_view=False) == statement
