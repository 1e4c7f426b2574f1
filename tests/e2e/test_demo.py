import json
import os
import re
import signal
import subprocess
import sys
import time

import psutil
import pytest

from devstack.demo.warehouse import Shop, differences
from tests.support.cli import tidegate


def test_the_demo_repairs_the_shop_and_cleans_up(tmp_path):
    result = tidegate("demo", "--json", env={"TMPDIR": str(tmp_path)}, cwd=tmp_path, timeout=290)

    assert result.code == 0, result.stderr
    assert result.json["state"] == "completed"
    assert "identical to before" in result.stderr
    assert "Scripted step" in result.stderr
    assert list(tmp_path.glob("tidegate-demo-*")) == []


@pytest.mark.slow
def test_the_change_demo_blocks_one_proposal_and_carries_the_other_through(tmp_path):
    env = {"TMPDIR": str(tmp_path)}
    result = tidegate("demo", "change", "--json", env=env, cwd=tmp_path, timeout=290)

    assert result.code == 0, result.stderr
    told = " ".join(result.stderr.split())
    assert "The total falls by 13.69%" in told
    assert result.json["state"] == "completed"
    assert (result.json["strategy"], result.json["approval"]["via"]) == ("direct", "gitea review")
    assert [each["state"] for each in result.json["pull_requests"]] == ["merged"]
    assert re.findall(r"Step (\d) of 3", told) == ["1", "2", "3"]
    assert "identical to before" in told
    assert "ledger_export.gross_total is tagged confidential too" in told
    assert "People took the total for a net amount." in told.partition("somebody asks why")[2]
    assert "A second process read that from DataHub alone" in told
    assert "Marked stale: The term Revenue was removed from gross_total" in told
    precedent = told.partition("Precedent: ")[2]
    assert "total renamed to gross_total" in precedent
    assert "differs: The owners differ" in precedent
    assert list(tmp_path.glob("tidegate-demo-*")) == []


def test_an_interrupted_demo_leaves_nothing(tmp_path):
    command = [sys.executable, "-m", "starter", "demo"]
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as demo:
        while not any(
            json.loads(f.read_text())["processes"] for f in tmp_path.glob("*/*/stack.json")
        ):
            assert demo.poll() is None
            time.sleep(0.1)
        children = psutil.Process(demo.pid).children(recursive=True)
        demo.send_signal(signal.SIGTERM)
        assert b"Traceback" not in demo.communicate()[1]

    assert demo.returncode == 130
    assert children
    assert not any(child.is_running() for child in children)
    assert list(tmp_path.glob("tidegate-demo-*")) == []


def test_the_comparison_notices_rows_names_and_missing_models(tmp_path):
    shop = Shop(tmp_path / "shop")
    shop.create()
    shop.execute("create schema analytics")
    for name in ("same", "doubled", "renamed", "gone"):
        shop.execute(f"create table analytics.{name} as select 1 as n")
    before = shop.results()

    shop.execute("insert into analytics.doubled values (1)")
    shop.execute("alter table analytics.renamed rename n to m")
    shop.execute("drop table analytics.gone")

    assert differences(before, shop.results()) == ["doubled", "gone", "renamed"]


def test_only_a_kept_demo_is_deployed_to(tmp_path):
    Shop(tmp_path / "shop").create()
    result = tidegate("demo", "--deploy", str(tmp_path / "stack"))
    assert result.code == 2
    assert "--keep printed" in " ".join(result.stderr.split())
    assert (tmp_path / "shop" / "models").is_dir()


def test_an_unknown_story_is_explained():
    result = tidegate("demo", "drfit")
    assert result.code == 2
    assert "Did you mean 'drift'?" in result.stderr
