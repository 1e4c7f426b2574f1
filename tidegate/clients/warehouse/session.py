"""A session with any warehouse: how one is opened, its time limit, and how a query can fail."""

import time
from abc import ABC, abstractmethod
from contextlib import closing
from enum import Enum
from importlib import import_module
from typing import Any

from sqlglot import exp

from tidegate.config.integrations import WarehouseSettings
from tidegate.core.errors import SetupError

LOGIN_SECONDS = 15

Row = tuple[Any, ...]


class QueryFault(Enum):
    """Why a query gave no result."""

    TIMEOUT = "the time limit stopped the query; raise warehouse.timeout"
    FORBIDDEN = "the account may not read the relation; grant it SELECT"
    BAD_VALUE = "the query failed on a value in the data"
    REFUSED = "the warehouse refused the query"


class Unanswered(Exception):
    """A query gave no result. The driver's message is left out, because it may quote a cell."""

    def __init__(self, fault: QueryFault, code: str | None = None) -> None:
        super().__init__(f"{fault.value} ({code})" if code else fault.value)
        self.fault = fault


class WarehouseSession(ABC):
    """One connection, whose queries share one time limit."""

    def __init__(self, settings: WarehouseSettings, connection: Any) -> None:
        self._connection = connection
        self._dialect = settings.platform
        self._deadline = time.monotonic() + settings.timeout.total_seconds()

    def rows(self, query: exp.Select) -> list[Row]:
        """Run a query in the time that is left, or raise Unanswered."""
        seconds = self._deadline - time.monotonic()
        if seconds <= 0:
            raise Unanswered(QueryFault.TIMEOUT)
        return self._fetch(query.sql(self._dialect, comments=False), seconds)

    def close(self) -> None:
        self._connection.close()

    @abstractmethod
    def _fetch(self, sql: str, seconds: float) -> list[Row]: ...


def error_for_sqlstate(state: str | None) -> Unanswered:
    """Return the error that a SQLSTATE code stands for."""
    if state == "57014":
        return Unanswered(QueryFault.TIMEOUT)
    if state == "42501":
        return Unanswered(QueryFault.FORBIDDEN)
    fault = QueryFault.BAD_VALUE if state and state.startswith("22") else QueryFault.REFUSED
    return Unanswered(fault, state and f"SQLSTATE {state}")


def first_line(error: Exception) -> str:
    """Return a driver's message in one line. Use it only for a login, which has seen no data."""
    return " ".join(str(error).strip().partition("\n")[0].split()).rstrip(".")


def connect(settings: WarehouseSettings) -> closing[WarehouseSession]:
    """Open a session, blocking. Each platform has a module here, and an extra, of its own name."""
    platform = settings.platform
    try:
        driver = import_module(f"{__package__}.{platform}")
    except ImportError as error:
        raise SetupError(
            f"The driver for {platform} is not installed.",
            f"Install tidegate with its `{platform}` extra: tidegate[{platform}].",
        ) from error
    return closing(driver.open_session(settings))
