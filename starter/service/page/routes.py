"""The page's addresses, and the read-only JSON that only it uses. None of it is public API."""

import asyncio
import re
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic_core import to_json

from starter.client.relatives import relatives_of
from starter.service.backend import TheBackend, TheClient, TheShownRun
from starter.service.callers import TheCaller
from starter.service.gate import SIGN_IN_PAGE
from starter.service.page.permissions import actions_for
from starter.service.page.relatives import among_relatives
from starter.service.page.run_view import view_of
from tidegate.core.urns import platform_of, short_name

_SUGGESTIONS = 20
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}

Name = Annotated[str, Query(max_length=2000)]

router = APIRouter(include_in_schema=False)


class Folder:
    """The page's own files. Only those found at start-up are served, so no path is ever opened."""

    def __init__(self, name: str) -> None:
        self._files = {
            path.name: (path.read_bytes(), _TYPES[path.suffix])
            for path in (Path(__file__).parent / name).iterdir()
            if path.suffix in _TYPES
        }

    def serve(self, name: str) -> Response:
        if name not in self._files:
            raise HTTPException(404, "There is no such file.")
        content, media_type = self._files[name]
        return Response(content, media_type=media_type)


_PUBLIC, _STATIC = Folder("public"), Folder("static")


@router.get(SIGN_IN_PAGE)
async def sign_in_page() -> Response:
    """The page that asks for a token."""
    return _PUBLIC.serve("sign-in.html")


@router.get(SIGN_IN_PAGE + "/{name}")
async def public_file(name: str) -> Response:
    """A file that signing in needs."""
    return _PUBLIC.serve(name)


@router.get("/")
@router.get("/new")
@router.get("/runs/{run_id}")
async def page() -> Response:
    """The single page behind every address of the review UI."""
    return _STATIC.serve("index.html")


@router.get("/static/{name}")
async def static_file(name: str) -> Response:
    """A script or style sheet of the page."""
    return _STATIC.serve(name)


@router.get("/page/runs/{run_id}")
async def run_view(run: TheShownRun, caller: TheCaller, client: TheClient) -> Response:
    """All that the page shows of a run."""
    commands = client.settings.evidence.commands
    view = await asyncio.to_thread(view_of, client.store, run, caller.urn, commands)
    view["actions"] = await actions_for(client, run, caller.urn)
    view = among_relatives(view, run, await relatives_of(client, run))
    return Response(to_json(view), media_type="application/json")


@router.get("/page/datasets")
async def suggest_datasets(backend: TheBackend, text: Name = "") -> list[dict[str, str]]:
    """Datasets whose names fit what is being typed."""
    # Anything but letters and digits could be read as an operator of the query language.
    word = max(re.findall(r"\w+", text.rpartition(".")[2] or text), key=len, default="*")
    platforms: dict[str, list[str]] = {}
    async for urn in backend.datahub.search("dataset", word):
        platforms.setdefault(short_name(urn), []).append(platform_of(urn))
        if len(platforms) == _SUGGESTIONS:
            break
    return [{"value": name, "platform": ", ".join(on)} for name, on in sorted(platforms.items())]


@router.get("/page/columns")
async def list_columns(dataset: Name, client: TheClient) -> dict[str, object]:
    """A dataset's current columns."""
    found = await client.catalog.resolve(dataset)
    columns = (await client.catalog.latest_schema(found)).columns
    return {"urn": found.urn, "columns": [{"name": c.name, "type": c.type} for c in columns]}
