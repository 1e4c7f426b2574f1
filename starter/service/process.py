"""Serves the app until the process is stopped."""

import signal
import socket
from contextlib import suppress

import structlog
import uvicorn

from starter.service.app import create_app
from tidegate.config import Settings
from tidegate.core.errors import SetupError


def serve(settings: Settings, host: str, port: int) -> None:
    config = uvicorn.Config(
        create_app(settings),
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,  # a proxy is known by its own address, not by one that it forwards
        timeout_keep_alive=75,  # longer than load balancers keep an idle connection
        timeout_graceful_shutdown=3,  # event streams never finish by themselves
    )
    with _listen(host, port) as listener:
        structlog.get_logger().info("service_listening", host=host, port=listener.getsockname()[1])
        # uvicorn raises the signal again once it has stopped, which would end us with status 143.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise SetupError(
            f"The service cannot listen on {host[:80]}:{port} ({error}).",
            "Give another --host or --port.",
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
