"""People, and an App's way to a token."""

import time
from typing import Annotated

import jwt
from fastapi import APIRouter, Depends, Request

from tests.fakes.github.hub import App, Grant, Refusal, is_bot, user
from tests.fakes.github.repository import Json
from tests.fakes.github.wire import Body, Caller, TheHub, bearer

router = APIRouter()
_INSTALLATION = 7001


class Narrowing(Body):
    repositories: list[str] | None = None
    repository_ids: list[int] = []


async def _app(request: Request, hub: TheHub) -> App:
    if hub.app is None:
        raise Refusal(401, "Integration not found")
    try:
        claims = jwt.decode(
            bearer(request),
            hub.app.public_key,
            algorithms=["RS256"],
            issuer=str(hub.app.id),
            options={"require": ["iat", "exp", "iss"]},
        )
    except jwt.PyJWTError:
        raise Refusal(401, "A JSON web token could not be decoded") from None
    if claims["exp"] > time.time() + 600:
        raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")
    return hub.app


TheApp = Annotated[App, Depends(_app)]


@router.get("/user")
async def get_caller(caller: Caller) -> Json:
    if is_bot(caller.login):
        raise Refusal(403, "Resource not accessible by integration")
    return user(caller.login)


@router.get("/users/{login}")
async def get_user(hub: TheHub, _: Caller, login: str) -> Json:
    if login not in hub.public_emails:
        raise Refusal(404, "Not Found")
    return user(login) | {"email": hub.public_emails[login]}


@router.get("/repos/{owner}/{repo}/installation")
async def get_installation(app: TheApp, owner: str, repo: str) -> Json:
    if f"{owner}/{repo}" not in app.repositories:
        raise Refusal(404, "Not Found")
    return {"id": _INSTALLATION, "app_slug": app.slug}


@router.post("/app/installations/{installation}/access_tokens", status_code=201)
async def issue_token(hub: TheHub, app: TheApp, installation: int, wanted: Narrowing) -> Json:
    if installation != _INSTALLATION:
        raise Refusal(404, "Not Found")
    installed = {name.partition("/")[2]: name for name in app.repositories}
    by_id = [
        n for n, full in installed.items() if hub.repositories[full].id in wanted.repository_ids
    ]
    names = wanted.repositories or by_id or list(installed)
    if not installed.keys() >= set(names):
        raise Refusal(422, "There is at least one repository that does not exist")
    repositories = tuple(installed[name] for name in names)
    grant = Grant(f"{app.slug}[bot]", app.permissions, repositories, time.time() + 3600)
    return {"token": hub.issue(grant), "permissions": dict(app.permissions)}
