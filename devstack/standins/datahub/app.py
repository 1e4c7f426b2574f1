"""Puts the routes together, behind a token and DataHub's error shapes."""

from pathlib import Path
from secrets import compare_digest

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from pydantic import ValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from devstack.standins.datahub import entity_routes, event_routes, pages, restli_routes
from devstack.standins.datahub.catalog import Catalog
from devstack.standins.datahub.rejections import Invalid, NotFound, PreconditionFailed, Rejected
from devstack.standins.datahub.wire import reply

MAX_BODY_BYTES = 16 * 1024 * 1024
_CONFIG = {
    "standIn": "This is tidegate's stand-in for DataHub, not DataHub.",
    "noCode": "true",
    "versions": {"acryldata/datahub": {"version": "v1.7.0"}},
    "datahub": {"serverEnv": "core", "serverType": "stand-in"},
    "patchCapable": True,
    "statefulIngestionCapable": True,
    "supportsImpactAnalysis": True,
    "retention": "true",
    "telemetry": {"enabledCli": False, "enabledIngestion": False},
}
_UNAUTHORIZED = (
    "<html><body><h2>HTTP ERROR 401 Unauthorized to perform this action.</h2></body></html>"
)

router = APIRouter()


@router.get("/config")
async def config() -> Response:
    """Describe the server, as the SDK expects before its first call."""
    return reply(_CONFIG)


@router.get("/health")
async def health() -> Response:
    """Answer that the server is up."""
    return Response()


class AccessCheck:
    """Turns away a request without the token, or with too large a body."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._authorization = f"Bearer {token}".encode() if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        path, headers = scope["path"], Headers(scope=scope)
        if path in ("/config", "/health") or pages.is_page(path):
            return None
        sent = headers.get("authorization", "").encode("latin-1")
        if self._authorization and not compare_digest(sent, self._authorization):
            return HTMLResponse(_UNAUTHORIZED, 401)
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return reply({"error": f"The request body exceeds {MAX_BODY_BYTES} bytes"}, 400)
        return None


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and error.status_code != 400:
        return reply({"error": f"No endpoint {request.method} {request.url.path}."}, 404)
    message = str(error)
    if isinstance(error, RequestValidationError | ValidationError):
        first = error.errors()[0]
        message = f"{'/'.join(map(str, first['loc']))}: {first['msg']}"
    if not request.url.path.startswith("/openapi/"):
        return _restli_error(error, message)
    match error:
        case NotFound():
            return Response(status_code=404)
        case PreconditionFailed():
            return reply({"error": "Precondition Error", "message": message}, 412)
        case Invalid():
            return reply({"error": "Validation Error", "message": message}, 400)
    return reply({"error": message}, 400)


def _restli_error(error: Exception, message: str) -> Response:
    status = 404 if isinstance(error, NotFound) else 422 if isinstance(error, Invalid) else 400
    exception = "com.linkedin.restli.server.RestLiServiceException"
    return reply({"exceptionClass": exception, "message": message, "status": status}, status)


async def _internal_error(request: Request, error: Exception) -> Response:
    return reply({"error": "Internal server error occurred"}, 500)


def create_app(token: str | None = None, state_file: Path | None = None) -> FastAPI:
    """Build the stand-in. It lets anybody in without a token, and keeps nothing without a file."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.catalog = Catalog(state_file)
    app.include_router(router)
    app.include_router(entity_routes.edge_router)
    for module in (entity_routes, restli_routes, event_routes, pages):
        app.include_router(module.router)
    for kind in (Rejected, NotFound, HTTPException, RequestValidationError, ValidationError):
        app.add_exception_handler(kind, _explain)
    app.add_exception_handler(Exception, _internal_error)
    app.add_middleware(AccessCheck, token=token)
    return app
