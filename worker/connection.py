"""The connection to Temporal, for the worker and for those who start runs.

Mistakes in the TLS settings are found before connecting, since a handshake explains little.
"""

import asyncio
import re
import weakref
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from temporalio.client import Client
from temporalio.envconfig import ClientConfigProfile, ClientConfigTLS, DataSource
from temporalio.service import RPCError, RPCStatusCode, ServiceClient, TLSConfig

from tidegate.config import Settings
from tidegate.config.processes import TemporalSettings
from tidegate.config.secrets import Secret
from tidegate.core.encoding import decode
from tidegate.core.errors import SetupError, TidegateError, Unavailable
from worker.encryption import data_converter

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

API_KEY_SECONDS = 5.0
"""How often the API key's file is read."""
_CONNECT_SECONDS = 15
_REDIALS = 10

CA_KEYS = "temporal.tls_ca_file or TEMPORAL_TLS_SERVER_CA_CERT_PATH"
CERTIFICATE_KEYS = "temporal.tls_cert_file or TEMPORAL_TLS_CLIENT_CERT_PATH"

# What the SDK's transport says, and what that means. It has no error types to go by.
_HANDSHAKE_FAULTS = (
    (
        r"InvalidCertificate\(NotValidForName",
        "has a certificate for another name",
        "Set temporal.tls_server_name or TEMPORAL_TLS_SERVER_NAME to the name in it.",
    ),
    (
        r"InvalidCertificate\((Expired|NotValidYet)",
        "has a certificate that has expired or is not yet valid",
        "Have it renewed, or check this machine's clock.",
    ),
    (
        r"InvalidCertificate",
        "has a certificate that is not trusted here",
        f"Name the authority that issued it with {CA_KEYS}.",
    ),
    (r"CertificateRequired", "demands a client certificate", f"Set {CERTIFICATE_KEYS}."),
    (
        r"alert: (UnknownCA|DecryptError|AccessDenied|\w*Certificate\w*)",
        "refused the client certificate",
        "Use one from an authority that the namespace trusts.",
    ),
    (
        r"InvalidContentType",
        "does not speak TLS",
        "Correct the address, or set temporal.tls or TEMPORAL_TLS to false.",
    ),
)
_KEY_KEYS = "temporal.tls_key_file or TEMPORAL_TLS_CLIENT_KEY_PATH"


async def connect(settings: Settings) -> Client:
    """Connect to Temporal.

    The TEMPORAL_* variables beat tidegate.toml, which beats a profile of Temporal's CLI.
    """
    ours = settings.temporal
    try:
        variables, profile = ClientConfigProfile.load(disable_file=True), ClientConfigProfile.load()
    except RuntimeError as error:
        raise SetupError(f"Temporal's settings cannot be read: {error}.", "Correct them.") from None
    address = _chosen(ours, "address", profile.address)
    api_key = ours.api_key.require("Temporal") if ours.api_key_file else ours.api_key.read()
    dial = partial(
        Client.connect,
        address,
        namespace=_chosen(ours, "namespace", profile.namespace),
        api_key=api_key or profile.api_key or None,
        tls=_tls_config(variables.tls, ours, profile.tls),
        rpc_metadata=profile.grpc_meta,
        data_converter=data_converter(settings),
    )
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            client = await _redialling(dial)
    except (RuntimeError, ValueError, TimeoutError) as error:
        raise _not_connected(address, str(error)) from None
    if ours.api_key_file:
        _follow_api_key(weakref.ref(client.service_client), ours.api_key)
    return client


@contextmanager
def explained_failures() -> Iterator[None]:
    """Turn Temporal's RPC errors into ours, each with a remedy."""
    try:
        yield
    except RPCError as error:
        message = error.message.rstrip(".")
        if error.status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED):
            raise _refused(message) from None
        if error.status == RPCStatusCode.NOT_FOUND and "amespace" in message:
            raise SetupError(
                f"Temporal says: {message}.", "Create it, or correct temporal.namespace."
            ) from None
        raise Unavailable(f"Temporal failed to answer ({message}).", "Try again.") from None


def is_unknown_workflow(error: RPCError) -> bool:
    """Whether the error says that the workflow, and not the namespace, does not exist."""
    return error.status == RPCStatusCode.NOT_FOUND and "amespace" not in error.message


def _tls_config(
    variables: ClientConfigTLS | None, settings: TemporalSettings, profile: ClientConfigTLS | None
) -> TLSConfig | bool | None:
    """Build the TLS settings, each from the first source that has it. None if none mentions TLS."""
    ours = ClientConfigTLS(
        disabled=None if settings.tls is None else not settings.tls,
        server_name=settings.tls_server_name,
        server_root_ca_cert=settings.tls_ca_file,
        client_cert=settings.tls_cert_file,
        client_private_key=settings.tls_key_file,
    )
    layers = [variables, None if ours == ClientConfigTLS() else ours, profile]
    given = [layer for layer in layers if layer]
    if not given:
        return None
    if given[0].disabled:
        return False
    authority = _read_pem("CA certificate", [each.server_root_ca_cert for each in given])
    certificate = _read_pem("client certificate", [each.client_cert for each in given])
    key = _read_pem("client key", [each.client_private_key for each in given])
    if authority:
        _first_certificate(authority)
    if certificate and key:
        _check_pair(certificate, key)
    elif certificate:
        raise SetupError(f"The {certificate.name} has no key.", f"Set {_KEY_KEYS}.")
    elif key:
        raise SetupError(f"The {key.name} has no certificate.", f"Set {CERTIFICATE_KEYS}.")
    return TLSConfig(
        domain=next(filter(None, (each.server_name for each in given)), None),
        server_root_ca_cert=authority.data if authority else None,
        client_cert=certificate.data if certificate else None,
        client_private_key=key.data if key else None,
    )


async def _redialling(dial: Callable[[], Awaitable[Client]]) -> Client:
    """Retry a closed connection: TLS 1.3 refuses a certificate late, and the SDK may miss why."""
    for _ in range(_REDIALS):
        try:
            return await dial()
        except RuntimeError as error:
            if "connection closed" not in str(error):
                raise
    return await dial()


def _chosen(settings: TemporalSettings, key: str, of_profile: str | None) -> str:
    ours: str = getattr(settings, key)
    return ours if key in settings.model_fields_set else of_profile or ours


def _follow_api_key(connection: weakref.ref[ServiceClient], api_key: Secret) -> None:
    """Reread the API key while the connection is in use. A broken file leaves the last key."""
    if service := connection():
        with suppress(SetupError):
            service.update_api_key(api_key.require("Temporal"))
        asyncio.get_running_loop().call_later(API_KEY_SECONDS, _follow_api_key, connection, api_key)


def _not_connected(address: str, message: str) -> TidegateError:
    if status := re.search(r"code: (Unauthenticated|PermissionDenied)", message):
        return _refused(status[1])
    for pattern, fault, remedy in _HANDSHAKE_FAULTS:
        if re.search(pattern, message):
            return SetupError(f"Temporal at {address} {fault}.", remedy)
    return Unavailable(
        f"Temporal cannot be reached at {address}.",
        "Check temporal.address or TEMPORAL_ADDRESS, the TLS settings, and that it is running.",
    )


def _refused(reason: str) -> SetupError:
    return SetupError(
        f"Temporal refused the credentials ({reason}).",
        "Check the API key (TEMPORAL_API_KEY or temporal.api_key_file) or the client certificate, "
        "and that it may use the namespace.",
    )


@dataclass(frozen=True)
class _Pem:
    name: str
    data: bytes


def _read_pem(what: str, sources: list[DataSource | None]) -> _Pem | None:
    source = next((each for each in sources if each), None)
    if source is None:
        return None
    if not isinstance(source, Path):
        return _Pem(f"{what} for Temporal", source.encode() if isinstance(source, str) else source)
    try:
        return _Pem(f"{what} {source}", decode(source.read_bytes())[0].encode())
    except OSError as error:
        raise SetupError(
            f"The {what} {source} cannot be read ({error.strerror}).",
            "Correct the path in [temporal] or in its TEMPORAL_TLS_ variable.",
        ) from None


def _first_certificate(pem: _Pem) -> "Certificate":
    from cryptography.x509 import load_pem_x509_certificates  # slow to import

    try:
        return load_pem_x509_certificates(pem.data)[0]
    except ValueError:
        raise SetupError(
            f"The {pem.name} holds no certificate.",
            "Give one in PEM format, which has a line BEGIN CERTIFICATE.",
        ) from None


def _check_pair(certificate: _Pem, key: _Pem) -> None:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    leaf = _first_certificate(certificate)
    start, end = leaf.not_valid_before_utc, leaf.not_valid_after_utc
    if datetime.now(UTC) > end:
        raise SetupError(
            f"The {certificate.name} expired on {end:%Y-%m-%d at %H:%M} UTC.", "Renew it."
        )
    if datetime.now(UTC) < start:
        raise SetupError(
            f"The {certificate.name} is not valid before {start:%Y-%m-%d at %H:%M} UTC.",
            "Check this machine's clock.",
        )
    try:
        public = load_pem_private_key(key.data, password=None).public_key()
    except (TypeError, ValueError, UnsupportedAlgorithm):
        raise SetupError(
            f"The {key.name} holds no usable private key.",
            "Give one in PEM format, without a passphrase.",
        ) from None
    if public != leaf.public_key():
        raise SetupError(
            f"The {key.name} does not belong to the {certificate.name}.",
            "Give the key that the certificate was issued for.",
        )
