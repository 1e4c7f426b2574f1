"""The local stack: its servers, its worker, and the folder that remembers them."""

import hashlib
import os
import secrets
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import httpx
from pydantic import BaseModel, ValidationError

from devstack import binaries, configuration, processes, sign_in
from devstack.binaries import Progress
from devstack.files import locked, write_private
from devstack.gitea import BOT, PERSON, GiteaServer, GiteaUser
from devstack.processes import Process, local_url, status_of
from devstack.temporal import TemporalServer
from devstack.tools import proxy_exemption, tool_environment
from tidegate.config import load_settings
from tidegate.core.errors import BadInput, SetupError, Unavailable
from tidegate.core.urns import user_urn

DEFAULT_FOLDER = Path(".tidegate/dev")
_STATE_FILE = "stack.json"
_WEBHOOK_TOKEN_FILE = "webhook.token"
_PORTS_OF = {
    "datahub": ("datahub",),
    "jira": ("jira",),
    "temporal": ("temporal", "temporal_ui"),
    "gitea": ("gitea",),
}
# These would lead a command on the stack to the user's real services.
_REAL_SERVICE_VARIABLES = (
    "TEMPORAL_",
    "DATAHUB_GMS_",
    "STANDIN_",
    "TIDEGATE_DATA_DIR",
    "TIDEGATE_WAREHOUSE__",
    "TIDEGATE_DATAHUB__URL",
    "TIDEGATE_DATAHUB__TOKEN",
    "TIDEGATE_JIRA__",
    "TIDEGATE_SERVICE__",
    "TIDEGATE_STORE__",
    "TIDEGATE_TEMPORAL__",
    "TIDEGATE_TOKEN",
)


class StackState(BaseModel):
    """What a stack saves between commands: its ports and processes."""

    ports: dict[str, int] = {}
    processes: dict[str, Process] = {}
    configurations: dict[str, str] = {}
    """The digest of the file that the worker, and the service, read."""


def default_folder() -> Path:
    """The stack that TIDEGATE_CONFIG belongs to, if it belongs to one."""
    config = os.environ.get("TIDEGATE_CONFIG")
    if config and Path(config).with_name(_STATE_FILE).is_file():
        return Path(config).parent
    return DEFAULT_FOLDER


class Stack:
    """Starts, stops and describes the local stack that is kept in one folder."""

    def __init__(self, folder: Path, report: Progress = lambda _: None) -> None:
        self.folder = folder.expanduser().resolve()
        self.config = self.folder / "tidegate.toml"
        self._state_file = self.folder / _STATE_FILE
        self._token_file = self.folder / "service.token"
        self._report = report
        self._state = StackState()
        self._abandoned = threading.Event()

    @property
    def temporal(self) -> TemporalServer:
        ports = self._state.ports
        return TemporalServer(self.folder / "temporal", ports["temporal"], ports["temporal_ui"])

    @property
    def gitea(self) -> GiteaServer:
        return GiteaServer(self.folder / "gitea", self._state.ports["gitea"])

    @property
    def person(self) -> GiteaUser:
        """Gitea's API, signed in as the person."""
        return GiteaUser(self.gitea.url, self.gitea.token(PERSON))

    @property
    def datahub_url(self) -> str:
        return self._url("datahub")

    @property
    def env(self) -> dict[str, str]:
        """What a shell exports to use the stack. These replace any that name real services."""
        return {
            "TIDEGATE_CONFIG": str(self.config),
            "DATAHUB_GMS_URL": self.datahub_url,
            "DATAHUB_GMS_TOKEN": "unchecked",
            "TEMPORAL_ADDRESS": self.temporal.address,
            "TEMPORAL_NAMESPACE": "default",
            "GITEA_TOKEN": self.gitea.token(BOT),
            "JIRA_TOKEN": self._token(configuration.JIRA_TOKEN_FILE),
            "TIDEGATE_WEBHOOK_TOKEN": self._token(_WEBHOOK_TOKEN_FILE),
            **proxy_exemption(),
        }

    def command_environment(self) -> dict[str, str]:
        """The whole environment of a tidegate command that works on the stack."""
        return _inherited_environment() | self.env

    def summary(self) -> dict[str, object]:
        """The stack's addresses, logins and process ids, for --json."""
        return {
            "dir": str(self.folder),
            "config": str(self.config),
            "env": self.env,
            "temporal_ui": self.temporal.ui_url,
            "datahub_url": self.datahub_url,
            "gitea_url": self.gitea.url,
            "gitea_user": PERSON,
            "gitea_password": self.gitea.password(PERSON),
            "gitea_token": self.gitea.token(PERSON),
            "jira_url": self._url("jira"),
            **self._service_access(),
            "pids": {name: found.pid for name, found in self._running().items()},
        }

    def places(self, run_id: str | None = None) -> dict[str, str]:
        """The addresses to open in a browser, by name, with how to sign in."""
        login = f"sign in as {PERSON}, password {self.gitea.password(PERSON)}"
        link = self.sign_in_link(run_id)
        return {
            **({"Review page": f"{link} ({sign_in.TERMS})"} if link else {}),
            "Temporal": self.temporal.ui_url,
            "Gitea": f"{self.gitea.url} ({login})",
            "DataHub stand-in": self.datahub_url,
            "Jira stand-in": self._url("jira"),
        }

    def sign_in_link(self, run_id: str | None = None) -> str | None:
        """A new link that signs the person in once, and opens a run. None without the service."""
        if "service" not in self._running():
            return None
        store_url = load_settings(self.config).store_url
        return sign_in.new_link(self._url("service"), store_url, self._token_file, run_id)

    def up(self, *, worker: bool = True, service: bool = False) -> None:
        """Starts whatever is not running. If any of that fails, all of it is stopped again."""
        self._claim_folder()
        with self._locked():
            already = set(self._running().values())
            try:
                self._start_servers()
                self._ensure_tidegate(worker=worker, service=service)
            except BaseException:
                processes.stop(set(self._state.processes.values()) - already)
                raise

    def start_beside(self, name: str, module: str, *options: str) -> Process:
        """Run a further server, which then stops with the stack."""
        command = [sys.executable, "-P", "-m", module, *options]
        start = partial(Process.start, f"The {name}", command, env=tool_environment())
        with self._locked():
            return self._start(name, start)

    def stop(self, *names: str) -> None:
        """Stop these processes, one after the other."""
        for name in names:
            processes.stop([self._state.processes[name]])

    def abandon(self) -> None:
        """Makes an `up` in another thread give up, instead of waiting for its servers."""
        self._abandoned.set()

    def down(self) -> list[str]:
        """Stops everything, keeps the data, and returns the names of what was running."""
        if not self._state_file.is_file():
            return []
        with self._locked():
            running = list(self._running())
            # The worker goes first, so that it can hand its work back to Temporal.
            if worker := self._state.processes.get("worker"):
                processes.stop([worker])
            processes.stop(self._state.processes.values())
            self._state.processes = {}
            self._save()
        return running

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Holds a running stack. Afterwards its worker and service have the current settings."""
        not_up = SetupError(
            f"No stack is running in {self.folder}.",
            "Start it with `tidegate dev up`, or name its folder with --dir.",
        )
        if not self._state_file.is_file():
            raise not_up
        with self._locked():
            if not (self._running().keys() >= _PORTS_OF.keys() and self.config.exists()):
                raise not_up
            yield
            self._ensure_tidegate()

    def _claim_folder(self) -> None:
        if self._state_file.is_file():
            return
        reserved = ("tidegate.toml", "data", "logs", "projects", *_PORTS_OF)
        try:
            if clash := next((name for name in reserved if (self.folder / name).exists()), None):
                if self._state_file.is_file():
                    return  # another `up` got there first
                raise BadInput(
                    f"{self.folder} is not a stack's folder, and already holds `{clash}`.",
                    "Give --dir a new or empty folder.",
                )
            self.folder.mkdir(parents=True, exist_ok=True)
            if not any(self.folder.iterdir()):
                (self.folder / ".gitignore").write_text("*\n")
        except OSError as error:
            raise self._unwritable(error) from error

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with ExitStack() as held:
            try:
                held.enter_context(locked(self.folder / "stack.lock"))
                if self._state_file.exists():
                    self._state = StackState.model_validate_json(self._state_file.read_bytes())
            except OSError as error:
                raise self._unwritable(error) from error
            except ValidationError:
                raise SetupError(
                    f"{self._state_file} is damaged, or not a stack's.",
                    "Give --dir another folder.",
                ) from None
            yield

    def _unwritable(self, error: OSError) -> BadInput:
        return BadInput(
            f"The stack cannot be kept in {self.folder} ({error.strerror}).",
            "Give --dir a folder that you may write to.",
        )

    def _running(self) -> dict[str, Process]:
        return {name: found for name, found in self._state.processes.items() if found.running}

    def _start_servers(self) -> None:
        missing = [name for name in _PORTS_OF if name not in self._running()]
        # A server that died may have left children behind, holding its files.
        processes.stop(found for name, found in self._state.processes.items() if name in missing)
        with ThreadPoolExecutor() as pool:
            find = partial(binaries.find, report=self._report)
            temporal, gitea = pool.map(find, (binaries.TEMPORAL, binaries.GITEA))
        self._choose_ports(missing)
        jira = {"STANDIN_TOKEN": self._token(configuration.JIRA_TOKEN_FILE)}
        starters: dict[str, Callable[[Path], Process]] = {
            "datahub": partial(self._start_standin, "datahub", (), {}),
            "jira": partial(
                self._start_standin, "jira", ("--project", configuration.JIRA_PROJECT), jira
            ),
            "temporal": partial(self.temporal.start, temporal),
            "gitea": partial(self.gitea.start, gitea),
        }
        ready: dict[str, Callable[[], bool]] = {
            "datahub": lambda: status_of(f"{self.datahub_url}/config") == 200,
            "jira": lambda: status_of(self._url("jira")) is not None,
            "temporal": self.temporal.ready,
            "gitea": self.gitea.ready,
        }
        if missing:
            self._report(f"Starting {', '.join(missing)}; logs are in {self.folder / 'logs'}")
        for name in missing:
            self._start(name, starters[name])
        for name in _PORTS_OF:
            self._await(self._state.processes[name], ready[name])

    def _choose_ports(self, servers: list[str]) -> None:
        """Keeps each port that is still free, so that links in earlier runs go on working."""
        ports, moved = self._state.ports, {}
        idle = [] if "service" in self._running() else ["service"]
        for name in (*(port for server in servers for port in _PORTS_OF[server]), *idle):
            old = ports.pop(name, None)
            ports[name] = processes.free_port(old, taken=ports.values())
            if old and old != ports[name]:
                moved[old] = ports[name]
        self._save()
        if not self.config.exists():
            configuration.create(self.config, ports)
        elif moved:
            configuration.move_ports(self.config, moved)

    def _start_standin(
        self, name: str, options: tuple[str, ...], env: dict[str, str], log: Path
    ) -> Process:
        state = self.folder / name / "state"
        state.parent.mkdir(exist_ok=True)
        command = [sys.executable, "-P", "-m", f"devstack.standins.{name}", *options]
        command += ["--port", str(self._state.ports[name]), "--state", str(state)]
        return Process.start(f"The {name} stand-in", command, log, _inherited_environment() | env)

    def _ensure_tidegate(self, *, worker: bool = False, service: bool = False) -> None:
        """Start the worker or service if asked to, or if it runs on an earlier configuration."""
        digest, running = hashlib.sha256(self.config.read_bytes()).hexdigest(), self._running()
        due = [
            name
            for name, wanted in {"worker": worker, "service": service}.items()
            if (self._state.configurations.get(name) != digest if name in running else wanted)
        ]
        if not (due or service):
            return
        settings = load_settings(self.config)  # a faulty edit must not cost the worker that runs
        processes.stop(old for name, old in self._state.processes.items() if name in due)
        started = {name: self._start_tidegate(name, digest) for name in due}
        self._ensure_person()
        if service:
            sign_in.ensure_token(settings.store_url, self._token_file)
        if new := started.get("worker"):
            self._await(new, lambda: "worker_ready" in started["worker"].output())
        if new := started.get("service"):
            self._await(new, lambda: status_of(f"{self._url('service')}/healthz") == 200)

    def _start_tidegate(self, name: str, configuration_digest: str) -> Process:
        self._report(f"Starting the {name}")
        self._state.configurations[name] = configuration_digest
        command = [sys.executable, "-P", "-m", "starter"]
        if name == "service":
            command += ["serve", "--port", str(self._state.ports[name])]
        else:
            command += ["worker"]
        env = self.command_environment()
        return self._start(name, partial(Process.start, f"The {name}", command, env=env))

    def _ensure_person(self) -> None:
        """Make the person a user in DataHub, since nobody else's token or review counts."""
        url = f"{self.datahub_url}/openapi/v3/entity/corpuser?async=false"
        body = [{"urn": user_urn(PERSON), "corpUserKey": {"value": {"username": PERSON}}}]
        try:
            # Plain HTTP on loopback, so no certificates need loading.
            httpx.post(url, json=body, timeout=30, trust_env=False, verify=False).raise_for_status()
        except httpx.HTTPError as error:
            raise Unavailable(
                f"The DataHub stand-in did not take the user {PERSON} ({error}).",
                "Run `tidegate dev up` again.",
            ) from error

    def _service_access(self) -> dict[str, str]:
        if "service" not in self._running():
            return {}
        return {"service_url": self._url("service"), "service_token": self._token_file.read_text()}

    def _await(self, process: Process, ready: Callable[[], bool]) -> None:
        process.wait_until(lambda: self._abandoned.is_set() or ready())
        if self._abandoned.is_set():
            raise Unavailable("The stack's start was abandoned.")

    def _start(self, name: str, starter: Callable[[Path], Process]) -> Process:
        process = self._state.processes[name] = starter(self.folder / "logs" / f"{name}.log")
        self._save()
        return process

    def _token(self, file: str) -> str:
        path = self.folder / file
        if not path.exists():
            write_private(path, secrets.token_hex(16))
        return path.read_text()

    def _url(self, name: str) -> str:
        return local_url(self._state.ports[name])

    def _save(self) -> None:
        write_private(self._state_file, self._state.model_dump_json(indent=2))


def _inherited_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in tool_environment().items()
        if not name.startswith(_REAL_SERVICE_VARIABLES)
    }
