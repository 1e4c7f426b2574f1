"""Every request passes here. A route needs a caller unless it is named below."""

from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from starter.service.backend import Backend
from starter.service.callers import identify, refuse_forgery
from starter.service.codec import DECODE_PATH
from starter.service.failures import EXPECTED, answer_to, unauthenticated
from starter.service.limits import RateLimit, read_body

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


def _is_public(method: str, path: str) -> bool:
    signs_in = (method, path) == ("POST", "/api/session") or path.startswith(f"{SIGN_IN_PAGE}/")
    return signs_in or path in ("/healthz", "/readyz", SIGN_IN_PAGE)


def _checks_its_own_secret(path: str) -> bool:
    return path.startswith("/webhook/") or path == "/api/receipts"


class Gate:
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
        """Raises to refuse. A person who is not signed in is sent where they can do that."""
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


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread = [body]

    async def replay() -> Message:
        return {"type": "http.request", "body": unread.pop()} if unread else await receive()

    return replay
