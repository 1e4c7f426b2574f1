"""Runs git and repositories' commands as child processes that leave nothing running."""

import asyncio
import os
import re
import selectors
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from tidegate.clients.sandbox import Sandbox
from tidegate.core.errors import SetupError
from tidegate.core.value import Value
from tidegate.core.wording import headline, printable

NETWORK_VARIABLES = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"),
    *("GIT_SSL_CAINFO", "GIT_SSL_CAPATH"),
)
MAX_OUTPUT = 4_000
_KEPT_BYTES = 64 * 1024
_SHORTEST_SECRET = 6
_POLL_SECONDS = 0.05
_ALWAYS_PASSED = ("HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR")
_PASSWORD_IN_URL = re.compile(r"(://[^\s:/@]*:)[^\s/@]+@")
_NO_SECRETS = Sandbox()
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def inherited(*names: str) -> dict[str, str]:
    """Return those of these environment variables that are set."""
    return {name: os.environ[name] for name in names if name in os.environ}


class Abandoned(BaseException):
    """Nobody waits for this work any more. Like a cancellation, it is not to be caught."""


@dataclass
class _Children:
    pids: set[int] = field(default_factory=set)
    abandoned: bool = False


_all_children = _Children()
_task_children: ContextVar[_Children] = ContextVar("task_children", default=_all_children)
_barred: ContextVar[str | None] = ContextVar("barred", default=None)


@contextmanager
def process_group(argv: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start a process with no terminal to prompt on. Leaving the block kills all its group."""
    children = _task_children.get()
    if children.abandoned:
        raise Abandoned
    with subprocess.Popen(argv, start_new_session=True, **options) as process:
        try:
            children.pids.add(process.pid)
            _all_children.pids.add(process.pid)
            if not children.abandoned:
                yield process
        finally:
            children.pids.discard(process.pid)
            _all_children.pids.discard(process.pid)
            _kill([process.pid])
    if children.abandoned:  # we killed it, so how it ended says nothing
        raise Abandoned


@contextmanager
def children_end_on_cancellation() -> Iterator[None]:
    """Kill the processes started in this block if its task is cancelled.

    Cancelling a task leaves its threads running. This frees those that wait for a process.
    """
    children = _Children()
    before = _task_children.set(children)
    try:
        yield
    except asyncio.CancelledError:
        children.abandoned = True
        _kill(children.pids)
        raise
    finally:
        _task_children.reset(before)


def kill_all_children() -> None:
    """Kill every process group that is still running."""
    _kill(_all_children.pids)


@contextmanager
def barred_from_repositories(work: str) -> Iterator[None]:
    """Forbid checkouts and repository commands in this block, and in its threads and tasks."""
    before = _barred.set(work)
    try:
        yield
    finally:
        _barred.reset(before)


def require_repository_permit() -> None:
    """Raise if called inside `barred_from_repositories`."""
    if work := _barred.get():
        raise RuntimeError(f"{work} reached a repository's code, but is not marked as doing so")


class CommandResult(Value):
    """How a repository's command ended."""

    ok: bool
    summary: str
    """One sentence, such as "dbt build exited with status 1."."""
    output: str
    """The end of what it printed, with secrets and the values of the named variables masked."""


def run_repository_command(
    argv: Sequence[str],
    folder: Path,
    timeout: timedelta,
    extra_env_names: Collection[str] = (),
    sandbox: Sandbox = _NO_SECRETS,
    variables: Mapping[str, str] | None = None,
) -> CommandResult:
    """Run `argv` in `folder`, with no shell, few variables, and none of the sandbox's secrets."""
    require_repository_permit()
    if exposed := sorted(set(extra_env_names) & {each.variable for each in sandbox.secrets}):
        raise SetupError(
            f"`command_env` names {exposed[0]}, which holds one of tidegate's own tokens.",
            "Give the command a token of its own, under another name.",
        )
    environment = inherited(*_ALWAYS_PASSED, *NETWORK_VARIABLES, *extra_env_names)
    environment.update(variables or {})
    environment["PATH"] = _search_path()
    command = shlex.join(argv)
    try:
        with (
            sandbox.launch([_locate(argv[0], folder), *argv[1:]], folder) as launch,
            process_group(
                launch.argv,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                **launch.options,
            ) as process,
        ):
            tail = _follow(process, timeout)
            status = process.poll()
            never_ran = status == 1 and not launch.has_run()
    except OSError as error:
        raise _not_started(command, str(error.strerror)) from None
    private = {value: name for name, value in inherited(*extra_env_names).items()}
    output = _readable(tail, private | sandbox.secret_values())
    if never_ran:
        raise _not_started(command, headline(output, 300))
    summary = f"{command} {_ending(status, timeout)}."
    return CommandResult(ok=status == 0, summary=summary, output=output)


def _not_started(command: str, reason: str) -> SetupError:
    return SetupError(
        f"{command} cannot be started ({reason}).",
        "Check that the program is executable, that its first line names an interpreter, and that "
        "neither is in `data_dir`.",
    )


def _kill(groups: Iterable[int]) -> None:
    for group in tuple(groups):
        # macOS answers with PermissionError when only zombies are left.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)


def _search_path() -> str:
    """Return PATH and our own folder. Relative entries go: they find the repository's files."""
    folders = [*os.get_exec_path(), str(Path(sys.executable).parent)]
    return os.pathsep.join(folder for folder in folders if Path(folder).is_absolute())


def _locate(program: str, folder: Path) -> str:
    wanted = str(folder.absolute() / program) if os.sep in program else program
    if found := shutil.which(wanted, path=_search_path()):
        return found
    raise SetupError(
        f"The program {program!r} was not found, or is not executable.",
        "Install it where the worker runs, or correct the command in the configuration: "
        'it is a list of words, such as ["dbt", "build"].',
    )


def _follow(process: subprocess.Popen[bytes], timeout: timedelta) -> bytes:
    """Wait until the process ends or the time is up, and return the end of its output."""
    assert process.stdout is not None
    deadline = time.monotonic() + timeout.total_seconds()
    tail = b""
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while time.monotonic() < deadline:
            # A child left in the background keeps the pipe open, so its end is not waited for.
            ended = process.poll() is not None
            if selector.select(0 if ended else _POLL_SECONDS):
                chunk = os.read(process.stdout.fileno(), 16 * _KEPT_BYTES)
                tail = (tail + chunk)[-_KEPT_BYTES:]
                if not chunk:
                    selector.unregister(process.stdout)
            if ended:
                break
    return tail


def _ending(status: int | None, timeout: timedelta) -> str:
    if status is None:
        return f"was stopped at its time limit of {timeout.total_seconds():g} s"
    if status < 0:
        return f"was killed by signal {-status}"
    return f"exited with status {status}" if status else "passed"


def _readable(tail: bytes, private: Mapping[str, str]) -> str:
    """Clean the output, and put its variable's name in the place of each `private` value."""
    text = _COLOUR.sub("", tail.decode(errors="replace"))
    for value in sorted(private, key=len, reverse=True):
        if len(value.strip()) >= _SHORTEST_SECRET:
            text = text.replace(value.strip(), f"${private[value]}")
    text = printable(_PASSWORD_IN_URL.sub(r"\1***@", text)).rstrip()
    return text if len(text) <= MAX_OUTPUT else "…" + text[1 - MAX_OUTPUT :]
