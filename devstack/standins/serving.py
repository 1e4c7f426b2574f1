"""Serves a stand-in on loopback."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

LOOPBACK = "127.0.0.1"


def serve(app: ASGIApp, port: int) -> None:
    """Serve until the process is interrupted or terminated."""
    loopback_server(app, port).run()


@contextmanager
def serve_in_thread(app: ASGIApp) -> Iterator[str]:
    """Serve on a free port for the length of the block, and yield the base URL."""
    # asyncio turns Nagle's algorithm off only where the protocol is named; it costs 40 ms a call.
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.bind((LOOPBACK, 0))
        port = listener.getsockname()[1]
        server = loopback_server(app, port)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.started:
            if not thread.is_alive():
                raise RuntimeError("The stand-in stopped while it was starting.")
            time.sleep(0.005)
        try:
            yield f"http://{LOOPBACK}:{port}"
        finally:
            server.should_exit = True
            thread.join()


def loopback_server(app: ASGIApp, port: int) -> uvicorn.Server:
    """A quiet server for the app, not yet started."""
    config = uvicorn.Config(
        app,
        host=LOOPBACK,
        port=port,
        ws="none",
        log_config=None,
        access_log=False,
        # Longer than clients keep an idle connection, so they never write to one being closed.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=1,
    )
    return uvicorn.Server(config)
