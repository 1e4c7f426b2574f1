"""Serves a stand-in inside the tests' own process."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.types import ASGIApp

from devstack.standins.serving import LOOPBACK, loopback_server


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
