"""`patch` and `check` print the same, whatever the state of the cache and the number of cores."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.benchmarks.command_speed import commit_all
from tests.benchmarks.large_project import generate

pytestmark = pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")

MODELS = 200  # enough for both commands to use a second core
PATCH = ("patch", ".", "--table", "raw.events_0", "--rename", "amount:amount_minor")
CHECK = ("check", "--base", "HEAD")


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    generate(folder, MODELS)
    commit_all(folder)
    accounts = folder / "models/accounts.sql"
    accounts.write_text(accounts.read_text().replace("as region", "as area"))
    return folder


def output(project, command, cache, cores):
    return subprocess.run(
        [Path(sys.executable).with_name("tidegate"), *command, "--json"],
        cwd=project,
        env=os.environ | {"TIDEGATE_CACHE": str(cache)},
        preexec_fn=lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores]),
        stdout=subprocess.PIPE,
        check=False,
    ).stdout


def test_patch(project, tmp_path):
    cache = tmp_path / "cache"
    plain = output(project, PATCH, "off", cores=1)
    assert len(json.loads(plain)["files"]) >= MODELS // 10

    cold, warm = (output(project, PATCH, cache, cores=2) for _ in range(2))
    entries = list(cache.glob("*/*"))
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:-1])

    assert entries
    assert cold == warm == output(project, PATCH, cache, cores=2) == plain


def test_check(project, tmp_path):
    plain = output(project, CHECK, "off", cores=1)

    assert len(json.loads(plain)["consumers"]) >= MODELS // 4
    assert output(project, CHECK, tmp_path / "cache", cores=2) == plain
