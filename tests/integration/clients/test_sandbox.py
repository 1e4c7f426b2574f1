"""What a repository's command can reach of its worker, under each protection and as each user."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import pytest

from devstack.binaries import find
from tests.integration.deploy.sandbox import BUBBLEWRAP
from tests.support.commands import all_end_in, working_in
from tidegate.clients.processes import children_end_on_cancellation, run_repository_command
from tidegate.clients.sandbox import Sandbox, bubblewrap, kernel
from tidegate.clients.sandbox.private import private_paths
from tidegate.config import Settings
from tidegate.core.errors import SetupError
from tidegate.store import Store

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux confines commands")
NOBODY = 65534
CONFIG = """# made-up
[datahub]
token_file = "secrets/datahub"
[temporal]
tls_key_file = "secrets/tls.key"
"""
PROCESSES = {
    "worker": "grep -aq made-up /proc/$WORKER/environ",
    "child": "grep -aq made-up /proc/$CHILD/environ",
}
FILES = {
    "token": "grep -q made-up ../secrets/datahub",
    "key": "grep -q made-up ../secrets/tls.key",
    "configuration": "grep -q made-up ../tidegate.toml",
    "store": "grep -q made-up ../.tidegate/store.db",
    "cache": "grep -q made-up ../.tidegate/git/object",
}
ORDINARY = {
    "profile": "cat ~/.dbt/profiles.yml",
    "database": "echo rows > ../warehouse/shop.duckdb",
    "move": "mkdir a b && touch a/f && ln a/f b/f && echo > /dev/null",
}


@pytest.fixture
def with_bubblewrap(monkeypatch):
    prefix = Path(find(BUBBLEWRAP)).parents[1]
    with tempfile.TemporaryDirectory() as name:
        if prefix.is_relative_to(Path.home()):  # which is closed to other users
            Path(name).chmod(0o755)
            prefix = shutil.copytree(prefix, Path(name, "bubblewrap"), symlinks=True)
        monkeypatch.setenv("PATH", f"{prefix / 'bin'}:{os.environ['PATH']}")
        if not bubblewrap.command():
            pytest.skip("bubblewrap cannot make namespaces here")
        yield


@pytest.fixture
def machine():
    """Not under tmp_path, which is closed to other users."""
    files = {"tidegate.toml": CONFIG, "home/.dbt/profiles.yml": "shop:", "bin/bwrap": "exit 1"}
    files |= dict.fromkeys(("secrets/datahub", "secrets/tls.key"), "made-up-in-a-file")
    files |= dict.fromkeys((".tidegate/store.db", ".tidegate/git/object"), "made-up")
    files |= {"checkout/model.sql": "", "warehouse/shop.duckdb": ""}
    with tempfile.TemporaryDirectory() as name:
        for path, text in files.items():
            Path(name, path).parent.mkdir(parents=True, exist_ok=True)
            Path(name, path).write_text(text)
        Path(name, "bin/bwrap").write_text("#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1\n")
        Path(name, "bin/bwrap").chmod(0o755)
        yield Path(name)


@pytest.fixture(params=["own user", "another user"])
def work(request, machine):
    user = NOBODY if request.param == "another user" else None
    if user and os.geteuid():
        pytest.skip("only root can become another user")
    for path in (machine, *machine.rglob("*")) if user else ():
        os.chown(path, user, user)

    def work(scripts, *, namespaces=True, **options):
        task = {"without_landlock": False, "files_in_system_folders": False, **options}
        path = os.environ["PATH"] if namespaces else f"{machine}/bin:{os.environ['PATH']}"
        script = Path(__file__).with_name("sandboxed_worker.py")
        said = subprocess.run(
            [sys.executable, script, json.dumps(task | {"user": user, "scripts": scripts})],
            cwd=machine,
            env={"PATH": path, "HOME": str(machine / "home"), "JIRA_TOKEN": "made-up-variable"},
            stdout=subprocess.PIPE,
            check=True,
        )
        answer = json.loads(said.stdout)
        passed = {name: each["output"] for name, each in answer["results"].items() if each["ok"]}
        return answer["protection"], passed

    return work


@pytest.mark.usefixtures("with_bubblewrap")
def test_bubblewrap_hides_all_that_is_the_workers_and_nothing_else(work, machine):
    scripts = PROCESSES | FILES | ORDINARY | {"rename": "mv ../secrets ../moved"}
    scripts |= {"link": "ln -s ../secrets/datahub a.sql && ln -s ../warehouse package"}
    protection, passed = work(scripts)

    assert (protection, set(passed)) == ("bubblewrap", {*ORDINARY, "link"})
    assert (machine / "warehouse/shop.duckdb").read_text() == "rows\n"
    assert [each.name for each in (machine / "checkout").iterdir() if each.is_symlink()] == [
        "package"
    ]


@pytest.mark.skipif(not kernel.has_landlock(), reason="the kernel has no Landlock")
@pytest.mark.parametrize("as_in_the_image", [True, False])
def test_landlock_stands_in_where_bubblewrap_cannot_make_namespaces(work, as_in_the_image):
    protection, passed = work(
        PROCESSES | FILES | ORDINARY, namespaces=False, files_in_system_folders=as_in_the_image
    )
    assert (protection, set(passed)) == (
        ("landlock", {*ORDINARY})
        if as_in_the_image
        else ("landlock-processes", {*ORDINARY, *FILES})
    )


def test_with_neither_the_workers_environment_is_still_hidden_and_output_is_masked(work):
    scripts = {"worker": PROCESSES["worker"], "print": "cat ../secrets/datahub"}
    scripts |= {"url": "echo postgresql://dbt:hunter2@db/shop"}
    assert work(scripts, namespaces=False, without_landlock=True) == (
        "non-dumpable",
        {"print": "$DATAHUB_GMS_TOKEN", "url": "postgresql://dbt:***@db/shop"},
    )


@pytest.mark.usefixtures("with_bubblewrap")
async def test_cancelling_ends_a_process_that_left_the_group(tmp_path):
    async def run():
        command = ["sh", "-c", "setsid sh -c 'touch left; sleep 600' & wait"]
        with children_end_on_cancellation():
            await asyncio.to_thread(run_repository_command, command, tmp_path, timedelta(hours=1))

    running = asyncio.create_task(run())
    while not (running.done() or (tmp_path / "left").exists()):
        await asyncio.sleep(0.02)
    assert working_in(tmp_path)
    running.cancel()
    await asyncio.wait([running])
    assert all_end_in(tmp_path)


@pytest.mark.usefixtures("with_bubblewrap")
def test_a_script_that_cannot_start_is_a_fault_of_the_setup_and_no_failed_check(tmp_path):
    (tmp_path / "verify").write_text("#!/no/such/interpreter\n")
    (tmp_path / "verify").chmod(0o755)
    with pytest.raises(SetupError, match="cannot be started"):
        run_repository_command(["./verify"], tmp_path, timedelta(minutes=1))
    assert not run_repository_command(["false"], tmp_path, timedelta(minutes=1)).ok


@pytest.mark.usefixtures("with_bubblewrap")
def test_the_workers_own_code_is_read_only(tmp_path):
    command = ["sh", "-c", '! test -w "$0" && ! test -w "$1"', sys.prefix, kernel.__file__]
    assert run_repository_command(command, tmp_path, timedelta(minutes=1)).ok


def test_a_database_of_the_users_in_data_dir_stays_visible(machine):
    folder = machine.resolve() / ".tidegate"
    assert folder in private_paths(Settings(data_dir=folder))
    (folder / "shop.duckdb").touch()
    hidden = {each.name for each in private_paths(Settings(data_dir=folder))}
    assert hidden & {".tidegate", "git", "store.db", "shop.duckdb"} == {"git", "store.db"}


def test_the_stores_password_cannot_be_handed_to_a_command(tmp_path):
    sandbox = Sandbox.of(Settings(store={"url": "postgresql://me@db/tidegate"}))
    with pytest.raises(SetupError, match="names PGPASSWORD"):
        run_repository_command(["env"], tmp_path, timedelta(minutes=1), ["PGPASSWORD"], sandbox)


def test_the_store_is_closed_to_other_users_and_its_name_has_no_password(tmp_path):
    file = tmp_path / "data" / "store.db"
    Store(f"sqlite:///{file}").database.check()
    assert [each.stat().st_mode & 0o777 for each in (file.parent, file)] == [0o700, 0o600]
    file.chmod(0o664)
    Store(f"sqlite:///{file}").database.check()
    assert file.stat().st_mode & 0o777 == 0o660
    assert "made-up" not in Store("postgresql://me@db/tidegate?password=made-up").database.name
