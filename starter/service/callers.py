"""Who is asking: the holder of a token, a signed-in browser, or whom a trusted proxy names."""

import asyncio
import hmac
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute

from starter.service.backend import Backend
from starter.service.failures import unauthenticated
from tidegate.clients.datahub import identities
from tidegate.config.secrets import Secret
from tidegate.config.service import ProxySettings

SESSION_COOKIE = "tidegate_session"
CSRF_HEADER = "X-CSRF-Token"
_SAFE_METHODS = ("GET", "HEAD")


@dataclass(frozen=True)
class Caller:
    urn: str
    via: str
    csrf_token: str = ""
    """Set where a browser adds the credentials by itself, whichever site asks it to."""


async def identify(request: Request, backend: Backend) -> Caller | None:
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
    return Caller(principal, "browser", hmac.new(session.encode(), b"csrf", "sha256").hexdigest())


def refuse_forgery(request: Request, caller: Caller) -> None:
    if caller.csrf_token and request.method not in _SAFE_METHODS:
        refuse_other_sites(request)
        if not _same(request.headers.get(CSRF_HEADER, ""), caller.csrf_token):
            raise HTTPException(403, f"Send the csrf_token of GET /api/session as {CSRF_HEADER}.")


def refuse_other_sites(request: Request) -> None:
    if request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        raise HTTPException(403, "Requests from other sites are refused.")


def bearer_token(request: Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def matches(given: str, secret: Secret | None) -> bool:
    """A secret that is unset matches nothing."""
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


async def _user_called(name: str, backend: Backend) -> str:
    email, known = name if "@" in name else None, backend.settings.identities
    if user := await identities.identify(backend.datahub, known, "sso", name, email):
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


async def _caller(request: Request) -> Caller:
    caller: Caller | None = getattr(request.state, "caller", None)
    if caller is None:
        raise unauthenticated()
    return caller


TheCaller = Annotated[Caller, Depends(_caller)]
