"""Which routes the service offers."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, FastAPI

from starter.service import (
    alarms,
    codec,
    decisions,
    events,
    forge_webhooks,
    health,
    receipts,
    runs,
    sessions,
    starts,
)
from starter.service.backend import Backend
from starter.service.failures import Failure, explain_failures
from starter.service.gate import Gate
from starter.service.page import routes as page
from starter.service.slack import slack_router
from tidegate.config import Settings
from tidegate.config.keyring import Keyring
from worker.encryption import EncryptionCodec


def _routers(settings: Settings) -> Iterator[APIRouter]:
    """A route whose secret is unset is not offered."""
    yield health.router
    yield page.router
    yield from (sessions.router, starts.router, runs.router, events.router, decisions.router)
    if settings.service.webhook_token.read():
        yield alarms.router_for(settings.service.webhook_token)
    if grants := [
        each for each in settings.grants if each.receipt_token and each.receipt_token.read()
    ]:
        yield receipts.router_for(grants)
    yield from forge_webhooks.routers()
    if settings.slack:
        yield slack_router(settings.slack)
    if (keyring := Keyring(settings)).keys:
        yield codec.router_for(EncryptionCodec(keyring))


def create_app(settings: Settings) -> FastAPI:
    backend = Backend(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await backend.close()

    app = FastAPI(
        title="tidegate",
        version=version("tidegate"),
        lifespan=lifespan,
        docs_url=None,  # both viewers load scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": Failure}, 503: {"model": Failure}},
    )
    app.state.backend = backend
    for router in _routers(settings):
        app.include_router(router)
    explain_failures(app)
    app.add_middleware(Gate, backend=backend)
    if settings.temporal.ui_url:
        app.add_middleware(codec.OpenToTemporalUi, ui_url=settings.temporal.ui_url)
    app.openapi().update(security=[{"bearer": []}])
    app.openapi()["components"]["securitySchemes"] = {
        "bearer": {"type": "http", "scheme": "bearer"}
    }
    return app
