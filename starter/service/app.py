"""Which routes the service offers."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, FastAPI

from starter.service import forge_webhooks, health, sessions
from starter.service.backend import Backend
from starter.service.failures import Failure, explain_failures
from starter.service.gate import Gate
from starter.service.slack import slack_router
from tidegate.config import Settings


def _routers(settings: Settings) -> Iterator[APIRouter]:
    """A route whose secret is unset is not offered."""
    yield health.router
    yield sessions.router
    yield from forge_webhooks.routers()
    if settings.slack:
        yield slack_router(settings.slack)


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
    app.openapi().update(security=[{"bearer": []}])
    app.openapi()["components"]["securitySchemes"] = {
        "bearer": {"type": "http", "scheme": "bearer"}
    }
    return app
