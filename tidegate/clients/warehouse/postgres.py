"""Sessions with PostgreSQL. Limits are set in each transaction, so they hold behind a pooler."""

import math
import re

import psycopg

from tidegate.clients.warehouse import session
from tidegate.clients.warehouse.session import LOGIN_SECONDS, Row, WarehouseSession
from tidegate.config.integrations import WarehouseSettings
from tidegate.core.errors import SetupError, Unavailable

_LIMITS = """
    select set_config('statement_timeout', %s, true),
           set_config('standard_conforming_strings', 'on', true)
"""
_LONGEST_MILLISECONDS = 2**31 - 1
# libpq gives no SQLSTATE for a failed login.
_LOGIN_REFUSED = re.compile(r"FATAL|password|certificate|SSL was required")
_BUSY = re.compile(r"the database system is|too many|connection slots")


def open_session(settings: WarehouseSettings) -> WarehouseSession:
    """Log in, with read-only transactions."""
    port = settings.port or 5432
    try:
        connection = psycopg.connect(
            host=settings.host,
            port=port,
            dbname=settings.database,
            user=settings.user,
            password=settings.token.read(),
            sslmode=settings.sslmode,
            application_name="tidegate",
            connect_timeout=LOGIN_SECONDS,
            keepalives_idle=LOGIN_SECONDS,
            keepalives_interval=5,
            prepare_threshold=None,
        )
    except psycopg.Error as error:
        said, where = session.first_line(error), f"PostgreSQL at {settings.host}:{port}"
        reason = said.rpartition("failed: ")[2]
        if _LOGIN_REFUSED.search(said) and not _BUSY.search(said):
            raise SetupError(
                f"{where} refused the login: {reason}.",
                f"Check [warehouse], and the password in {settings.token.source}.",
            ) from None
        raise Unavailable(
            f"{where} cannot be reached: {reason}.", "Check that it runs, and warehouse.host."
        ) from None
    connection.read_only = True
    return _Postgres(settings, connection)


class _Postgres(WarehouseSession):
    _connection: psycopg.Connection[Row]

    def _fetch(self, sql: str, seconds: float) -> list[Row]:
        milliseconds = min(math.ceil(seconds * 1000), _LONGEST_MILLISECONDS)
        try:
            with self._connection.transaction(force_rollback=True):
                self._connection.execute(_LIMITS, [str(milliseconds)])
                return self._connection.execute(sql).fetchall()
        except psycopg.Error as error:
            if self._connection.broken:
                raise Unavailable("The connection to PostgreSQL was lost.", "Try again.") from None
            raise session.error_for_sqlstate(error.sqlstate) from None
