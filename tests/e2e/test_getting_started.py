"""Follows docs/getting-started.md to the letter, and checks what it promises."""

import asyncio
import re
import shlex
import signal
import subprocess
import sys
import tomllib
import uuid
from pathlib import Path

import httpx
import pytest
from temporalio.client import Client

from tests.support.datahub import dataset_urn
from tests.support.privileges import documented_policies
from tests.support.world import PENDING, eventually, run_in_process, toml

PAGE = (Path(__file__).parents[2] / "docs/getting-started.md").read_text()
BROKEN = "select id, amount from raw.orders where amount > 0\n"
REPAIRED = "select id, order_amount as amount from raw.orders where order_amount > 0\n"


def blocks_by_section():
    sections = re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", PAGE, re.M | re.S)
    found = [
        (name, re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)) for name, text in sections
    ]
    assert sum(len(blocks) for _, blocks in found) * 2 == PAGE.count("```")
    return [(name, blocks) for name, blocks in found if blocks]


class Reader:
    """Types each `sh` block, sets the keys of each `toml` block, and expects each `text` block."""

    def __init__(self, monkeypatch, log, values):
        asked_for = PAGE.partition("Put your own values")[2].partition("\n## ")[0]
        assert all(f"`{example}`" in asked_for for example in [*values, "RUN"])
        self._monkeypatch, self._log, self.values = monkeypatch, log, values
        self.unread = blocks_by_section()
        self._worker, self.printed = None, {}

    def follow(self, section):
        """The exit status of each tidegate command in the page's next section."""
        name, blocks = self.unread.pop(0)
        assert name == section
        statuses, output = [], ""
        for language, text in blocks:
            text = re.sub("|".join(map(re.escape, self.values)), lambda m: self.values[m[0]], text)
            if language == "toml":
                self._configure(tomllib.loads(text))
            elif language == "text":
                self._expect(text, output)
            else:
                for line in text.splitlines():
                    typed = re.sub(r"\$\((.*?)\)", self._output_of, line)
                    if result := self._type(shlex.split(typed)):
                        output = self.printed[line] = result.stdout + result.stderr
                        print(f"$ {line}\n{output}")
                        statuses.append(result.code)
        return statuses

    def _output_of(self, substitution):
        return self._type(shlex.split(substitution[1])).stdout.strip()

    def _type(self, words):
        match words:
            case ["mkdir", folder]:
                Path(folder).mkdir()
            case ["cd", folder]:
                self._monkeypatch.chdir(folder)
            case ["export", assignment]:
                self._monkeypatch.setenv(*assignment.split("=", 1))
            case ["tidegate", "worker"]:
                self._restart_worker()
            case ["tidegate", *arguments]:
                result = run_in_process(self._monkeypatch, *arguments)
                if started := re.search(r"the run (drift-\S+|shadow-\S+)\.", result.stdout):
                    self.values["RUN"] = started[1]
                return result
            case [assignment, *command]:
                with self._monkeypatch.context() as for_this_command:
                    for_this_command.setenv(*assignment.split("=", 1))
                    return self._type(command)
        return None

    @staticmethod
    def _configure(keys):
        file = Path("tidegate.toml")
        settings = tomllib.loads(file.read_text())
        for key, value in keys.items():
            settings[key] = settings[key] | value if isinstance(value, dict) else value
        file.write_text("".join(f"{key} = {toml(value)}\n" for key, value in settings.items()))

    @staticmethod
    def _expect(text, output):
        for line in text.splitlines():
            parts = (" +".join(map(re.escape, part.split())) for part in line.split("…"))
            assert re.search(".*".join(parts), output), line

    def _restart_worker(self):
        self.stop_worker()
        with self._log.open("w") as log:
            command = [sys.executable, "-m", "starter", "worker"]
            self._worker = subprocess.Popen(command, stderr=log)
        eventually(lambda: "worker_ready" in self._log.read_text() or self._worker.poll())
        assert self._worker.poll() is None, self._log.read_text()

    def stop_worker(self):
        worker, self._worker = self._worker, None
        if worker:
            worker.send_signal(signal.SIGINT)
            assert worker.wait(60) == 0, self._log.read_text()


def least_privileged_token(gitea, repository):
    """That of a new collaborator, with only the scopes that the page lists."""
    [row] = re.findall(r"^\| Gitea \|.*", PAGE, re.M)
    login = name, password = f"bot-{uuid.uuid4().hex[:8]}", uuid.uuid4().hex
    account = {"username": name, "email": f"{name}@example.com", "password": password}
    gitea.call("POST", "/admin/users", json=account | {"must_change_password": False})
    gitea.call("PUT", f"/repos/{repository}/collaborators/{name}", json={"permission": "write"})
    wanted = {"name": "least", "scopes": re.findall(r"`(.*?)`", row)}
    url = f"{gitea.url}/api/v1/users/{name}/tokens"
    return httpx.post(url, json=wanted, auth=login, trust_env=False).json()["sha1"]


def writes_to(hub):
    """DataHub's reads are POSTs too."""
    posts = [each["path"] for each in hub.requests(method="POST")]
    return [path for path in posts if not re.search("/scroll|/batchGet|getTimeseries", path)]


@pytest.fixture
def repository(gitea):
    return gitea.create_repository({"report.sql": BROKEN})


@pytest.fixture
def reader(tmp_path, monkeypatch, temporal, gitea, fresh_datahub, repository):
    monkeypatch.chdir(tmp_path)
    for patience in ("VERDICT_SECONDS", "_PICK_UP_SECONDS"):  # the machine may be busy
        monkeypatch.setattr(f"starter.client.signals.{patience}", 90)
    policies = documented_policies(dataset_urn("shop.raw.orders", "snowflake"))
    values = {
        "https://gms.example.com": fresh_datahub.url,
        "temporal.example.com:7233": temporal.address,
        "https://git.example.com": gitea.url,
        "acme/analytics": repository,
        "YOUR_DATAHUB_TOKEN": fresh_datahub.token_with(policies.values()),
        "YOUR_ADMIN_TOKEN": fresh_datahub.token,
        "YOUR_FORGE_TOKEN": least_privileged_token(gitea, repository),
    }
    reader = Reader(monkeypatch, tmp_path / "worker.log", values)
    yield reader
    reader.stop_worker()


def test_the_page_leads_from_an_empty_folder_to_a_recorded_repair(
    reader, monkeypatch, temporal, gitea, fresh_datahub, repository
):
    hub = fresh_datahub
    for column in ("amount", "order_amount"):
        columns = {"id": "integer", column: "numeric", "placed_on": "date"}
        table = hub.dataset(
            "shop.raw.orders", columns, platform="snowflake", owners=[hub.user("bo")]
        )
    hub.user("ada")
    hub.forget_requests()

    def incidents():
        found = hub.incoming(table, "IncidentOn")
        return [hub.aspect(urn, "incidentInfo")["status"]["state"] for urn in found]

    assert reader.follow("Connect") == [0, 0]
    assert reader.follow("Look, in shadow mode") == [0] * 6
    assert "Owners: bo" in reader.printed["tidegate impact shop.raw.orders"]
    assert writes_to(hub) == []
    assert list(gitea.branches(repository)) == ["main"]

    assert reader.follow("Go live") == [0, 0, 3, 0]
    assert writes_to(hub)
    [pull] = gitea.pull_requests(repository)
    assert (hub.tags(table), incidents()) == ([PENDING], ["ACTIVE"])
    assert gitea.read(repository, "report.sql").decode() == BROKEN

    no_token = run_in_process(monkeypatch, "reject", reader.values["RUN"])
    assert (no_token.code, "tidegate token create" in no_token.stderr) == (2, True)

    async def next_poll():
        """Brought forward, as a webhook does it."""
        run = (await Client.connect(temporal.address)).get_workflow_handle(reader.values["RUN"])
        await run.signal("wake")
        await asyncio.wait_for(run.result(), 90)

    gitea.merge(repository, pull["number"])
    asyncio.run(next_poll())
    assert reader.follow("Merge") == [0, 0]
    assert (hub.tags(table), incidents()) == ([], ["RESOLVED"])
    assert gitea.read(repository, "report.sql").decode() == REPAIRED
    assert reader.unread == []
