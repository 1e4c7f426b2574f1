"""Background servers that outlive the command that started them, and can be found again."""

import os
import random
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from tidegate.core.errors import SetupError, Unavailable

HOST = "127.0.0.1"
_MARK_VARIABLE = "DEVSTACK_PROCESS"
_READY_SECONDS = 120.0
_GRACE_SECONDS = 10.0
# Below the range that systems give to outgoing connections, which could take a port from us.
_PORTS = range(15_000, 32_000)

# Our own children, kept so that they are reaped.
_children: dict[str, subprocess.Popen[bytes]] = {}


def free_port(preferred: int | None = None, taken: Container[int] = ()) -> int:
    """Find an unused local port, trying `preferred` first."""
    candidates = random.SystemRandom().sample(_PORTS, 200)
    for port in [preferred, *candidates] if preferred else candidates:
        with socket.socket() as probe, suppress(OSError):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((HOST, port))
            if port not in taken:
                return port
    raise Unavailable(f"No port on {HOST} is free.", "Stop some servers and try again.")


def local_url(port: int) -> str:
    """The HTTP address of a local port."""
    return f"http://{HOST}:{port}"


def go_environment() -> dict[str, str]:
    """Variables for servers written in Go, which would collect their small heaps all the time."""
    chosen = {name: os.environ[name] for name in ("GOGC", "GOMAXPROCS") if name in os.environ}
    return {"GOGC": "300"} | chosen


def status_of(url: str) -> int | None:
    """The status that a local server answers with, if it answers."""
    try:
        # Plain HTTP on loopback: loading certificates would cost more than the request.
        return httpx.get(url, timeout=2, trust_env=False, verify=False).status_code
    except httpx.TransportError:
        return None


@dataclass(frozen=True)
class Process:
    """A server and its children. A random mark tells it from a reused pid."""

    name: str
    pid: int
    mark: str
    log: Path
    log_start: int

    @classmethod
    def start(
        cls, name: str, command: Sequence[str | Path], log: Path, env: Mapping[str, str]
    ) -> "Process":
        """Start a command in a session of its own, appending its output to `log`."""
        mark = secrets.token_hex(8)
        if command[0] == sys.executable:  # a worker lets nobody read its environment
            command = [command[0], f"-X{_MARK_VARIABLE}={mark}", *command[1:]]
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as output:
            log_start = output.tell()
            try:
                child = subprocess.Popen(
                    command,
                    cwd=log.parent,
                    env={**env, _MARK_VARIABLE: mark},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except OSError as error:
                raise SetupError(
                    f"{command[0]} cannot be run ({error.strerror}).", "Repair or remove it."
                ) from error
        _children[mark] = child
        return cls(name, child.pid, mark, log, log_start)

    @property
    def running(self) -> bool:
        if child := _children.get(self.mark):
            return child.poll() is None
        return self._carries_mark(self.pid)

    def output(self) -> str:
        """What it has logged since it started."""
        with self.log.open("rb") as file:
            file.seek(self.log_start)
            return file.read().decode(errors="replace")

    def wait_until(self, ready: Callable[[], bool]) -> None:
        """Wait until `ready()` holds. Fails if the server stops or takes too long."""
        deadline = time.monotonic() + _READY_SECONDS
        while not ready():
            if not self.running:
                last_line = self.output().strip().rpartition("\n")[2][-300:] or "no output"
                raise Unavailable(
                    f"{self.name} stopped while starting ({last_line}).", f"See {self.log}."
                )
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"{self.name} was not ready after {_READY_SECONDS:.0f} s.", f"See {self.log}."
                )
            time.sleep(0.1)

    def tree(self) -> set[psutil.Process]:
        """The server and its descendants, also those that it left behind by dying."""
        found: set[psutil.Process] = set()
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                ours = self.running if pid == self.pid else self._left_behind(pid)
                if ours:
                    member = psutil.Process(pid)
                    found |= {member, *member.children(recursive=True)}
        return found

    def _left_behind(self, pid: int) -> bool:
        return os.getsid(pid) == self.pid and self._carries_mark(pid)

    def _carries_mark(self, pid: int) -> bool:
        try:
            process = psutil.Process(pid)
            return (
                f"-X{_MARK_VARIABLE}={self.mark}" in process.cmdline()
                or process.environ().get(_MARK_VARIABLE) == self.mark
            )
        except psutil.Error:
            return False


def stop(processes: Iterable[Process]) -> None:
    """Asks them all to end, then ends whatever is left."""
    processes = list(processes)
    members: set[psutil.Process] = set()
    for end in (psutil.Process.terminate, psutil.Process.kill):
        members = members.union(*(process.tree() for process in processes))
        for member in members:
            with suppress(psutil.NoSuchProcess):
                end(member)
        deadline = time.monotonic() + _GRACE_SECONDS
        while (members := set(filter(_alive, members))) and time.monotonic() < deadline:
            time.sleep(0.05)
    for process in processes:
        if child := _children.pop(process.mark, None):
            child.wait()


def _alive(member: psutil.Process) -> bool:
    try:
        return member.is_running() and member.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
