"""Makes a stand-in fail on request, and keeps a log of what it was asked.

    POST   /_standin/faults     add a `Fault`
    GET    /_standin/requests   the log, oldest first; takes `method`, `path` and `body`
    DELETE /_standin/requests

The same is at hand in the serving process as `app.state.faults`.
"""

import asyncio
from collections import deque
from dataclasses import dataclass
from typing import Annotated

from fastapi import FastAPI, Query
from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

CONTROL_PREFIX = "/_standin/"
LOGGED_REQUESTS = 10_000
LOGGED_BODY_CHARACTERS = 20_000


@dataclass
class LoggedRequest:
    """A request that a stand-in received."""

    method: str
    path: str
    """Decoded, with the query string."""
    body: str
    status: int | None = None
    """What the stand-in answered, even if the answer was then lost."""


class Match(BaseModel):
    """Selects requests. `path` and `body` are substrings, and an empty field selects all."""

    model_config = ConfigDict(extra="forbid")

    method: str = ""
    path: str = ""
    body: str = ""

    def selects(self, request: LoggedRequest) -> bool:
        return (
            self.method.upper() in ("", request.method)
            and self.path in request.path
            and self.body in request.body
        )


class Fault(Match):
    """What happens to the next `times` selected requests, once `skip` of them have passed."""

    times: int = Field(default=1, ge=1)
    skip: int = Field(default=0, ge=0)
    delay: float = Field(default=0, ge=0)
    """Seconds before the request is applied. It is applied even if the caller has left."""
    status: int | None = Field(default=None, ge=400, le=599)
    """Answer with this. The request is not applied, unless `lose_reply` is set too."""
    retry_after: int | None = Field(default=None, ge=0)
    reply: dict[str, object] | None = None
    """The JSON body that goes with `status`."""
    lose_reply: bool = False
    """Apply the request, then answer with `status` or, without one, cut the connection."""


class Faults:
    """The faults that are still to happen, and the log of requests."""

    def __init__(self) -> None:
        self.pending: list[Fault] = []
        self.log: deque[LoggedRequest] = deque(maxlen=LOGGED_REQUESTS)

    def add(self, fault: Fault) -> None:
        self.pending.append(fault.model_copy())

    def requests(self, match: Match) -> list[LoggedRequest]:
        return [request for request in list(self.log) if match.selects(request)]

    def take(self, request: LoggedRequest) -> Fault | None:
        for position, fault in enumerate(self.pending):
            if not fault.selects(request):
                continue
            if fault.skip:
                fault.skip -= 1
                continue
            fault.times -= 1
            if not fault.times:
                del self.pending[position]
            return fault
        return None


class FaultMiddleware:
    """Logs each request, and applies the first fault that selects it."""

    def __init__(self, app: ASGIApp, faults: Faults) -> None:
        self._app = app
        self._faults = faults

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith(CONTROL_PREFIX):
            await self._app(scope, receive, send)
            return
        try:
            body = await Request(scope, receive).body()
        except ClientDisconnect:
            return
        query = scope["query_string"].decode("latin-1")
        path = f"{scope['path']}?{query}" if query else scope["path"]
        request = LoggedRequest(scope["method"], path, body.decode(errors="replace"))
        fault = self._faults.take(request) or Fault()
        request.body = request.body[:LOGGED_BODY_CHARACTERS]
        self._faults.log.append(request)

        async def answer(message: Message) -> None:
            if message["type"] == "http.response.start":
                request.status = message["status"]
            if not fault.lose_reply:
                await send(message)

        await asyncio.sleep(fault.delay)
        if fault.status is None or fault.lose_reply:
            await self._app(scope, _replay(body, receive), answer)
        if fault.status is not None:
            request.status = request.status or fault.status
            await _failure(fault, fault.status)(scope, receive, send)
        elif fault.lose_reply:
            # ASGI cannot close a connection, but a server must when a promised body never comes.
            headers = [(b"content-length", b"1")]
            await send({"type": "http.response.start", "status": 200, "headers": headers})


def _replay(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _failure(fault: Fault, status: int) -> JSONResponse:
    headers = {} if fault.retry_after is None else {"Retry-After": str(fault.retry_after)}
    return JSONResponse(fault.reply or {"error": "Fault injected by the stand-in"}, status, headers)


def install_faults(app: FastAPI) -> Faults:
    """Add the faults to an app. Do so last, so that refused requests are logged too."""
    faults = app.state.faults = Faults()
    app.add_middleware(FaultMiddleware, faults=faults)

    @app.post(f"{CONTROL_PREFIX}faults", status_code=204)
    async def add_fault(fault: Fault) -> None:
        faults.add(fault)

    @app.get(f"{CONTROL_PREFIX}requests")
    async def list_requests(match: Annotated[Match, Query()]) -> list[LoggedRequest]:
        return faults.requests(match)

    @app.delete(f"{CONTROL_PREFIX}requests", status_code=204)
    async def clear_requests() -> None:
        faults.log.clear()

    return faults
