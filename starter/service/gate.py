"""Every request passes here. A route needs a caller unless it is named below."""

import math
import time
from collections import OrderedDict
from collections.abc import Callable
from urllib.parse import quote

from fastapi import HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from starter.service.backend import Backend
from starter.service.bodies import EXPECTED, answer_to, unauthenticated
from starter.service.callers import identify, refuse_forgery
from starter.service.codec import DECODE_PATH

SIGN_IN_PAGE = "/sign-in"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_SENDERS_KEPT = 10_000


class Gate:
    """Middleware that authenticates and limits each request, and sets the security headers."""

    def __init__(self, app: ASGIApp, backend: Backend) -> None:
        self._app, self._backend = app, backend
        self._settings = backend.settings.service
        self._rate = RateLimit(self._settings.requests_per_minute)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request, answer = Request(scope, receive), self._app
        try:
            if redirect := await self._admit(request):
                answer = redirect
            else:
                receive = _replaying(await read_body(request, self._body_limit(request)), receive)
        except EXPECTED as error:
            answer = await answer_to(request, error)
        except ClientDisconnect:
            return None
        return await answer(scope, receive, send_hardened)

    async def _admit(self, request: Request) -> Response | None:
        """Raise to refuse a request, or redirect a person who is not signed in."""
        path = request.scope["path"]
        is_open = _is_public(request.method, path) or _checks_its_own_secret(path)
        caller = request.state.caller = None if is_open else await identify(request, self._backend)
        if path != "/healthz":
            address = request.client.host if request.client else ""
            # Behind a proxy all share an address, and strangers must not use up a webhook's turn.
            self._rate.charge(caller.urn if caller else f"{address} {path if is_open else ''}")
        if caller:
            # Temporal's UI cannot send a CSRF token. Decoding changes nothing, and CORS keeps
            # the answer from other sites.
            if path != DECODE_PATH:
                refuse_forgery(request, caller)
        elif not is_open:
            if request.method != "GET" or "text/html" not in request.headers.get("Accept", ""):
                raise unauthenticated()
            return RedirectResponse(f"{SIGN_IN_PAGE}?next={quote(path, safe='')}", 303)
        return None

    def _body_limit(self, request: Request) -> int:
        is_evidence = request.state.caller and request.scope["path"].endswith("/evidence")
        return self._settings.max_evidence_bytes if is_evidence else self._settings.max_body_bytes


class RateLimit:
    """A bucket for each sender, which holds a minute's requests and refills evenly."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._size, self._clock = per_minute, clock
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def charge(self, sender: str) -> None:
        """Count a request, and refuse it with 429 if the sender has none left."""
        now, per_second = self._clock(), self._size / 60
        left, then = self._buckets.pop(sender, (self._size, now))
        left = min(self._size, left + (now - then) * per_second)
        self._buckets[sender] = (left - 1 if left >= 1 else left, now)
        if len(self._buckets) > _SENDERS_KEPT:
            self._buckets.popitem(last=False)
        if left < 1:
            wait = math.ceil((1 - left) / per_second)
            raise HTTPException(429, "Too many requests. Slow down.", {"Retry-After": str(wait)})


async def read_body(request: Request, limit: int) -> bytes:
    """Read a body, and refuse it at the limit whether or not its length was announced."""
    too_large = HTTPException(413, f"The body is larger than {limit:,} bytes. Send less.")
    if int(request.headers.get("Content-Length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


def _is_public(method: str, path: str) -> bool:
    signs_in = (method, path) == ("POST", "/api/session") or path.startswith(f"{SIGN_IN_PAGE}/")
    return signs_in or path in ("/healthz", "/readyz", SIGN_IN_PAGE)


def _checks_its_own_secret(path: str) -> bool:
    return path.startswith("/webhook/") or path == "/api/receipts"


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread = [body]

    async def replay() -> Message:
        return {"type": "http.request", "body": unread.pop()} if unread else await receive()

    return replay
