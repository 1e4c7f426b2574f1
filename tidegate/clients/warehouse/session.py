"""What the warehouses have in common."""

import time
from abc import ABC, abstractmethod
from enum import Enum
from typing import Any

from sqlglot import exp

from tidegate.config.warehouse import WarehouseSettings

LOGIN_SECONDS = 15

Row = tuple[Any, ...]


class Fault(Enum):
    TIMEOUT = "the time limit stopped the query; raise warehouse.timeout"
    FORBIDDEN = "the account may not read the relation; grant it SELECT"
    BAD_VALUE = "the query failed on a value in the data"
    REFUSED = "the warehouse refused the query"


class Unanswered(Exception):
    """A query gave no result. The driver's message is left out, because it may quote a cell."""

    def __init__(self, fault: Fault, code: str | None = None) -> None:
        super().__init__(f"{fault.value} ({code})" if code else fault.value)
        self.fault = fault


class Session(ABC):
    """One connection, whose queries share one time limit."""

    def __init__(self, settings: WarehouseSettings) -> None:
        self._dialect = settings.platform
        self._deadline = time.monotonic() + settings.timeout.total_seconds()

    def rows(self, query: exp.Select) -> list[Row]:
        seconds = self._deadline - time.monotonic()
        if seconds <= 0:
            raise Unanswered(Fault.TIMEOUT)
        return self._fetch(query.sql(self._dialect, comments=False), seconds)

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _fetch(self, sql: str, seconds: float) -> list[Row]: ...


def by_sqlstate(state: str | None) -> Unanswered:
    if state == "57014":
        return Unanswered(Fault.TIMEOUT)
    if state == "42501":
        return Unanswered(Fault.FORBIDDEN)
    fault = Fault.BAD_VALUE if state and state.startswith("22") else Fault.REFUSED
    return Unanswered(fault, state and f"SQLSTATE {state}")


def first_line(error: Exception) -> str:
    """Only for a failed login, which has seen no data."""
    return " ".join(str(error).strip().partition("\n")[0].split()).rstrip(".")
