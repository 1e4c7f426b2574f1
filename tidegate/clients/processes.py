"""Starts child processes that leave nothing running, and bars them where they do not belong."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

NETWORK_VARIABLES = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"),
    *("GIT_SSL_CAINFO", "GIT_SSL_CAPATH"),
)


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


def _kill(groups: Iterable[int]) -> None:
    for group in tuple(groups):
        # macOS answers with PermissionError when only zombies are left.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)


_barred: ContextVar[str | None] = ContextVar("barred", default=None)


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
