"""Logs go to stderr: readable on a terminal, JSON lines anywhere else.

Whatever libraries say, and whatever Python would print by itself, takes the same way.
"""

import asyncio
import logging
import sys
import threading
from collections.abc import Mapping
from typing import Any

import structlog
from temporalio.exceptions import ApplicationError

from tidegate.config import Settings
from tidegate.core.errors import TidegateError
from worker.redaction import Redactor

_LOGGED_BY_THE_GUARD = (ApplicationError, asyncio.CancelledError)

log = structlog.get_logger()


def configure_logs(settings: Settings | None = None) -> None:
    """Without settings, it serves to report that they cannot be read."""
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
    """One of our own errors explains itself, also where a library has wrapped it."""
    for each in (error, error and error.__cause__):
        if isinstance(each, TidegateError):
            return {"error": str(each)}
    return {"exc_info": error}


def _context(record: logging.LogRecord) -> dict[str, Any]:
    """What Temporal calls a workflow id is our run id. Its own run id is an execution's."""
    details: Mapping[str, Any] = {}
    if core := getattr(record, "temporal_log", None):
        details = core.fields
    about = getattr(record, "temporal_workflow", None) or getattr(record, "temporal_activity", None)
    run_id = (about or details).get("workflow_id")
    return {key: value for key, value in (("run_id", run_id), ("temporal", details)) if value}
