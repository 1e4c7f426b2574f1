"""Sessions with Snowflake. It has no read-only session, so the role must be one that only reads."""

import math
from contextlib import suppress

import snowflake.connector
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from snowflake.connector import SnowflakeConnection, errors

from tidegate.clients.warehouse import session
from tidegate.clients.warehouse.session import LOGIN_SECONDS, Row, WarehouseSession
from tidegate.config.integrations import WarehouseSettings
from tidegate.core.encoding import decode
from tidegate.core.errors import SetupError, Unavailable

_NETWORK_FAULTS = (errors.OperationalError, errors.InterfaceError)
_NO_COMPUTE = "57P03"


def open_session(settings: WarehouseSettings) -> WarehouseSession:
    """Log in with the configured key pair."""
    try:
        connection = snowflake.connector.connect(
            account=settings.account,
            user=settings.user,
            role=settings.role,
            warehouse=settings.compute,
            authenticator="SNOWFLAKE_JWT",
            private_key=_private_key(settings),
            login_timeout=LOGIN_SECONDS,
            # Otherwise the driver asks cloud metadata services where it runs.
            platform_detection_timeout_seconds=0.0,
            session_parameters={
                "QUERY_TAG": "tidegate",
                "STATEMENT_TIMEOUT_IN_SECONDS": math.ceil(settings.timeout.total_seconds()),
            },
        )
    except errors.Error as error:
        where = f"The Snowflake account {settings.account}"
        if isinstance(error, errors.DatabaseError) and not isinstance(error, _NETWORK_FAULTS):
            raise SetupError(
                f"{where} refused the login: {session.first_line(error)}.",
                "Check [warehouse], and that the user has this key's public half.",
            ) from None
        raise Unavailable(
            f"{where} cannot be reached: {session.first_line(error)}.", "Check warehouse.account."
        ) from None
    return _Snowflake(settings, connection)


def _private_key(settings: WarehouseSettings) -> bytes:
    file, passphrase = settings.private_key_file, settings.token.read()
    assert file, "the configuration requires it"
    try:
        pem = decode(file.read_bytes())[0].encode()
        password = passphrase.encode() if passphrase and b"ENCRYPTED" in pem else None
        key = serialization.load_pem_private_key(pem, password)
    except OSError as error:
        raise SetupError(
            f"The key {file} cannot be read ({error.strerror}).",
            "Correct warehouse.private_key_file.",
        ) from None
    except (TypeError, ValueError, UnsupportedAlgorithm):
        raise SetupError(
            f"{file} does not open as a private key in PEM form.",
            f"If it is encrypted, put its passphrase in {settings.token.source}.",
        ) from None
    return key.private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


class _Snowflake(WarehouseSession):
    _connection: SnowflakeConnection

    def close(self) -> None:
        with suppress(errors.Error):
            self._connection.close()

    def _fetch(self, sql: str, seconds: float) -> list[Row]:
        try:
            with self._connection.cursor() as cursor:
                cursor.execute(sql, timeout=math.ceil(seconds))
                return [tuple(row) for row in cursor.fetchall()]
        except errors.Error as error:
            if error.sqlstate == _NO_COMPUTE:
                raise SetupError(
                    "Snowflake has no virtual warehouse to run the query on.",
                    "Name one that the role may use in warehouse.compute.",
                ) from None
            if isinstance(error, _NETWORK_FAULTS) and error.sqlstate != "57014":
                raise Unavailable("The connection to Snowflake was lost.", "Try again.") from None
            raise session.error_for_sqlstate(error.sqlstate) from None
