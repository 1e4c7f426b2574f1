"""The first signal asks a process to stop, and the second ends it at once."""

import asyncio
import os
import signal
import threading
from datetime import timedelta
from typing import NoReturn

import structlog

from tidegate.clients.processes import kill_all_children

_TIDYING = timedelta(seconds=5)

log = structlog.get_logger()


def stop_on_signals(allowance: timedelta = timedelta(0)) -> asyncio.Event:
    """Return an event that the first SIGINT or SIGTERM sets.

    Five seconds after `allowance` has passed, the process ends whatever it is doing.
    """
    stop = asyncio.Event()

    def received(number: signal.Signals) -> None:
        if stop.is_set():
            _exit_now(128 + number, f"a second signal, {number.name}")
        stop.set()
        exit_after(allowance, 0)

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, received, number)
    return stop


def exit_after(allowance: timedelta, status: int) -> None:
    """End the process by force five seconds after `allowance`.

    Python would wait for its threads, and one that is parsing cannot be interrupted.
    """
    seconds = (allowance + _TIDYING).total_seconds()
    timer = threading.Timer(seconds, _exit_now, (status, f"still busy after {seconds:g} s"))
    timer.daemon = True
    timer.start()


def _exit_now(status: int, reason: str) -> NoReturn:
    log.warning("exiting_at_once", reason=reason)
    kill_all_children()
    os._exit(status)
