"""The page's addresses, and the read-only JSON that only it uses. None of it is public API."""

import asyncio
import re
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic_core import to_json

from starter.service.backend import TheBackend, TheDirectory
from starter.service.callers import TheCaller
from starter.service.gate import SIGN_IN_PAGE
from starter.service.lookup import TheRun
from starter.service.page.files import Folder
from starter.service.page.run_view import view_of
from tidegate.core.urns import platform_of, short_name

_SUGGESTIONS = 20
_PUBLIC, _STATIC = Folder("public"), Folder("static")

Name = Annotated[str, Query(max_length=2000)]

router = APIRouter(include_in_schema=False)


@router.get(SIGN_IN_PAGE)
async def sign_in_page() -> Response:
    return _PUBLIC.serve("sign-in.html")


@router.get(SIGN_IN_PAGE + "/{name}")
async def public_file(name: str) -> Response:
    return _PUBLIC.serve(name)


@router.get("/")
@router.get("/new")
@router.get("/runs/{run_id}")
async def page() -> Response:
    return _STATIC.serve("index.html")


@router.get("/static/{name}")
async def static_file(name: str) -> Response:
    return _STATIC.serve(name)


@router.get("/page/runs/{run_id}")
async def run_view(run: TheRun, caller: TheCaller, backend: TheBackend) -> Response:
    view = await asyncio.to_thread(view_of, backend.store, run, caller.urn)
    return Response(to_json(view), media_type="application/json")


@router.get("/page/datasets")
async def suggest_datasets(backend: TheBackend, text: Name = "") -> list[dict[str, str]]:
    # Anything but letters and digits could be read as an operator of the query language.
    word = max(re.findall(r"\w+", text.rpartition(".")[2] or text), key=len, default="*")
    platforms: dict[str, list[str]] = {}
    async for urn in backend.datahub.search("dataset", word):
        platforms.setdefault(short_name(urn), []).append(platform_of(urn))
        if len(platforms) == _SUGGESTIONS:
            break
    return [{"value": name, "platform": ", ".join(on)} for name, on in sorted(platforms.items())]


@router.get("/page/columns")
async def list_columns(dataset: Name, directory: TheDirectory) -> dict[str, object]:
    found = await directory.catalog.resolve(dataset)
    columns = (await directory.catalog.latest_schema(found)).columns
    return {"urn": found.urn, "columns": [{"name": c.name, "type": c.type} for c in columns]}
