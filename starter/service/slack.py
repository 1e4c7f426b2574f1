"""Clicks on Approve and Reject in Slack: how they come in, and what they do."""

import asyncio
import hmac
import json
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import Literal
from urllib.parse import parse_qs

import structlog
from fastapi import APIRouter, FastAPI, Request, Response
from pydantic import BaseModel, Field, Json, ValidationError
from temporalio.service import RPCError
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from starter.client.senders import StoreProof
from starter.client.signals import tell
from starter.service.backend import Backend
from starter.service.bodies import unauthenticated
from tidegate.clients.chat.slack import SlackClient
from tidegate.clients.datahub.reader import identify
from tidegate.config.integrations import SlackSettings
from tidegate.core.errors import BadInput, TidegateError
from tidegate.reports import chat_messages
from tidegate.reports.chat_messages import slack_note
from tidegate.runs.approval import find_judged
from tidegate.runs.chat import ButtonValue, click_id
from tidegate.runs.messages import Message

_OLDEST_SECONDS = 300
_ACKNOWLEDGE_SECONDS = 1.5
"""Slack allows three, the network included."""
_WORK_SECONDS = 45.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0

log = structlog.get_logger()


class _Named(BaseModel):
    id: str = Field(pattern=r"^[A-Z0-9]{1,32}$")


class _Button(BaseModel):
    action_id: Literal["approve", "reject"]
    value: Json[ButtonValue]
    action_ts: float = Field(ge=0, lt=2**33)


class _Click(BaseModel):
    type: Literal["block_actions"]
    user: _Named
    channel: _Named
    actions: tuple[_Button]


class Clicks:
    """Passes clicks on to their runs, and replies to whoever clicked."""

    def __init__(self, backend: Backend) -> None:
        assert backend.settings.slack, "only offered with [slack]"
        self.settings = backend.settings.slack
        self.slack = SlackClient(self.settings, backend.http)
        self._backend = backend
        self._under_way: set[asyncio.Task[None]] = set()

    def begin(self, payload: object) -> asyncio.Task[None]:
        """Start to handle a payload, which must be known to come from Slack."""
        task = asyncio.create_task(self._answer(payload))
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)
        return task

    async def drain(self) -> None:
        await asyncio.gather(*self._under_way)

    async def _answer(self, payload: object) -> None:
        try:
            click = _Click.model_validate(payload)
        except ValidationError:
            log.info("slack_interaction_ignored")
            return
        try:
            async with asyncio.timeout(_WORK_SECONDS):
                reply = await self._pass_on(click)
        except (TidegateError, RPCError, TimeoutError) as error:
            log.warning("slack_click_failed", user=click.user.id, reason=str(error))
            reply = chat_messages.NOT_PASSED_ON
        try:
            await self.slack.whisper(click.channel.id, click.user.id, slack_note(reply))
        except TidegateError as error:
            log.warning("slack_reply_failed", user=click.user.id, reason=str(error))

    async def _pass_on(self, click: _Click) -> str:
        [button] = click.actions
        action, value = button.action_id, button.value
        if (principal := await self._principal(click.user.id)) is None:
            return chat_messages.reply_to_unknown_user(click.user.id)
        client = await self._backend.client()
        if (run := await client.find(value.run_id)) is None:
            return chat_messages.NO_SUCH_RUN
        clicked_at = datetime.fromtimestamp(button.action_ts, UTC)
        message = Message(
            id=click_id(run, value, action, principal, clicked_at),
            principal=principal,
            plan_digest=value.plan_digest,
        )
        verdict = find_judged(run, message)
        if verdict is None and not run.state.is_end:
            if run.plan and run.plan.digest != value.plan_digest:
                return chat_messages.OUTDATED
            run, verdict = await tell(
                client, run.id, action, message, StoreProof(client.store, "slack")
            )
        return chat_messages.reply_to_click(run, action, verdict)

    async def _principal(self, user: str) -> str | None:
        identities = self._backend.settings.identities
        needs_email = identities.needs_email("slack", user)
        email = await self.slack.verified_email(user) if needs_email else None
        return await identify(self._backend.datahub, identities, "slack", user, email)


def slack_router(settings: SlackSettings) -> APIRouter:
    """Take Slack's clicks by a signed request, by Socket Mode, or both."""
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
    # Slack never sends a click again, so wait until it is handled or must be acknowledged.
    await asyncio.wait([clicks.begin(payload)], timeout=_ACKNOWLEDGE_SECONDS)
    return Response()


def is_signed(secret: str, headers: Mapping[str, str], body: bytes, now: float) -> bool:
    """Whether a request carries Slack's signature, and is recent."""
    sent_at = headers.get("X-Slack-Request-Timestamp", "")
    if not re.fullmatch(r"[0-9]{1,12}", sent_at) or abs(now - int(sent_at)) > _OLDEST_SECONDS:
        return False
    digest = hmac.new(secret.encode(), f"v0:{sent_at}:".encode() + body, "sha256").hexdigest()
    signature = headers.get("X-Slack-Signature", "")
    return hmac.compare_digest(f"v0={digest}".encode(), signature.encode())


async def listen(clicks: Clicks) -> None:
    """Take clicks by Socket Mode, which needs no public URL, until cancelled.

    Slack ends each connection after some hours, and another is opened.
    """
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


async def _receive(socket: ClientConnection, clicks: Clicks) -> None:
    async for frame in socket:
        match envelope := json.loads(frame):
            case {"type": "disconnect"}:
                return
            case {"envelope_id": envelope_id}:
                if envelope.get("type") == "interactive":
                    clicks.begin(envelope.get("payload"))
                await socket.send(json.dumps({"envelope_id": envelope_id}))
