"""The connection to Temporal, for the worker and for those who start runs."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from tidegate.config.settings import TemporalSettings
from tidegate.errors import SetupError, Unavailable

_CONNECT_SECONDS = 15


async def connect(settings: TemporalSettings) -> Client:
    """API keys and TLS come from the TEMPORAL_* variables or a profile, as in Temporal's CLI."""
    try:
        options = ClientConfig.load_client_connect_config()
    except RuntimeError as error:
        raise SetupError(f"Temporal's settings cannot be read: {error}.", "Correct them.") from None
    if "address" in settings.model_fields_set or not options.get("target_host"):
        options["target_host"] = settings.address
    if "namespace" in settings.model_fields_set or not options.get("namespace"):
        options["namespace"] = settings.namespace
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            return await Client.connect(**options, data_converter=pydantic_data_converter)
    except (RuntimeError, ValueError, TimeoutError):
        raise Unavailable(
            f"Temporal cannot be reached at {options['target_host']}.",
            "Check temporal.address or TEMPORAL_ADDRESS, the TLS settings, and that it is running.",
        ) from None


@contextmanager
def explained_failures() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        message = error.message.rstrip(".")
        if error.status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED):
            raise SetupError(
                f"Temporal refused the credentials ({message}).",
                "Check TEMPORAL_API_KEY or the client certificate.",
            ) from None
        if error.status == RPCStatusCode.NOT_FOUND and "amespace" in message:
            raise SetupError(
                f"Temporal says: {message}.", "Create it, or correct temporal.namespace."
            ) from None
        raise Unavailable(f"Temporal failed to answer ({message}).", "Try again.") from None


def is_unknown_workflow(error: RPCError) -> bool:
    return error.status == RPCStatusCode.NOT_FOUND and "amespace" not in error.message
