"""Child processes that leave nothing running behind them."""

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
    return {name: os.environ[name] for name in names if name in os.environ}


class Abandoned(BaseException):
    """Nobody waits for this work any more. Like a cancellation, it is not to be caught."""


@dataclass
class _Family:
    children: set[int] = field(default_factory=set)
    abandoned: bool = False


_everyone = _Family()
_family: ContextVar[_Family] = ContextVar("family", default=_everyone)


@contextmanager
def process_group(argv: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A process with no terminal to prompt on. Leaving the block kills it and its children."""
    family = _family.get()
    if family.abandoned:
        raise Abandoned
    with subprocess.Popen(argv, start_new_session=True, **options) as process:
        try:
            family.children.add(process.pid)
            _everyone.children.add(process.pid)
            if not family.abandoned:
                yield process
        finally:
            family.children.discard(process.pid)
            _everyone.children.discard(process.pid)
            _kill([process.pid])
    if family.abandoned:  # we killed it, so how it ended says nothing
        raise Abandoned


@contextmanager
def children_end_on_cancellation() -> Iterator[None]:
    """A cancelled task leaves its threads running. This ends what they started, and so them."""
    family = _Family()
    before = _family.set(family)
    try:
        yield
    except asyncio.CancelledError:
        family.abandoned = True
        _kill(family.children)
        raise
    finally:
        _family.reset(before)


def kill_all_children() -> None:
    _kill(_everyone.children)


def _kill(groups: Iterable[int]) -> None:
    for group in tuple(groups):
        # macOS answers with PermissionError when only zombies are left.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
