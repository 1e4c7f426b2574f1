"""`tidegate dev`, as a user runs it. The tests share one stack, and each leaves it up."""

import json
import os
import shutil
import socket
import time
from pathlib import Path
from urllib.parse import urlsplit

import duckdb
import httpx
import psutil
import pytest

from devstack.gitea import GiteaUser
from tests.support.cli import tidegate
from tests.support.datahub import dataset_urn
from tidegate.config import load_settings
from tidegate.config.integrations import login_name

PROJECTS = Path(__file__).parents[1] / "fixtures" / "projects"


def dev(folder, *arguments, **options):
    result = tidegate("dev", *arguments, "--dir", folder, "--json", **options)
    assert result.code == 0, result.stderr
    return result.json


def processes_in(folder):
    found = psutil.Process().children(recursive=True)
    recorded = json.loads((folder / "stack.json").read_text())["processes"].values()
    found += [psutil.Process(p["pid"]) for p in recorded if psutil.pid_exists(p["pid"])]
    return [process for process in found if is_alive(process) and str(folder) in process.cwd()]


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dev") / "my stack"
    yield folder
    dev(folder, "down")


@pytest.fixture
def stack(folder):
    return dev(folder, "up")


def test_up_twice_is_harmless_and_listens_only_on_loopback(folder, stack):
    assert dev(folder, "up") == stack
    assert set(stack["pids"]) == {"temporal", "gitea", "datahub", "jira", "worker", "service"}
    signed_in = {"Authorization": f"Bearer {stack['service_token']}"}
    assert (
        httpx.get(f"{stack['service_url']}/api/session", headers=signed_in).json()["name"] == "dev"
    )
    report = {"incident_id": "INC-1", "dataset_urn": dataset_urn("any"), "severity": "low"}
    for token, status in ((stack["env"]["TIDEGATE_WEBHOOK_TOKEN"], 200), ("guess", 401)):
        bearer = {"Authorization": f"Bearer {token}"}
        answer = httpx.post(f"{stack['service_url']}/webhook/datahub", json=report, headers=bearer)
        assert answer.status_code == status
    # Only root sees which sockets a non-dumpable process has, so the service's is found by port.
    listed = (process.as_dict(["net_connections"], ad_value=()) for process in processes_in(folder))
    sockets = [s for each in listed for s in each["net_connections"]]
    if psutil.LINUX:
        port = httpx.URL(stack["service_url"]).port
        sockets += [s for s in psutil.net_connections() if s.laddr and s.laddr.port == port]
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    settings = load_settings(Path(stack["config"]))
    assert (settings.mode, settings.approval.approvers) == ("live", ("dev", login_name()))
    assert settings.service.url == stack["service_url"]


@pytest.mark.slow
def test_a_second_project_is_repaired_end_to_end(folder, stack, tmp_path):
    project = Path(shutil.copytree(PROJECTS / "observatory", tmp_path / "observatory"))
    with duckdb.connect(project / "sky.duckdb") as warehouse:
        warehouse.execute((PROJECTS / "observatory.sql").read_text())
    untouched = contents(project)

    added = dev(folder, "add", project)

    assert (added["ingested"], added["dialect"], added["notes"]) == (True, "duckdb", [])
    assert contents(project) == untouched
    with duckdb.connect(project / "sky.duckdb") as warehouse:
        warehouse.execute("alter table landing.sighting_log rename scope_ref to instrument")
    assert dev(folder, "add", project)["commit"] == added["commit"]

    env = {"TIDEGATE_CONFIG": stack["config"]}
    stated = ("--rename", "scope_ref:instrument")
    started = tidegate("drift", "landing.sighting_log", *stated, "--wait", "--json", env=env)
    assert (started.code, started.json.get("state")) == (3, "waiting"), started.stderr
    run_id, (pull_request,) = started.json["run_id"], started.json["pull_requests"]
    person = GiteaUser(stack["gitea_url"], stack["gitea_token"])
    person.merge(added["repository"], pull_request["number"], "squash")
    assert tidegate("approve", run_id, "--as", "dev", "--json", env=env).code == 0
    deadline = time.monotonic() + 90
    while (state := tidegate("show", run_id, "--json", env=env).json["state"]) != "completed":
        assert time.monotonic() < deadline, state

    def landed(model):
        return person.call("GET", f"/repos/{added['repository']}/raw/models/{model}.sql").text

    assert "select sighting, instrument as scope_ref, body" in landed("bright_bodies")
    assert "on t.scope_ref = s.instrument" in landed("aperture_use")
    assert landed("bodies_per_scope") == (project / "models/bodies_per_scope.sql").read_text()


def test_down_leaves_no_process_and_up_finds_the_data(folder, stack, tmp_path):
    urn = "urn:li:dataset:(urn:li:dataPlatform:postgres,kept.table,PROD)"
    aspect = {"aspectName": "status", "aspect": {"json": {"removed": False}}}
    file = tmp_path / "metadata.json"
    file.write_text(json.dumps([{"entityType": "dataset", "entityUrn": urn, **aspect}]))
    assert dev(folder, "load", file)["aspects"] == 1
    GiteaUser(stack["gitea_url"], stack["gitea_token"]).ensure_repository("kept")
    running = processes_in(folder)

    assert len(dev(folder, "down")["stopped"]) == 6

    assert len(running) >= 6
    assert not any(map(is_alive, running))
    assert dev(folder, "down")["stopped"] == []
    with socket.create_server(("127.0.0.1", urlsplit(stack["datahub_url"]).port)):
        again = dev(folder, "up", "--no-worker")
    assert "worker" not in again["pids"]
    assert again["gitea_url"] == stack["gitea_url"]
    assert load_settings(Path(again["config"])).datahub.url == again["datahub_url"]
    assert httpx.get(f"{again['gitea_url']}/api/v1/repos/dev/kept").is_success
    lookup = f"{again['datahub_url']}/openapi/v3/entity/dataset/batchGet"
    assert httpx.post(lookup, json=[{"urn": urn, "status": {}}]).json()[0]["urn"] == urn


def test_a_failed_up_leaves_nothing_running(tmp_path):
    broken = tmp_path / "gitea"
    broken.write_text("#!/bin/sh\necho 'no such library' >&2\nexit 1\n")
    broken.chmod(0o755)
    path = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}

    result = tidegate("dev", "up", "--dir", tmp_path / "stack", env=path)

    assert result.code == 1
    assert "no such library" in result.stderr
    assert len(json.loads((tmp_path / "stack/stack.json").read_text())["processes"]) == 3
    assert processes_in(tmp_path / "stack") == []


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["up"], "already holds `tidegate.toml`"),
        (["load", "metadata.json"], "No stack is running"),
        (["add", PROJECTS / "library"], "No stack is running"),
        (["add", PROJECTS / "library", "--dialect", "postgress"], "Did you mean 'postgres'"),
        (["add", "missing"], "is not a folder"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(tmp_path, arguments, said):
    (tmp_path / "tidegate.toml").write_text("# the user's own\n")
    before = contents(tmp_path)

    result = tidegate("dev", *arguments, "--dir", tmp_path, cwd=tmp_path)

    assert result.code == 2
    assert said in result.stderr
    assert contents(tmp_path) == before
