"""What every story shares: the stack with the shop on it, and tidegate's command line."""

import io
import json
import shlex
import sys
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import httpx

from devstack import configuration, tools
from devstack.demo.warehouse import Shop
from devstack.gitea import PERSON
from devstack.projects.dbt_project import read_artifacts
from devstack.projects.folder import read_project
from devstack.projects.ingestion import ingest
from devstack.projects.metadata import Metadata
from devstack.projects.pushing import BRANCH, push
from devstack.stack import Stack
from tidegate.errors import TidegateError
from tidegate.model.runs import State

REPOSITORY = f"{PERSON}/shop"
_RUN_SECONDS = 120

Json = dict[str, Any]


class Narrator(Protocol):
    def step(self, title: str) -> AbstractContextManager[None]: ...

    def tell(self, text: str, style: str | None = None) -> None:
        """A line under the current step. May be called from any thread."""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise TidegateError(f"The demo failed: {otherwise}")


@dataclass(frozen=True)
class Stage:
    stack: Stack
    shop: Shop
    narrator: Narrator
    background: Executor

    @property
    def _workspace(self) -> Path:
        return self.stack.folder / "projects" / "shop"

    def start_stack(self) -> None:
        """Everything that needs no metadata: the servers, the repository and the worker."""
        self.stack.up(worker=False)
        project = read_project(self.shop.folder, self.stack.folder)
        self.stack.person.ensure_repository(project.name)
        push(project, self.stack.person, REPOSITORY, self._workspace)
        configuration.register(self.stack.config, REPOSITORY, self.stack.gitea.url, "duckdb")
        self.stack.up(worker=True)

    def describe_shop(self) -> Metadata:
        metadata = Metadata()
        self.shop.document(self._workspace / "target")
        read_artifacts(self._workspace / "target", metadata)
        expect(metadata.tables, "dbt's catalog lists no table.")
        return metadata

    def ingest(self, metadata: Metadata) -> None:
        ingest(metadata, self.stack, self._workspace)

    def tidegate(self, *arguments: str, shown: bool = True) -> Json:
        """Runs a command as a user would. Needing a person is an answer, not a failure."""
        if shown:
            self.narrator.tell(f"$ tidegate {shlex.join(arguments)}", "cyan")
        command = [sys.executable, "-P", "-m", "starter", *arguments, "--json"]
        done = tools.run(command, self.stack.folder, self.stack.command_environment())
        said = done.stderr.strip().rpartition("\n")[2]
        expect(done.returncode in (0, 3), f"`tidegate {arguments[0]}` said: {said}")
        return dict(json.loads(done.stdout))

    def await_run(self, run_id: str, reached: Callable[[State], bool]) -> Json:
        deadline = time.monotonic() + _RUN_SECONDS
        while True:
            run = self.tidegate("show", run_id, shown=False)
            if reached(State(run["state"])):
                return run
            expect(time.monotonic() < deadline, f"the run is still {run['state']}.")
            time.sleep(0.5)

    def pull(self) -> None:
        """Brings the shop's folder up to its repository's default branch."""
        archive = self.stack.person.call("GET", f"/repos/{REPOSITORY}/archive/{BRANCH}.zip")
        # The archive's top folder has the repository's name, as the shop's has.
        zipfile.ZipFile(io.BytesIO(archive.content)).extractall(self.shop.folder.parent)

    def aspect(self, urn: str, name: str) -> Json:
        """Read straight from DataHub, so that tidegate is not its own witness."""
        url = f"{self.stack.datahub_url}/openapi/v3/entity/{urn.split(':')[2]}/batchGet"
        try:
            answer = httpx.post(url, json=[{"urn": urn, name: {}}], timeout=30, trust_env=False)
            entities = answer.raise_for_status().json()
        except httpx.HTTPError as error:
            raise TidegateError(f"The DataHub stand-in did not give {name}: {error}") from error
        return dict(entities[0].get(name, {}).get("value", {})) if entities else {}
