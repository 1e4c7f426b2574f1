"""The connection to Temporal, for the worker and for those who start runs."""

import asyncio
import re
import weakref
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from temporalio.client import Client
from temporalio.envconfig import ClientConfigProfile
from temporalio.service import PayloadLimitsConfig, RPCError, RPCStatusCode, ServiceClient

from tidegate.config import Settings
from tidegate.config.secrets import Secret
from tidegate.config.temporal import TemporalSettings
from tidegate.core.errors import SetupError, TidegateError, Unavailable
from worker.encryption import data_converter
from worker.tls import CA_KEYS, CERTIFICATE_KEYS, tls_config

API_KEY_SECONDS = 5.0
"""How often the API key's file is read."""
# A run's memo is its whole state. The SDK would warn from 2 KiB on, which every run exceeds.
MEMO_WARNING_BYTES = 256 * 1024
_CONNECT_SECONDS = 15
_REDIALS = 10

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
        tls=tls_config(variables.tls, ours, profile.tls),
        rpc_metadata=profile.grpc_meta,
        data_converter=data_converter(settings),
        payload_limits=PayloadLimitsConfig(memo_warn_size=MEMO_WARNING_BYTES),
    )
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            client = await _redialling(dial)
    except (RuntimeError, ValueError, TimeoutError) as error:
        raise _not_connected(address, str(error)) from None
    if ours.api_key_file:
        _follow_api_key(weakref.ref(client.service_client), ours.api_key)
    return client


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
