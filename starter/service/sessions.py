"""Browser sign-in: a token is swapped for a cookie that no script can read."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from starter.service.backend import TheBackend
from starter.service.callers import (
    SESSION_COOKIE,
    Caller,
    TheCaller,
    browser_of,
    refuse_other_sites,
)
from starter.service.failures import unauthenticated
from tidegate.core.urns import short_name

router = APIRouter(prefix="/api/session", tags=["session"])


class SignIn(BaseModel):
    token: str


class Session(BaseModel):
    user: str
    name: str
    via: str
    csrf_token: str


@router.post("", openapi_extra={"security": []})
def sign_in(body: SignIn, request: Request, response: Response, backend: TheBackend) -> Session:
    refuse_other_sites(request)
    settings, tokens = backend.settings.service, backend.store.tokens
    token = tokens.by_secret(body.token.strip())
    if token is None:
        raise unauthenticated()
    session = tokens.open_session(token, settings.session)
    response.set_cookie(
        SESSION_COOKIE,
        session,
        max_age=int(settings.session.total_seconds()),
        secure=(settings.url or "").startswith("https:"),
        httponly=True,
        samesite="lax",  # a link from chat must arrive signed in
    )
    return _session_of(browser_of(token.principal, session))


@router.get("")
async def show_session(caller: TheCaller) -> Session:
    return _session_of(caller)


@router.delete("", status_code=204)
def sign_out(request: Request, response: Response, backend: TheBackend) -> None:
    backend.store.tokens.close_session(request.cookies.get(SESSION_COOKIE, ""))
    response.delete_cookie(SESSION_COOKIE, httponly=True)


def _session_of(caller: Caller) -> Session:
    name = short_name(caller.urn)
    return Session(user=caller.urn, name=name, via=caller.via, csrf_token=caller.csrf_token)
