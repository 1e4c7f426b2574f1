"""Real worker processes for the `world`, each on a new, empty disk."""

import json
import os
import subprocess
import sys

import httpx
import pytest

from tests.support.commands import working_in
from tests.support.world import eventually


class WorkerProcess:
    def __init__(self, folder, role, variables, http):
        self._http = http
        self.role, self.disk, self._log = role, folder / "disk", folder / "stderr"
        for name in ("home", "tmp"):
            (self.disk / name).mkdir(parents=True)
        environment = os.environ | {
            "HOME": str(self.disk / "home"),
            "TMPDIR": str(self.disk / "tmp"),
            "TIDEGATE_DATA_DIR": str(self.disk / "data"),
            "TIDEGATE_WORKER__PORT": "0",
        }
        command = [sys.executable, "-m", "starter", "worker", "--role", role]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, env=environment | variables, stderr=log)

    @property
    def output(self):
        return self._log.read_text()

    def lines(self, event=None):
        """Fails on any line that is not JSON."""
        lines = map(json.loads, self.output.rpartition("\n")[0].splitlines())
        return [line for line in lines if event in (None, line["event"])]

    def says(self, event):
        def said():
            is_running, found = self.process.poll() is None, self.lines(event)
            assert found or is_running, self.output
            return found

        return eventually(said)[0]

    def get(self, path):
        port = self.says("worker_listening")["port"]
        return self._http.get(f"http://127.0.0.1:{port}{path}")

    def probes(self):
        ready = self.get("/readyz")
        return self.get("/healthz").status_code, ready.status_code, ready.json()["status"]

    def samples(self):
        from prometheus_client.parser import text_string_to_metric_families

        families = text_string_to_metric_families(self.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        named = (each for each in self.samples() if each.name == name)
        return sum(each.value for each in named if labels.items() <= each.labels.items())

    def exit_status(self):
        return self.process.wait(90)


class Fleet:
    def __init__(self, world, http):
        self.world, self.everyone, self._http = world, [], http

    def start(self, role="all", **variables):
        self.world.save_config()
        folder = self.world.folder / f"worker-{len(self.everyone)}"
        self.everyone.append(WorkerProcess(folder, role, variables, self._http))
        return self.everyone[-1]

    def lines(self, event=None):
        return [line for worker in self.everyone for line in worker.lines(event)]


@pytest.fixture
def fleet(world):
    with httpx.Client(trust_env=False, timeout=30) as http:
        fleet = Fleet(world, http)
        yield fleet
    for worker in fleet.everyone:
        worker.process.kill()
        worker.process.wait()
        print(f"--- {worker.role}\n{worker.output}")


class Turnstile:
    """A repository command that notes its folder, and waits until it is let through."""

    def __init__(self, folder):
        self._arrivals, self._opened = folder / "arrivals", folder / "opened"
        self._arrivals.touch()
        script = 'pwd -P >> "$0"; until test -e "$1"; do sleep 0.1; done'
        self.command = ["sh", "-c", script, str(self._arrivals), str(self._opened)]

    @property
    def arrivals(self):
        return self._arrivals.read_text().splitlines()

    def await_arrival(self, number):
        folder = eventually(lambda: self.arrivals[number - 1 :])[0]
        shells = [each for each in working_in(folder) if each.info["name"] == "sh"]
        return min(shells, key=lambda each: (each.create_time(), each.pid))

    def open(self):
        self._opened.touch()


@pytest.fixture
def turnstile(tmp_path):
    turnstile = Turnstile(tmp_path)
    yield turnstile
    turnstile.open()
