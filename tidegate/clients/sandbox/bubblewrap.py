"""Confines a command with bubblewrap: it sees no other process, and nothing that is hidden.

The rest of the machine and the network stay as they are, since tools keep profiles, caches and
databases anywhere.
"""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

from tidegate.clients.sandbox.kernel import FILE_CAPABILITIES
from tidegate.clients.sandbox.launch import Launch

# Without --new-session the sandbox's first process stays in the group that we kill, and the
# kernel ends every other along with it.
_ISOLATION = (
    *("--unshare-pid", "--die-with-parent", "--bind", "/", "/", "--proc", "/proc"),
    *("--dev", "/dev", "--bind-try", "/dev/shm", "/dev/shm"),
)
_PROBE_SECONDS = 60


def command() -> tuple[str, ...] | None:
    """Return how to call bubblewrap, or None if it is missing or cannot make namespaces here."""
    folders = os.pathsep.join(each for each in os.get_exec_path() if Path(each).is_absolute())
    program = shutil.which("bwrap", path=folders)
    return _working_command(program) if program else None


@contextmanager
def launch(
    argv: Sequence[str], folder: Path, hidden: Sequence[Path], read_only: Sequence[Path]
) -> Iterator[Launch]:
    """Say how to start `argv` under bubblewrap, in `folder`."""
    call = command()
    assert call, "the caller has asked whether it works"
    with TemporaryFile() as status:

        def has_run() -> bool:
            status.seek(0)
            return b'"exit-code"' in status.read()

        reporting = ("--json-status-fd", str(status.fileno()))
        mounts = _mounts(folder.resolve(), hidden, read_only)
        options = {"pass_fds": [status.fileno()]}
        yield Launch([*call, *reporting, *mounts, "--", *argv], options, has_run)


def _mounts(folder: Path, hidden: Sequence[Path], read_only: Sequence[Path]) -> list[str]:
    # A mount point cannot be renamed. Otherwise one command could move a folder of secrets to
    # where the next finds it uncovered.
    above = {parent for each in hidden for parent in each.parents[:-1]}
    pinned = sorted(each for each in above if os.access(each.parent, os.W_OK))
    mounts: list[tuple[str | Path, ...]] = [("--bind", each, each) for each in pinned]
    mounts += (("--ro-bind", each, each) for each in read_only)
    mounts += (("--tmpfs", e) if e.is_dir() else ("--ro-bind", os.devnull, e) for e in hidden)
    if any(map(folder.is_relative_to, (*hidden, *read_only))):
        mounts.append(("--bind", folder, folder))
    return [str(word) for mount in (*mounts, ("--chdir", folder)) for word in mount]


@cache
def _working_command(program: str) -> tuple[str, ...] | None:
    ways: list[tuple[str, ...]] = [()]
    if os.geteuid() == 0:
        # Root could undo the mounts. It keeps its rights over other users' files where it can.
        kept = (word for name in FILE_CAPABILITIES for word in ("--cap-add", name))
        ways = [("--cap-drop", "ALL", *kept), ("--unshare-user", "--cap-drop", "ALL")]
    for way in ways:
        call = (program, *way, *_ISOLATION)
        with suppress(OSError, subprocess.SubprocessError):
            probe = [*call, "--json-status-fd", "1", "--", "/bin/sh", "-c", ":"]
            subprocess.run(probe, env={}, capture_output=True, timeout=_PROBE_SECONDS, check=True)
            return call
    return None
