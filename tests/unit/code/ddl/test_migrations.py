from pathlib import Path

import pytest

from tidegate.code.ddl.history import History
from tidegate.code.ddl.migrations import forward, in_running_order, is_migration, next_name
from tidegate.code.sql.dialects import rules_to_try


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("db/migrations/v2/add.sql", True),
        ("db-migrations/001_add.sql", True),
        ("sql/V1.2__add.sql", True),
        ("db/0001_add.up.sql", True),
        ("db.changelog-master.xml", True),
        ("pipeline/01_stage.sql", False),
        ("pipeline/02_build_changelog.sql", False),
        ("alembic/versions/ab12_add.py", True),
        ("prisma/migrations/20240101_add/migration.sql", True),
        ("migrations_pg/001_add.sql", True),
        ("migration_files/001_add.sql", True),
        ("schema_versions/001_add.sql", True),
        ("db/0002_add_up.sql", True),
        ("db/0003_clean_up.sql", False),
        ("conversions/01_daily.sql", False),
        ("migration-reports/01_daily.sql", False),
        ("marts/orders_changelog.sql", False),
        ("immigration/01_daily.sql", False),
        ("snowflake_migration/etl/01_load.sql", False),
    ],
)
def test_which_files_are_migrations(tmp_path, path, expected):
    (tmp_path / "db").mkdir()
    (tmp_path / "db/0002_add_down.sql").touch()
    assert is_migration(tmp_path / path, tmp_path) is expected


@pytest.mark.parametrize(
    ("drop", "left"),
    [
        ("drop view v, w", 0),
        ("drop view if exists public.v", 1),
        ("drop view if exists legacy.v", 2),
        ("drop view if exists legacy.v; drop view v", 1),
    ],
)
def test_a_view_counts_until_it_is_surely_dropped(tmp_path, drop, left):
    file = tmp_path / "V1__views.sql"
    file.write_text(f"create view v as select 1; create view w as select 2; {drop};")
    assert len(History([file], rules_to_try("postgres"), tmp_path).views) == left


def test_forward_files_are_in_the_order_of_their_versions():
    names = ["V1__a.sql", "V1.1__b.sql", "V2__scale_down.sql", "V10__c.sql"]
    undoing = ["U2__scale_down.sql", "V10__c_down.sql", "rollback/V1__a.sql"]
    assert forward([Path(name) for name in (*undoing, *names[::-1])]) == [*map(Path, names)]


def test_definitions_run_first_and_migrations_keep_their_order():
    texts = {
        Path("tables.sql"): "create table t (a int)",
        Path("db/1_a.sql"): "alter table t drop a",
        Path("db/2_b.sql"): "create or replace table t (b int)",
        Path("db/0_new.sql"): "drop table t",
    }
    assert in_running_order(texts, [Path("db/0_new.sql")]) == list(texts)


@pytest.mark.parametrize(
    ("last", "others", "name"),
    [
        ("009_a.up.sql", [], "010_new.up.sql"),
        ("V1_2__a.sql", ["V1__a.sql", "U1_3__b.sql"], "V1_4__new.sql"),
        ("2024_01_15_a.sql", ["2023_12_30_a.sql"], "2024_01_16_new.sql"),
    ],
)
def test_the_next_name_is_in_the_style_of_the_last(last, others, name):
    assert next_name(last, others, "new")[0] == name
