import json
import subprocess
from pathlib import Path

import pytest

from devstack.gitea import GiteaUser
from devstack.projects import folder
from devstack.projects.adding import push
from devstack.projects.dbt_project import describe_dbt
from devstack.projects.folder import read_project
from devstack.projects.metadata import ProjectMetadata
from devstack.projects.plain_sql import describe_sql
from tidegate.core.errors import BadInput

PROJECTS = Path(__file__).parents[2] / "fixtures" / "projects"
NO_STACK = Path("/no/stack")


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def described(root, dialect=None):
    metadata = ProjectMetadata(dialect)
    describe_sql(read_project(root, NO_STACK), metadata)
    return metadata


def columns(metadata):
    return {
        table.urn.split(",")[1]: [column.name for column in table.columns]
        for table in metadata.tables
    }


@pytest.mark.parametrize("repository", [False, True])
def test_only_code_is_taken(tmp_path, repository):
    code = {".gitignore": ".env\n", "dbt_project.yml": "", "models/target/año.sql": ""}
    rest = [".env", "target/a.sql", "logs/dbt.log", "dbt_packages/p/dbt_project.yml", "w.duckdb"]
    write(tmp_path, code | dict.fromkeys([*rest, "stack/tidegate.toml"], ""))
    if repository:
        subprocess.run(["git", "init", "--quiet", tmp_path], check=True)

    assert set(map(str, read_project(tmp_path, tmp_path / "stack").files)) == set(code)


def test_the_folders_that_a_project_names_for_dbts_output_are_left_out(tmp_path):
    code = {"dbt_project.yml": "target-path: built", "models/a.sql": ""}
    write(tmp_path, code | {"built/a.sql": ""})
    assert set(map(str, read_project(tmp_path, NO_STACK).files)) == set(code)


def test_limits_are_stated(tmp_path, monkeypatch):
    write(tmp_path, {"a.sql": "", "big.csv": "x" * 11})
    monkeypatch.setattr(folder, "MAX_FILE_BYTES", 10)
    assert "big.csv was not pushed" in read_project(tmp_path, NO_STACK).notes[0]
    monkeypatch.setattr(folder, "MAX_FILES", 1)
    with pytest.raises(BadInput, match="more than 1 files"):
        read_project(tmp_path, NO_STACK)


def test_pushing_again_keeps_what_was_merged_meanwhile(tmp_path, gitea):
    files = {".gitattributes": "* text=auto", "a.sql": "a\r\n", "b.sql": "b", "c.sql": "c", "d": ""}
    root = write(tmp_path / "project", files)
    person, repository = GiteaUser(gitea.url, gitea.human_token), gitea.create_repository({})

    def push_folder():
        return push(read_project(root, NO_STACK), person, repository, tmp_path / "workspace")

    assert push_folder() == push_folder()
    gitea.commit(repository, {"b.sql": "repaired"})
    (root / "c.sql").unlink()
    (root / "d").unlink()
    write(root, {"d/e.sql": "e"})
    push_folder()

    landed = [gitea.read(repository, name) for name in ("a.sql", "b.sql", "c.sql", "d/e.sql")]
    assert landed == [b"a\r\n", b"repaired", None, b"e"]


def test_plain_sql_tells_columns_and_lineage():
    metadata = described(PROJECTS / "library")

    assert columns(metadata) == {
        "lending.loans": ["loan_no", "card_no", "due", "fine"],
        "lending.overdue": ["loan_no", "card_no", "fine"],
        "lending.fined": ["loan_no", "card_no", "fine"],
    }
    loans, overdue, _ = metadata.tables
    assert overdue.column_sources["card_no"] == [(loans.urn, "card_no")]
    assert "queries/unfinished.sql" in metadata.notes[-1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_sql_is_read_as_people_save_it(tmp_path, encoding):
    write(tmp_path, {"t.sql": "-- größe\r\ncreate table t (größe int);\r\n".encode(encoding)})
    assert columns(described(tmp_path)) == {"t": ["größe"]}


@pytest.mark.parametrize(
    ("sql", "dialect", "expected"),
    [
        ("create table `a-b.c.t` (x int64)", "bigquery", {"a-b.c.t": ["x"]}),
        (
            "create table [dbo].[T] ([x] int)\nGO\ncreate view v as select x from dbo.T\nGO",
            "tsql",
            {"dbo.t": ["x"], "v": ["x"]},
        ),
        (
            "create table t (x int); create view v (y) as select x from t",
            "postgres",
            {"t": ["x"], "v": ["y"]},
        ),
        ("create table t (x int); create table u (y int); drop table t", "duckdb", {"u": ["y"]}),
        ("alter table s.t rename x to y; create table s.t (x int)", "duckdb", {"s.t": ["y"]}),
        ("create table s.t (x int); alter table s.t rename to u", "duckdb", {"s.u": ["x"]}),
        ("create table t (x int); alter table t add (y int)", "snowflake", {"t": ["x", "y"]}),
        ("create table t (x int); alter table t rename to u", "duckdb", {"u": ["x"]}),
        ("create table t (x int); alter table t change column x y int", "mysql", {"t": ["y"]}),
        (
            "create table t (x int); select from where (; create table u (y int)",
            "duckdb",
            {"t": ["x"], "u": ["y"]},
        ),
    ],
)
def test_statements_of_other_kinds(tmp_path, sql, dialect, expected):
    assert columns(described(write(tmp_path, {"t.sql": sql}), dialect)) == expected


def test_a_migration_that_undoes_another_is_not_run(tmp_path):
    write(tmp_path, {"1_t.up.sql": "create table t (x int64)", "2_t.down.sql": "drop table t"})
    [table] = described(tmp_path, "bigquery").tables
    assert [(column.name, column.type) for column in table.columns] == [("x", "INT64")]


def test_dbt_on_another_warehouse_is_never_run(tmp_path):
    profile = "p: {target: t, outputs: {t: {type: snowflake}}}"
    root = write(tmp_path / "p", {"dbt_project.yml": "profile: p", "profiles.yml": profile})
    without = ProjectMetadata()
    describe_dbt(root, tmp_path / "workspace", without, pytest.fail)
    assert (without.dialect, without.dbt) == ("snowflake", [])
    assert "was not ingested" in without.notes[0]

    table = {
        "metadata": {"database": "DB", "schema": "RAW", "name": "T", "type": "BASE TABLE"},
        "columns": {"ID": {"name": "ID", "type": "NUMBER", "index": 1}},
    }
    artifacts = {
        "target/manifest.json": json.dumps({"metadata": {"adapter_type": "snowflake"}}),
        "target/catalog.json": json.dumps({"nodes": {}, "sources": {"source.p.raw.t": table}}),
    }
    metadata = ProjectMetadata()
    describe_dbt(write(root, artifacts), tmp_path / "workspace", metadata, pytest.fail)
    assert columns(metadata) == {"db.raw.t": ["id"]}
    assert metadata.dbt[0].manifest == root / "target" / "manifest.json"
