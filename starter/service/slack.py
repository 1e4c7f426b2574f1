"""How Slack's clicks come in: by a signed request, by Socket Mode, or both."""

import asyncio
import hmac
import json
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from urllib.parse import parse_qs

from fastapi import APIRouter, FastAPI, Request, Response

from starter.service.failures import unauthenticated
from starter.service.slack_clicks import Clicks
from starter.service.slack_socket import listen
from tidegate.config.integrations import SlackSettings
from tidegate.core.errors import BadInput

_OLDEST_SECONDS = 300


def slack_router(settings: SlackSettings) -> APIRouter:
    router = APIRouter(tags=["webhooks"], lifespan=_taking_clicks)
    if settings.signing_secret.read():
        router.post("/webhook/slack", response_class=Response)(slack_click)
    return router


async def slack_click(request: Request) -> Response:
    """A click on Approve or Reject, signed by Slack. The person is answered in Slack."""
    clicks: Clicks = request.app.state.slack_clicks
    secret, body = clicks.settings.signing_secret.require("Slack's clicks"), await request.body()
    if not is_signed(secret, request.headers, body, time.time()):
        raise unauthenticated()
    try:
        payload = json.loads(parse_qs(body.decode()).get("payload", [""])[0])
    except (ValueError, RecursionError):
        raise BadInput("The body is not a form with JSON in `payload`.") from None
    await clicks.until_due(clicks.begin(payload))
    return Response()


def is_signed(secret: str, headers: Mapping[str, str], body: bytes, now: float) -> bool:
    sent_at = headers.get("X-Slack-Request-Timestamp", "")
    if not re.fullmatch(r"[0-9]{1,12}", sent_at) or abs(now - int(sent_at)) > _OLDEST_SECONDS:
        return False
    digest = hmac.new(secret.encode(), f"v0:{sent_at}:".encode() + body, "sha256").hexdigest()
    signature = headers.get("X-Slack-Signature", "")
    return hmac.compare_digest(f"v0={digest}".encode(), signature.encode())


@asynccontextmanager
async def _taking_clicks(app: FastAPI) -> AsyncIterator[None]:
    clicks = app.state.slack_clicks = Clicks(app.state.backend)
    listening = asyncio.create_task(listen(clicks)) if clicks.settings.app_token.read() else None
    yield
    if listening:
        listening.cancel()
        with suppress(asyncio.CancelledError):
            await listening
    await clicks.drain()
