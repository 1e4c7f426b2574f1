"""Serves a stand-in on loopback."""

import uvicorn
from starlette.types import ASGIApp

LOOPBACK = "127.0.0.1"


def serve(app: ASGIApp, port: int) -> None:
    """Serve until the process is interrupted or terminated."""
    loopback_server(app, port).run()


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
