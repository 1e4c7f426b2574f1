"""The servers and the worker, each in a process of its own, and runs on them."""

import asyncio
import os
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import psutil

from devstack import binaries, processes
from devstack.gitea import GiteaServer
from devstack.processes import Process, free_port, local_url, status_of
from devstack.temporal import TemporalServer
from starter.client.detection import detect_drift
from starter.client.launch import launch
from starter.client.runs import open_run_client
from tests.benchmarks.runs.recording import Record, recording, starting
from tests.support.datahub import TOKEN, DataHub, dataset_urn, schema_metadata
from tests.support.servers import Gitea
from tests.support.world import BEFORE, RENAMED, toml
from tidegate.config import load_settings
from tidegate.config.settings import Timing

ROOT = Path(__file__).parents[3]
REPORT = "reports/orders.sql"
FILES = {
    REPORT: "select id, amount\nfrom raw.orders\nwhere amount > 0\n",
    **{f"reports/other_{n}.sql": f"select id, total\nfrom raw.other_{n}\n" for n in range(19)},
}
_QUIET_CORES = 0.15
# Long enough for a create with an unknown outcome to settle.
_STALL_SECONDS = 2 * Timing().settle.total_seconds()


@dataclass(frozen=True)
class Drift:
    database: str
    run_id: str
    fingerprint: str


def orders_in(database):
    return dataset_urn(f"{database}.raw.orders")


class Stack:
    """Every run is about `raw.orders` in a database of its own, so all share one repository."""

    def __init__(self, folder):
        self.folder = folder
        self.record = Record(folder / "calls.jsonl")
        self.processes = {}
        self.waiting = []
        self._ports, self._databases = set(), 0

    def start_servers(self):
        temporal = TemporalServer(self.folder / "temporal", *self._free(2), durable=False)
        gitea = GiteaServer(self.folder / "gitea", *self._free(1))
        readiness = {"Temporal": temporal.ready, "Gitea": gitea.ready}
        self.processes["Temporal"] = temporal.start(
            binaries.find(binaries.TEMPORAL), self.folder / "temporal.log"
        )
        urls = {}
        for name, port in zip(("DataHub", "Jira"), self._free(2), strict=True):
            urls[name] = local_url(port)
            readiness[name] = lambda url=urls[name]: status_of(url) is not None
            self.python(name, f"devstack.standins.{name.lower()}", "--port", str(port))
        self.processes["Gitea"] = gitea.start(
            binaries.find(binaries.GITEA), self.folder / "gitea.log"
        )
        for name, ready in readiness.items():
            self.processes[name].wait_until(ready)
        self.gitea, self.datahub = Gitea(gitea), DataHub(urls["DataHub"], TOKEN, is_standin=True)
        self.repository = self.gitea.create_repository(FILES)
        self._owner = self.datahub.user("owner")
        self._configure(temporal.address, urls["Jira"])

    def _configure(self, temporal, jira):
        repository = {"name": self.repository, "url": self.gitea.url, "dialect": "postgres"}
        config = {
            "mode": "live",
            "data_dir": self.folder / "data",
            "datahub": {"url": self.datahub.url, "write_allowlist": ["*"]},
            "temporal": {"address": temporal},
            "approval": {"approvers": ["dev"], "accept_claims": True},
            # The interval that the default timing backs off to.
            "timing": {"poll": f"{Timing().poll_max.seconds}s"},
            # As deployed: with a port, the worker also keeps counting the open runs.
            "worker": {"port": 0},
            "repositories": [repository],
            "jira": {"url": jira, "project": "DATA", "email": "tidegate@example.com"},
        }
        config["jira"]["token_env"] = "STANDIN_TOKEN"
        path = self.folder / "tidegate.toml"
        path.write_text("".join(f"{key} = {toml(value)}\n" for key, value in config.items()))
        os.environ.update(
            TIDEGATE_CONFIG=str(path), DATAHUB_GMS_TOKEN=TOKEN, GITEA_TOKEN=self.gitea.token
        )
        self.settings = load_settings()

    def python(self, name, module, *arguments):
        command = [sys.executable, "-m", module, *arguments]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        log = self.folder / f"{name.lower()}.log"
        self.processes[name] = Process.start(name, command, log, environment)
        return self.processes[name]

    def _free(self, count):
        for _ in range(count):
            self._ports.add(port := free_port(taken=self._ports))
            yield port

    def new_databases(self, count):
        """Each has a table `raw.orders` whose column `amount` has just been renamed."""
        names = [f"shop_{self._databases + number:05}" for number in range(count)]
        self._databases += count
        owners = {"owners": [{"owner": self._owner, "type": "TECHNICAL_OWNER"}]}
        for aspects in (
            {"schemaMetadata": schema_metadata(BEFORE), "ownership": owners},
            {"schemaMetadata": schema_metadata(RENAMED), "status": {"removed": False}},
        ):
            self.datahub.put_many({orders_in(name): aspects for name in names})
        return names

    async def start(self, database):
        """What `tidegate drift DATASET` does to start a run."""
        starting.set(database)
        found = await detect_drift(self.directory, orders_in(database), (), None)
        launched = await launch(self.directory, found.request)
        assert launched.is_new
        return Drift(database, launched.run_id, found.request.key.fingerprint)

    async def run(self, databases):
        """Starts a run for each, all at once. Returns when all are waiting for approval."""
        drifts = await asyncio.gather(*map(self.start, databases))
        pending, progressed = list(drifts), time.monotonic()
        while pending:
            run = await self.directory.get(pending[-1].run_id)
            assert not run.state.is_end, f"{run.id} has ended: {run.ending}"
            if run.state == "waiting":
                assert run.ticket, f"{run.id} has no ticket"
                assert run.repo_change(self.repository).is_open, f"{run.id} has no pull request"
                pending.pop()
                progressed = time.monotonic()
            else:
                stalled = time.monotonic() - progressed > _STALL_SECONDS + len(drifts)
                assert not stalled, f"{run.id} is still {run.state} ({run.trouble})"
                await asyncio.sleep(1)
        self.waiting += drifts
        return drifts

    async def warm_up(self):
        if not self.waiting:
            await self.run(self.new_databases(1))

    async def history(self, run_id):
        return await self.directory.temporal.get_workflow_handle(run_id).fetch_history()

    def cpu_seconds(self):
        """By process, each with the children that it has waited for."""
        pids = {name: process.pid for name, process in self.processes.items()}
        pids["this process"] = os.getpid()
        return {name: sum(psutil.Process(pid).cpu_times()[:4]) for name, pid in pids.items()}

    async def quiet(self):
        """Gitea goes on working after a push, and the next measurement must not pay for that."""
        for _ in range(120):
            before = sum(self.cpu_seconds().values())
            await asyncio.sleep(0.5)
            if sum(self.cpu_seconds().values()) - before <= _QUIET_CORES * 0.5:
                return


@asynccontextmanager
async def running_stack():
    # Nothing in the caller's environment may lead a run to a real service.
    ours = ("TIDEGATE_", "TEMPORAL_", "DATAHUB_")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(ours)}
    async with AsyncExitStack() as undo:
        folder = Path(undo.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
        environment |= {"STANDIN_TOKEN": TOKEN, "TEMPORAL_CONFIG_FILE": os.devnull}
        undo.enter_context(patch.dict(os.environ, environment, clear=True))
        stack = Stack(folder)
        undo.callback(lambda: processes.stop(stack.processes.values()))
        stack.start_servers()
        # First, so that the worker drains while Temporal is still there.
        worker = stack.python("worker", f"{__package__}.recording", str(stack.record.path))
        undo.callback(processes.stop, [worker])
        stack.python("bare worker", f"{__package__}.bare", stack.settings.temporal.address)
        worker.wait_until(lambda: "worker_ready" in worker.output())
        for each in recording(stack.record.path):
            undo.enter_context(each)
        stack.directory = await undo.enter_async_context(open_run_client(stack.settings))
        yield stack
