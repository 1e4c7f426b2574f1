"""Snapshots that YAML defines."""

import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from tests.unit.patching.folders import SCHEMAS, findings, patch, patched, project

SNAPSHOT = """\
snapshots:
  - name: history
    relation: %s
    config: {unique_key: id, strategy: check, check_cols: [amount]}
"""
CALL = "source('shop', 'orders')"


def with_snapshot(folder, relation=CALL, **files):
    return project(folder, {"snapshots/h.yml": SNAPSHOT % relation, **files})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (CALL, "ref('history_input')"),
        (f'"{CALL}"', "\"ref('history_input')\""),
        ('\'source("shop", "orders")\'', "'ref(\"history_input\")'"),
    ],
)
def test_it_reads_a_model_that_keeps_the_stored_names(tmp_path, before, after):
    texts = patched(with_snapshot(tmp_path, before))
    assert texts["snapshots/h.yml"] == SNAPSHOT % after
    assert "total as amount" in texts["models/history_input.sql"]


def test_the_model_takes_a_free_name(tmp_path):
    with_snapshot(tmp_path, **{"models/history_input.sql": "select 1"})
    assert set(patched(tmp_path)) == {"snapshots/h.yml", "models/history_input_2.sql"}


def test_a_star_that_cannot_be_kept_is_handed_over(tmp_path):
    [(path, line, _)] = findings(with_snapshot(tmp_path), dialect="postgres")
    assert (path, line) == ("snapshots/h.yml", 3)
    assert len(patched(tmp_path, dialect="postgres", schemas=SCHEMAS)) == 2


def test_a_snapshot_of_another_table_is_left_alone(tmp_path):
    assert patched(with_snapshot(tmp_path, CALL.replace("orders", "refunds"))) == {}


def test_it_is_a_table_that_others_read(tmp_path):
    with_snapshot(tmp_path, **{"models/a.sql": "select status from {{ ref('history') }}"})
    assert set(patched(tmp_path, table="history", renames=["status:state"])) == {"models/a.sql"}


@pytest.mark.slow
def test_dbt_carries_the_history_on(tmp_path):
    database = tmp_path / "shop.duckdb"
    files = {
        "dbt_project.yml": "name: shop\nprofile: p\nflags: {send_anonymous_usage_stats: false}",
        "profiles.yml": f"p: {{target: t, outputs: {{t: {{type: duckdb, path: '{database}'}}}}}}",
    }
    with_snapshot(tmp_path, **files)

    def run(sql):
        with duckdb.connect(database) as connection:
            return connection.execute(sql).fetchall()

    def snapshot():
        command = [Path(sys.executable).with_name("dbt"), "snapshot", "--quiet"]
        subprocess.run(command, cwd=tmp_path, check=True)

    run("create schema raw; create table raw.orders as select 1 as id, 5 as amount")
    snapshot()
    run("alter table raw.orders rename amount to total; update raw.orders set total = 6")
    patched(tmp_path)
    snapshot()
    history = run("select amount, dbt_valid_to is null from history order by amount")
    assert history == [(5, False), (6, True)]


def test_given_only_its_file_the_model_still_goes_among_the_models(tmp_path):
    report = patch(with_snapshot(tmp_path) / "snapshots/h.yml")
    assert {each.path for each in report.patched} == {"h.yml", "../models/history_input.sql"}
