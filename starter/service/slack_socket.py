"""Socket Mode: clicks arrive over a connection that we open, so no public URL is needed."""

import asyncio
import json

import structlog
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from starter.service.slack_clicks import Clicks
from tidegate.core.errors import TidegateError

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0

log = structlog.get_logger()


async def listen(clicks: Clicks) -> None:
    """Until cancelled. Slack ends each connection after some hours, and another is opened."""
    pause = _FIRST_PAUSE
    while True:
        try:
            async with connect(await clicks.slack.socket_url(), close_timeout=1) as socket:
                await _receive(socket, clicks)
            pause = _FIRST_PAUSE
        except (TidegateError, WebSocketException, OSError, ValueError) as error:
            # Only our own errors are sure not to quote the socket's URL, which is a credential.
            reason = str(error) if isinstance(error, TidegateError) else type(error).__name__
            log.warning("slack_socket_lost", reason=reason)
            pause = min(pause * 2, _LONGEST_PAUSE)
        await asyncio.sleep(pause)


async def _receive(socket: ClientConnection, clicks: Clicks) -> None:
    async for frame in socket:
        match envelope := json.loads(frame):
            case {"type": "disconnect"}:
                return
            case {"envelope_id": envelope_id}:
                if envelope.get("type") == "interactive":
                    clicks.begin(envelope.get("payload"))
                await socket.send(json.dumps({"envelope_id": envelope_id}))
