"""The edit that disables a table's producer, and the statement that drops the table."""

import re
import subprocess
import sys

import pytest

from tidegate.catalog.model import Dataset
from tidegate.finops.disabling import disable_producer, drop_statement, enable_producer
from tidegate.finops.enabled_setting import python_setting, template_setting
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
SEED = {"seeds/old.csv": "id\n1\n"}
SNAPSHOT = (
    "{% snapshot NAME %}\n"
    "{{ config(unique_key='id', strategy='check', check_cols='all', target_schema='main') }}\n"
    "select 1 as id\n{% endsnapshot %}\n"
)
PYTHON_ON = "def model(dbt, session):\n  dbt.config(enabled=True, tags=[])\n  return 1\n"
STRATEGY = "    unique_key: id\n    strategy: check\n    check_cols: all\n"


def inserting(kind, path, text, files=None):
    """A case whose edit adds to one file what stands between « and »."""
    before, after = re.sub("(?s)«.*?»", "", text), re.sub("[«»]", "", text)
    return kind, {**(files or {}), path: before}, {path: after}


def seed(entry):
    return inserting("seed", "seeds/old.yml", f"seeds:\n{entry}", SEED)


OTHER_KINDS = {
    "seed without YAML": (
        "seed",
        {**SEED, "seeds/old.yml": "version: 2\n"},
        {
            "seeds/old_2.yml": "version: 2\n\nseeds:\n  - name: old\n"
            "    config:\n      enabled: false\n"
        },
    ),
    "seed without config": seed("- name: old  # é\n«  config:\n    enabled: false\n»  # End.\n"),
    "seed with config": seed(
        "- name: old\r\n  config:\r\n«      enabled: false\r\n»      # Why.\r\n      tags: [a]\r\n"
    ),
    "seed with flow config": seed("- name: old\n  config: { «enabled: false, »tags: [a] }\n"),
    "seed in flow style": seed("- {name: old«, config: {enabled: false}», description: Old}"),
    "one of two snapshots": inserting(
        "snapshot",
        "snapshots/old.sql",
        SNAPSHOT.replace("NAME", "old_kept") + SNAPSHOT.replace("NAME %}\n", f"old %}}\n«{OFF}\n»"),
    ),
    "snapshot in YAML": inserting(
        "snapshot",
        "snapshots/old.yml",
        "snapshots:\n- name: old\n  relation: ref('kept')\n"
        f"  config:\n«    enabled: false\n»{STRATEGY}",
    ),
    "Python model": inserting(
        "model",
        "models/old.py",
        'def model(dbt, session):\n\t"""Old."""\n«\tdbt.config(enabled=False)\n»'
        '\t# Why.\n\treturn dbt.ref("kept")\n',
    ),
    "Python model that is enabled": (
        "model",
        {"models/old.py": PYTHON_ON},
        {"models/old.py": PYTHON_ON.replace("True", "False")},
    ),
    "Python model on one line": inserting(
        "model",
        "models/old.yml",
        "models:\n- name: old«\n  config:\n    enabled: false»",
        {"models/old.py": "def model(dbt, session): return 1\n"},
    ),
}


def project(folder, files):
    for path, content in {"dbt_project.yml": PROJECT, **files}.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def applied(folder, patches):
    for patch in patches:
        assert patch.status == "patched", patch.findings
        if patch.content_after is None:
            (folder / patch.path).unlink()
        else:
            (folder / patch.path).write_bytes(patch.content_after)
    return {each.path: each.content_after and each.content_after.decode() for each in patches}


def statuses(folder, producer=OLD):
    return {file.path: file.status for file in disable_producer(folder, TABLE, producer).files}


@pytest.mark.parametrize(("before", "after"), EDITS.items())
def test_the_edit_is_one_word_or_one_line_and_is_undone_exactly(tmp_path, before, after):
    project(tmp_path, {"models/old.sql": before})
    disabling = disable_producer(tmp_path, TABLE, OLD).files
    assert applied(tmp_path, disabling) == {"models/old.sql": after}
    enabling = enable_producer(tmp_path, TABLE, OLD, disabling).files
    assert applied(tmp_path, enabling) == {"models/old.sql": before}


@pytest.mark.parametrize("is_edit_known", [True, False])
@pytest.mark.parametrize("case", OTHER_KINDS)
def test_every_kind_of_node_is_disabled_and_enabled_again(tmp_path, case, is_edit_known):
    kind, files, edits = OTHER_KINDS[case]
    producer = Producer(unique_id=f"{kind}.shop.old")
    project(tmp_path, files)

    disabling = disable_producer(tmp_path, TABLE, producer).files
    assert applied(tmp_path, disabling) == edits
    assert not disable_producer(tmp_path, TABLE, producer).files

    enabling = enable_producer(tmp_path, TABLE, producer, disabling if is_edit_known else ()).files
    assert applied(tmp_path, enabling) == {path: files.get(path) for path in edits}
    assert not enable_producer(tmp_path, TABLE, producer).files


def test_a_file_that_has_changed_since_keeps_its_changes(tmp_path):
    disabling = disable_producer(project(tmp_path, {"models/old.sql": "select 1"}), TABLE, OLD)
    project(tmp_path, {"models/old.sql": f"-- Old.\n{OFF}\nselect 2"})
    enabling = enable_producer(tmp_path, TABLE, OLD, disabling.files).files
    assert applied(tmp_path, enabling) == {"models/old.sql": "-- Old.\nselect 2"}


def test_a_model_that_its_folder_disables_too_is_enabled_alone(tmp_path):
    project(tmp_path, {"models/old.sql": f"{OFF}\nselect 1", **ALL_OFF})
    enabling = enable_producer(tmp_path, TABLE, OLD).files
    assert applied(tmp_path, enabling) == {"models/old.sql": "{{ config(enabled=true) }}\nselect 1"}


def test_a_deleted_model_is_told_from_an_enabled_one(tmp_path):
    assert not enable_producer(project(tmp_path, {}), TABLE, OLD).builds
    assert enable_producer(project(tmp_path, {"models/old.sql": "select 1"}), TABLE, OLD).builds


@pytest.mark.parametrize(
    "entries",
    [
        "- name: old\n  config: &all {quote_columns: true}\n- name: other\n  config: *all\n",
        "- name: other\n  config: &all {quote_columns: true}\n- name: old\n  config: *all\n",
        "- &all {name: other, config: {quote_columns: true}}\n- {<<: *all, name: old}\n",
    ],
)
def test_a_config_that_other_nodes_share_is_left_to_a_person(tmp_path, entries):
    project(tmp_path, {**SEED, "seeds/all.yml": f"seeds:\n{entries}"})
    assert statuses(tmp_path, Producer(unique_id="seed.shop.old")) == {"seeds/old.csv": "manual"}


def test_a_model_that_is_off_only_sometimes_is_not_disabled():
    assert template_setting("{% if target.name == 'ci' %}" + OFF + "{% endif %}") == "maybe_on"
    assert template_setting("{{ config(enabled=var('on', false)) }}") == "maybe_on"
    assert template_setting(OFF + "{{ config(enabled=true) }}") == "maybe_on"
    assert template_setting("{% if %}") == "maybe_on"
    assert python_setting("dbt.config(enabled=False)\ndbt.config(enabled=True)") == "maybe_on"
    assert python_setting("options = dict(enabled=False)") is None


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
        ({"models/old.py": "# dbt.config(enabled=False)"}, {"models/old.yml": "patched"}),
        ({"models/old.sql": "{% if %}"}, {"models/old.sql": "manual"}),
        ({"models/old.py": "dbt.config(enabled=False)"}, {}),
        ({"seeds/old.csv": "id\n1\n"}, {"seeds/old.yml": "patched"}),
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


@pytest.mark.slow
def test_real_dbt_lists_no_disabled_node_or_test_and_all_once_they_are_enabled(tmp_path):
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
    nodes = dict.fromkeys(models, "model")
    for number, (kind, more, _) in enumerate(OTHER_KINDS.values()):
        name = f"n{number}"
        nodes[name] = kind
        files |= {path.replace("old", name): e.replace("old", name) for path, e in more.items()}
    project(tmp_path, files)

    def listed_after(switch):
        for name, kind in nodes.items():
            producer = Producer(unique_id=f"{kind}.shop.{name}")
            assert applied(tmp_path, switch(tmp_path, f"memory.main.{name}", producer).files)
        command = [sys.executable, "-c", "from dbt.cli.main import cli; cli()", "ls", "-q"]
        command += ["--output", "name", "--no-partial-parse"]
        listed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert listed.returncode == 0, listed.stdout
        return set(listed.stdout.split())

    assert listed_after(disable_producer) == {"kept", "unique_kept_id", "n5_kept"}
    assert listed_after(enable_producer) >= {*nodes, "unique_m0_id", "positive"}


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
    assert drop_statement(dataset, is_view=False, is_sharded=True) is None
