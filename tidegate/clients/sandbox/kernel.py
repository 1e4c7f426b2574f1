"""Confines a command with what Linux allows without namespaces, and so inside a container too.

A non-dumpable process cannot be read through /proc, except with capabilities, which the command
therefore loses. Landlock extends that to every process outside the command, such as git.
"""

import ctypes
import os
import stat
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from tidegate.clients.sandbox.launch import Launch

FILE_CAPABILITIES = {"CAP_CHOWN": 0, "CAP_DAC_OVERRIDE": 1, "CAP_FOWNER": 3, "CAP_FSETID": 4}
"""What root's commands keep, with each one's number."""

_SET_DUMPABLE, _SET_NO_NEW_PRIVILEGES, _GET_NO_NEW_PRIVILEGES = 4, 38, 39
_CAPABILITIES_VERSION = 0x20080522
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
# Landlock's first version forbids moving a file to another folder, which ordinary tools do.
_OLDEST_LANDLOCK, _LANDLOCK_WITH_TRUNCATE = 2, 3
_READ_AND_WRITE, _MAKE_REMOVE_AND_MOVE, _TRUNCATE = 0b110, 0x3FF0, 0x4000
_SYSTEM_FOLDERS = frozenset(map(Path, ("/", "/etc", "/run", "/var", "/var/lib")))

_libc = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None


def make_non_dumpable() -> bool:
    """Close this process's environment and memory to its user's other processes, if possible."""
    return _call("prctl", _SET_DUMPABLE, 0, 0, 0, 0) == 0


def children_may_trace() -> bool:
    """Whether a command would have root's capabilities, and so could read any process."""
    return os.geteuid() == 0 and _call("prctl", _GET_NO_NEW_PRIVILEGES, 0, 0, 0, 0) < 0


def has_landlock() -> bool:
    """Whether the kernel has a Landlock that ordinary tools can work under."""
    return _landlock_version() >= _OLDEST_LANDLOCK


def can_hide(path: Path) -> bool:
    """Whether Landlock can hide the path: it would also bar new files in every folder above."""
    return all(each in _SYSTEM_FOLDERS or not os.access(each, os.W_OK) for each in path.parents)


@contextmanager
def launch(argv: Sequence[str], hidden: Sequence[Path], *, landlock: bool) -> Iterator[Launch]:
    """Say how to start `argv` without privileges and, if asked for and present, under Landlock."""
    with ExitStack() as stack:
        ruleset = None
        if landlock and has_landlock():
            ruleset = stack.enter_context(_ruleset(set(filter(can_hide, hidden))))
        yield Launch(argv, {"preexec_fn": partial(_confine, ruleset)} if _libc else {})


def _confine(ruleset: int | None) -> None:
    """Runs between fork and exec, so it makes system calls and takes no lock."""
    # Without this, root would get its capabilities back from the next exec.
    _call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITIES_VERSION, 0))
    held = ctypes.create_string_buffer(24)
    _checked(_call("capget", header, held))
    kept = struct.unpack_from("I", held, 4)[0] & sum(1 << n for n in FILE_CAPABILITIES.values())
    _checked(_call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0)))
    if ruleset is not None:
        _checked(_call("syscall", _RESTRICT_SELF, ruleset, 0))


@contextmanager
def _ruleset(hidden: set[Path]) -> Iterator[int]:
    on_files = _READ_AND_WRITE | _TRUNCATE * (_landlock_version() >= _LANDLOCK_WITH_TRUNCATE)
    on_folders = on_files | _MAKE_REMOVE_AND_MOVE
    ruleset = _checked(_call("syscall", _CREATE_RULESET, struct.pack("Q", on_folders), 8, 0))
    with ExitStack() as stack:
        stack.callback(os.close, ruleset)
        for path in _all_but(hidden):
            with suppress(OSError):  # it has gone, or is closed to us anyway
                opened = os.open(path, os.O_PATH | os.O_NOFOLLOW)
                stack.callback(os.close, opened)
                rights = on_folders if stat.S_ISDIR(os.fstat(opened).st_mode) else on_files
                rule = struct.pack("=Qi", rights, opened)
                _call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
        yield ruleset


def _all_but(hidden: set[Path]) -> list[Path]:
    """Landlock only allows, so name everything beside the way down to each hidden path."""
    above = {parent for each in hidden for parent in each.parents}
    beside: set[Path] = set()
    for folder in above:
        with suppress(OSError):
            beside.update(folder.iterdir())
    return sorted(beside - above - hidden) if hidden else [Path("/")]


@cache
def _landlock_version() -> int:
    return _call("syscall", _CREATE_RULESET, 0, 0, _ASK_VERSION)


def _call(function: str, *arguments: object) -> int:
    if _libc is None:
        return -1
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    return int(_FUNCTIONS[function](*words))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


# Looked up now, since the dynamic loader may be locked after a fork.
_FUNCTIONS = {
    name: getattr(_libc, name) for name in ("prctl", "capget", "capset", "syscall") if _libc
}
