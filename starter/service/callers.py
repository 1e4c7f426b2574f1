"""Who is asking: the holder of a token, a signed-in browser, or whom a trusted proxy names."""

import asyncio
import hmac
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from starter.service.backend import Backend, TheBackend
from starter.service.bodies import unauthenticated
from tidegate.clients.datahub import reader
from tidegate.config.processes import ProxySettings
from tidegate.config.secrets import Secret
from tidegate.core.urns import short_name

SESSION_COOKIE = "tidegate_session"
CSRF_HEADER = "X-CSRF-Token"
_SAFE_METHODS = ("GET", "HEAD")

router = APIRouter(prefix="/api/session", tags=["session"])


@dataclass(frozen=True)
class Caller:
    """An authenticated user, and how they were authenticated."""

    urn: str
    via: str
    csrf_token: str = ""
    """Set where a browser adds the credentials by itself, whichever site asks it to."""


class SignIn(BaseModel):
    """A personal token, or the code in a link that the local stack printed."""

    token: str
    is_code: bool = False
    """A link's text is never taken as a token, or anybody could sign a colleague in as them."""


class Session(BaseModel):
    """Who is signed in, and the CSRF token that their writes must carry."""

    user: str
    name: str
    via: str
    csrf_token: str


async def identify(request: Request, backend: Backend) -> Caller | None:
    """Find who sent a request, and refuse them if DataHub has removed or suspended them."""
    caller = await _authenticate(request, backend)
    if caller:
        await _require_standing(caller.urn, request, backend)
    return caller


async def _require_standing(user: str, request: Request, backend: Backend) -> None:
    writes = request.method not in _SAFE_METHODS
    if bar := await backend.standings.why_barred(user, afresh=writes):
        raise HTTPException(401, bar, {"WWW-Authenticate": "Bearer"})


async def _authenticate(request: Request, backend: Backend) -> Caller | None:
    """Read a trusted proxy's header, a token or a session cookie."""
    tokens, proxy = backend.store.tokens, backend.settings.service.proxy
    if proxy and (name := _named_by(proxy, request)):
        # There is no session to bind a value to. Another site cannot send the header at all.
        return Caller(await _user_called(name, backend), "proxy", csrf_token="proxy")
    if secret := bearer_token(request):
        token = await asyncio.to_thread(tokens.by_secret, secret)
        return Caller(token.principal, "token") if token else None
    if session := request.cookies.get(SESSION_COOKIE):
        token = await asyncio.to_thread(tokens.by_session, session)
        return browser_of(token.principal, session) if token else None
    return None


def browser_of(principal: str, session: str) -> Caller:
    """The caller behind a browser session, with that session's CSRF token."""
    return Caller(principal, "browser", hmac.new(session.encode(), b"csrf", "sha256").hexdigest())


def refuse_forgery(request: Request, caller: Caller) -> None:
    """Refuse a browser's write that comes from another site or lacks the CSRF token."""
    if caller.csrf_token and request.method not in _SAFE_METHODS:
        refuse_other_sites(request)
        if not _same(request.headers.get(CSRF_HEADER, ""), caller.csrf_token):
            raise HTTPException(403, f"Send the csrf_token of GET /api/session as {CSRF_HEADER}.")


def refuse_other_sites(request: Request) -> None:
    """Refuse a request that the browser says another site made."""
    if request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        raise HTTPException(403, "Requests from other sites are refused.")


def bearer_token(request: Request) -> str:
    """The request's bearer token, which is empty if it has none."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def matches(given: str, secret: Secret | None) -> bool:
    """Whether `given` is the secret. One that is unset matches nothing."""
    expected = secret and secret.read()
    return bool(expected and _same(given, expected))


def guarded_by(admits: Callable[[Request], bool]) -> type[APIRoute]:
    """A kind of route that answers 401 before it reads the body, as a dependency cannot."""

    class Guarded(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                if not admits(request):
                    raise unauthenticated()
                return await handle(request)

            return guarded

    return Guarded


@router.post("", openapi_extra={"security": []})
async def sign_in(
    body: SignIn, request: Request, response: Response, backend: TheBackend
) -> Session:
    """Swap a token for a cookie that no script can read."""
    refuse_other_sites(request)
    settings, tokens = backend.settings.service, backend.store.tokens
    find = tokens.spend_code if body.is_code else tokens.by_secret
    token = await asyncio.to_thread(find, body.token.strip())
    if token is None:
        raise unauthenticated()
    await _require_standing(token.principal, request, backend)
    session = await asyncio.to_thread(tokens.open_session, token, settings.session)
    # A proxy hides the scheme, but the browser names the page that it signs in from.
    addresses = (settings.url or "", request.headers.get("Origin", ""))
    response.set_cookie(
        SESSION_COOKIE,
        session,
        max_age=int(settings.session.total_seconds()),
        secure=any(each.startswith("https:") for each in addresses),
        httponly=True,
        samesite="lax",  # a link from chat must arrive signed in
    )
    return _session_of(browser_of(token.principal, session))


async def _caller(request: Request) -> Caller:
    caller: Caller | None = getattr(request.state, "caller", None)
    if caller is None:
        raise unauthenticated()
    return caller


TheCaller = Annotated[Caller, Depends(_caller)]


@router.get("")
async def show_session(caller: TheCaller) -> Session:
    """Say who is signed in."""
    return _session_of(caller)


@router.delete("", status_code=204)
def sign_out(request: Request, response: Response, backend: TheBackend) -> None:
    """End the browser's session."""
    backend.store.tokens.close_session(request.cookies.get(SESSION_COOKIE, ""))
    response.delete_cookie(SESSION_COOKIE, httponly=True)


async def _user_called(name: str, backend: Backend) -> str:
    known = backend.settings.identities
    email = name if known.sso_verifies_email and "@" in name else None
    if user := await reader.identify(backend.datahub, known, "sso", name, email):
        return user
    raise HTTPException(403, "You are no known DataHub user. Ask to be added to [identities.sso].")


def _named_by(proxy: ProxySettings, request: Request) -> str:
    names = request.headers.getlist(proxy.user_header)
    if len(names) != 1:  # a second one is the client's own, which the proxy failed to remove
        return ""
    if proxy.secret and not matches(request.headers.get(proxy.secret_header, ""), proxy.secret):
        return ""
    if proxy.addresses:
        peer = ip_address(request.client.host) if request.client else None
        if not (peer and any(peer in network for network in proxy.addresses)):
            return ""
    return names[0].strip()


def _same(one: str, other: str) -> bool:
    return hmac.compare_digest(one.encode(errors="replace"), other.encode(errors="replace"))


def _session_of(caller: Caller) -> Session:
    name = short_name(caller.urn)
    return Session(user=caller.urn, name=name, via=caller.via, csrf_token=caller.csrf_token)
