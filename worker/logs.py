"""Sends logs to stderr, without secrets: readable on a terminal, JSON lines anywhere else.

Whatever libraries say, and whatever Python would print by itself, takes the same way.
"""

import asyncio
import logging
import os
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import structlog
from structlog.typing import EventDict
from temporalio.exceptions import ApplicationError

from tidegate.config import Settings
from tidegate.config.secrets import Secret
from tidegate.core.errors import TidegateError

MASK = "[redacted]"
_SHORTEST = 6  # a shorter value also occurs in ordinary words
_PASSWORD_IN_URL = re.compile(r"://[^:/]*:(.+)@|[?&]password=([^&]+)")
_LOGGED_BY_THE_GUARD = (ApplicationError, asyncio.CancelledError)

log = structlog.get_logger()


def configure_logs(settings: Settings | None = None) -> None:
    """Set up all logging. Call it without settings to report that they cannot be read."""
    renderer: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if sys.stderr.isatty():
        # The default formatter prints local variables, and those may hold tokens.
        renderer = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    level = logging.getLevelNamesMapping()[settings.log_level.upper() if settings else "INFO"]
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            *([Redactor(settings)] if settings else []),
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    # Below warnings, libraries log whole URLs and payloads.
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[_Forwarder()], force=True)
    logging.captureWarnings(True)
    threading.excepthook = lambda crash: log.error("thread_crashed", exc_info=crash.exc_value)
    sys.unraisablehook = lambda lost: log.warning("error_ignored", exc_info=lost.exc_value)


class _Forwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if hasattr(record, "temporal_activity") and isinstance(error, _LOGGED_BY_THE_GUARD):
            return
        try:
            message = record.getMessage()
        except (TypeError, ValueError):
            message = str(record.msg)
        level = min(max(record.levelno // 10 * 10, logging.DEBUG), logging.CRITICAL)
        log.log(level, message.strip(), logger=record.name, **_fault(error), **_context(record))


def _fault(error: BaseException | None) -> dict[str, Any]:
    """Return an error's log fields. One of ours needs no traceback, even if it was wrapped."""
    for each in (error, error and error.__cause__):
        if isinstance(each, TidegateError):
            return {"error": str(each)}
    return {"exc_info": error}


def _context(record: logging.LogRecord) -> dict[str, Any]:
    """Return the run's log fields. Our run id is what Temporal calls a workflow id."""
    details: Mapping[str, Any] = {}
    if core := getattr(record, "temporal_log", None):
        details = core.fields
    about = getattr(record, "temporal_workflow", None) or getattr(record, "temporal_activity", None)
    run_id = (about or details).get("workflow_id")
    return {key: value for key, value in (("run_id", run_id), ("temporal", details)) if value}


class Redactor:
    """A structlog processor that masks the configured secrets, as a last resort.

    It follows secrets that are replaced, and remembers the old ones.
    """

    def __init__(self, settings: Settings) -> None:
        self._secrets = set(settings.secrets)
        if file := os.environ.get("PGPASSWORD_FILE"):
            self._secrets.add(Secret("PGPASSWORD", Path(file)))
        self._known = frozenset(_store_passwords(settings.store_url))

    def __call__(self, _logger: object, _level: str, event: EventDict) -> EventDict:
        self._known |= {value for each in self._secrets for value in each.to_mask()}
        values = sorted((v for v in self._known if len(v) >= _SHORTEST), key=len, reverse=True)
        return {key: _masked(value, values) for key, value in event.items()}


def _store_passwords(url: str) -> Iterator[str]:
    yield os.environ.get("PGPASSWORD", "")
    for found in _PASSWORD_IN_URL.finditer(url):
        written = found[1] or found[2]
        yield from (written, unquote(written))


def _masked(value: object, secrets: list[str]) -> object:
    match value:
        case None | bool() | int() | float():
            return value
        case Mapping():
            return {_masked(str(k), secrets): _masked(v, secrets) for k, v in value.items()}
        case list() | tuple():
            return [_masked(each, secrets) for each in value]
    text = str(value)
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text
