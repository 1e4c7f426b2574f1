"""Runs a configured command in a checkout. This limits accidents; it is no sandbox."""

import os
import re
import selectors
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from tidegate.clients.processes import (
    NETWORK_VARIABLES,
    inherited,
    process_group,
    require_repository_permit,
)
from tidegate.core.errors import SetupError
from tidegate.core.value import Value
from tidegate.core.wording import printable

MAX_OUTPUT = 4_000
_KEPT_BYTES = 64 * 1024
_SHORTEST_SECRET = 6
_POLL_SECONDS = 0.05
_ALWAYS_PASSED = ("HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class CommandResult(Value):
    """How a repository's command ended."""

    ok: bool
    summary: str
    """One sentence, such as "dbt build exited with status 1."."""
    output: str
    """The end of what it printed, with the values of the named variables masked."""


def run_repository_command(
    argv: Sequence[str],
    folder: Path,
    timeout: timedelta,
    extra_env_names: Collection[str] = (),
    secret_names: Collection[str] = (),
    variables: Mapping[str, str] | None = None,
) -> CommandResult:
    """Run `argv` in `folder`, with no shell and few variables.

    `secret_names` are the variables that hold our own tokens, which it is never given.
    """
    require_repository_permit()
    if exposed := sorted(set(extra_env_names) & set(secret_names)):
        raise SetupError(
            f"`command_env` names {exposed[0]}, which holds one of tidegate's own tokens.",
            "Give the command a token of its own, under another name.",
        )
    environment = inherited(*_ALWAYS_PASSED, *NETWORK_VARIABLES, *extra_env_names)
    environment.update(variables or {})
    environment["PATH"] = _search_path()
    command = shlex.join(argv)
    try:
        with process_group(
            [_locate(argv[0], folder), *argv[1:]],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            tail = _follow(process, timeout)
            status = process.poll()
    except OSError as error:
        raise SetupError(
            f"{command} cannot be started ({error.strerror}).",
            "Check that the program is executable and that its first line names an interpreter.",
        ) from None
    return CommandResult(
        ok=status == 0,
        summary=f"{command} {_ending(status, timeout)}.",
        output=_readable(tail, inherited(*extra_env_names, *secret_names)),
    )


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


def _readable(tail: bytes, private: dict[str, str]) -> str:
    text = _COLOUR.sub("", tail.decode(errors="replace"))
    for name in sorted(private, key=lambda name: -len(private[name])):
        if len(value := private[name].strip()) >= _SHORTEST_SECRET:
            text = text.replace(value, f"${name}")
    text = printable(text).rstrip()
    return text if len(text) <= MAX_OUTPUT else "…" + text[1 - MAX_OUTPUT :]
