import os
import socket
import sys
from dataclasses import replace

import psutil
import pytest

from devstack import configuration, processes
from devstack.processes import Process
from tidegate.config import load_settings
from tidegate.core.errors import Unavailable

PORTS = {
    "datahub": 20001,
    "jira": 20002,
    "temporal": 20003,
    "temporal_ui": 20004,
    "gitea": 20005,
    "service": 1009,
}
WITH_CHILD = """
import subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
print(child.pid, flush=True)
time.sleep(60)
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def start(code):
        command = [sys.executable, "-c", code]
        started.append(Process.start("The server", command, tmp_path / "log", os.environ))
        return started[-1]

    yield start
    processes.stop(started)


def test_a_reused_pid_is_left_alone(start):
    stranger = start("import time; time.sleep(60)")
    earlier = replace(stranger, mark="that of an earlier process with this pid")

    processes.stop([earlier])

    assert not earlier.running
    assert stranger.running


def test_the_children_of_a_dead_server_are_stopped(start):
    server = start(WITH_CHILD)
    server.wait_until(lambda: server.output().endswith("\n"))
    child = psutil.Process(int(server.output()))
    psutil.Process(server.pid).kill()
    with pytest.raises(Unavailable):
        server.wait_until(lambda: False)
    assert server.tree() == {child}

    processes.stop([server])

    assert server.tree() == set()


def test_a_server_that_dies_is_quoted(start):
    server = start("raise SystemExit('the disk is full')")
    with pytest.raises(Unavailable, match=r"stopped while starting \(the disk is full\)"):
        server.wait_until(lambda: False)


def test_a_port_is_kept_only_while_it_is_free():
    port = processes.free_port()
    assert processes.free_port(port) == port
    with socket.create_server((processes.HOST, port)):
        assert processes.free_port(port) != port


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_edits_to_the_configuration_last(tmp_path, encoding):
    path = tmp_path / "tidegate.toml"
    configuration.create(path, PORTS)
    configuration.register(path, "dev/one", "http://127.0.0.1:20005", "duckdb")
    edited = path.read_text() + 'verify = ["true"]  # mine\n'
    path.write_text(edited, encoding=encoding, newline="\r\n")

    configuration.register(path, "dev/two", "http://127.0.0.1:20005", "mysql")
    configuration.register(path, "dev/one", "http://127.0.0.1:20005", "postgres")
    configuration.move_ports(path, {20005: 20001, 20001: 20009})

    settings = load_settings(path)
    assert [(r.name, r.dialect, r.verify, r.url) for r in settings.repositories] == [
        ("dev/one", "postgres", ("true",), "http://127.0.0.1:20001"),
        ("dev/two", "mysql", (), "http://127.0.0.1:20001"),
    ]
    assert settings.datahub.url == "http://127.0.0.1:20009"
    assert "# mine" in path.read_text()
