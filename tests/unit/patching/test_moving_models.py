"""Moving a table that dbt builds."""

import subprocess
from pathlib import Path

import pytest

from tests.unit.patching.folders import ORDERS, project
from tidegate.core.changes import parse_changes, parse_move
from tidegate.core.errors import BadInput, SetupError
from tidegate.patching.diff import git_patch
from tidegate.patching.folder import write_patches
from tidegate.patching.refactoring.folder import refactor_folder
from tidegate.patching.refactoring.model import RefactorRequest

MODEL = f"select id, amount from {ORDERS}\n"
READER = {"models/top.sql": "select id from {{ ref('fact') }}\n"}
PROFILE = {
    "dbt_project.yml": "name: shop\nprofile: p\n",
    "profiles.yml": "p:\n  outputs:\n    dev: {type: duckdb, schema: dev}\n",
}


def move(folder, new, table="fact", renames=()):
    changes, to = parse_changes(renames), parse_move([new])
    request = RefactorRequest(table=table, changes=changes, move=to, dialect="duckdb")
    return refactor_folder(folder, request)


def moved(folder, new, **options):
    """Each file's new text, or None. Nothing may need a person, nor a second pass."""
    report = move(folder, new, **options)
    assert not report.manual
    write_patches(folder, report.files)
    assert move(folder, new, **options).files == ()
    return {e.path: None if e.action == "delete" else e.patched.decode() for e in report.files}


def test_all_that_names_the_model_follows(tmp_path):
    files = {
        **READER,
        "dbt_project.yml": "name: shop\nmodels:\n  shop:\n    fact:\n      +materialized: table\n",
        "models/py.py": 'def model(dbt, session):\n    return dbt.ref("fact")\n',
        "models/wait.sql": "-- depends_on: {{ ref('shop', 'fact') }}\nselect 1 from dev.fact\n",
        "macros/m.sql": "{% macro m() %}{{ ref('fact') }}{% endmacro %}",
        "models/a.yml": "models:\n  - name: fact\nunit_tests:\n  - name: u\n    model: fact\n"
        "semantic_models:\n  - name: s\n    model: ref('fact')\n",
        "selectors.yml": "selectors:\n  - name: s\n    definition: +fact+\n",
    }
    wanted = {path: text.replace("fact", "sales") for path, text in files.items()}
    wanted |= {"models/fact.sql": None, "models/sales.sql": MODEL}
    assert moved(project(tmp_path, {**files, "models/fact.sql": MODEL}), "sales") == wanted


def test_a_source_of_the_same_name_stays(tmp_path):
    files = {"models/orders.sql": MODEL, "report.sql": "select 1 from raw.orders"}
    assert moved(project(tmp_path, files), "sales", table="orders") == {
        "models/orders.sql": None,
        "models/sales.sql": MODEL,
    }


def test_stored_rows_keep_their_table(tmp_path):
    model = "{{ config(materialized='incremental') }}\n" + MODEL
    folder = project(tmp_path, {"models/fact.sql": model, "report.sql": "select 1 from fact"})
    assert [each.kind for each in move(folder, "sales").boundaries] == ["history"]
    assert moved(folder, "sales") == {
        "models/fact.sql": None,
        "models/sales.sql": model.replace("config(", "config(alias='fact', "),
    }


def test_a_snapshot_keeps_its_table(tmp_path):
    snapshot = "{% snapshot fact %}\n{{ config(unique_key='id') }}\nselect 1 id\n{% endsnapshot %}"
    after = snapshot.replace("fact", "sales").replace("config(", "config(alias='fact', ")
    assert moved(project(tmp_path, {"snapshots/fact.sql": snapshot}), "sales") == {
        "snapshots/fact.sql": None,
        "snapshots/sales.sql": after,
    }


def test_a_schema_becomes_the_config_that_gives_it(tmp_path):
    folder = project(tmp_path, {**PROFILE, "models/fact.sql": MODEL, "seeds/s.csv": "id\n1\n"})
    assert "generate_schema_name" in move(folder, "marts.fact").manual[0].findings[0].reason
    assert moved(folder, "dev_marts.fact") == {
        "models/fact.sql": "{{ config(schema='marts') }}\n" + MODEL
    }
    assert "schema: marts" in moved(folder, "dev_marts.t", table="s")["seeds/_t.yml"]


def test_the_old_name_shows_the_schema_of_the_target(tmp_path):
    folder = project(tmp_path, {"models/fact.sql": MODEL})
    new, _ = move(folder, "prod_marts.a", table="prod.fact").files
    assert new.patched.decode() == "{{ config(schema='marts') }}\n" + MODEL


def test_a_large_seed_moves_with_its_entry_under_models(tmp_path):
    rows = "id\n" + "1" * 3_000_000
    files = {"seeds/fact.csv": rows, "models/a.yml": "models:\n  - name: fact\n"}
    assert moved(project(tmp_path, files), "sales") == {
        "models/a.yml": "models:\n  - name: sales\n",
        "seeds/fact.csv": None,
        "seeds/sales.csv": rows,
    }


def test_a_source_follows_the_seed_that_fills_it(tmp_path):
    files = {"seeds/orders.csv": "id\n1\n", "models/fact.sql": MODEL}
    after = moved(project(tmp_path, files), "sales", table="orders")
    assert "identifier: sales" in after["models/sources.yml"]
    assert "seeds/sales.csv" in after


def test_an_alias_follows_and_no_schema_is_made_up(tmp_path):
    model = "{{ config(alias='old') }}\n" + MODEL
    folder = project(tmp_path, {"models/fact.sql": model, "q.sql": "select 1 from prod.old"})
    assert [(e.table, e.moved_to) for e in move(folder, "sales").tables] == [("old", "sales")]
    assert moved(folder, "sales") == {
        "models/fact.sql": None,
        "models/sales.sql": model.replace("old", "sales"),
        "q.sql": "select 1 from prod.sales",
    }


def test_a_computed_ref_is_handed_over(tmp_path):
    loop = "{% for each in ['fact'] %}select 1 from {{ ref(each) }}{% endfor %}"
    folder = project(tmp_path, {"models/fact.sql": MODEL, "models/loop.sql": loop})
    assert [each.path for each in move(folder, "sales").manual] == ["models/loop.sql"]


def test_a_taken_name_is_refused(tmp_path):
    with pytest.raises(BadInput, match="The model top has the name"):
        move(project(tmp_path, {**READER, "models/fact.sql": MODEL}), "top")


def test_git_applies_a_move_with_a_rename(tmp_path):
    folder = project(tmp_path, {**READER, "models/fact.sql": MODEL})
    diff = b"".join(map(git_patch, move(folder, "sales", renames=["id:key"]).files))
    subprocess.run(["git", "apply"], input=diff, cwd=folder, check=True)
    assert not (folder / "models/fact.sql").exists()
    assert (folder / "models/top.sql").read_text() == "select key from {{ ref('sales') }}\n"
    assert move(folder, "sales", renames=["id:key"]).files == ()


def test_a_failed_write_is_undone(tmp_path, monkeypatch):
    folder = project(tmp_path, {**READER, "models/fact.sql": MODEL})
    before = {each: each.read_bytes() for each in folder.rglob("*") if each.is_file()}
    files, replace = move(folder, "sales").files, Path.replace

    def failing(self, target):
        if target.name == "top.sql":
            raise PermissionError(13, "Permission denied")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(SetupError, match=r"top\.sql"):
        write_patches(folder, files)
    assert {each: each.read_bytes() for each in folder.rglob("*") if each.is_file()} == before


def test_the_old_name_stays_as_an_alias_where_it_qualifies_columns(tmp_path):
    query = "select fact.id from {{ ref('%s') }}%s where fact.id > 0\n"
    files = {
        "models/fact.sql": MODEL,
        "models/top.sql": query % ("fact", ""),
        "models/named.sql": query % ("fact", " fact"),
    }
    edited = moved(project(tmp_path, files), "sales")
    assert edited["models/top.sql"] == query % ("sales", " as fact")
    assert edited["models/named.sql"] == query % ("sales", " fact")


def test_a_models_own_hook_follows(tmp_path):
    hooked = "{{ config(post_hook='create index by_id on prod.%s (id)') }}\n" + MODEL
    edited = moved(project(tmp_path, {"models/fact.sql": hooked % "fact"}), "sales")
    assert edited["models/sales.sql"] == hooked % "sales"
