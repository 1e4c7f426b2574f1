"""Plain pages at the addresses of DataHub's web UI, so that links from runs lead somewhere."""

import json
from collections import defaultdict
from functools import partial
from urllib.parse import quote

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment

from devstack.standins.datahub import urns
from devstack.standins.datahub.indexes import Filter
from devstack.standins.datahub.wire import AppCatalog, path_segments

router = APIRouter()

_LISTED = 200
_pretty = partial(json.dumps, indent=2, ensure_ascii=False)
_UI_PATHS = {
    "dataJob": "tasks",
    "dataFlow": "pipelines",
    "corpuser": "user",
    "corpGroup": "group",
    "mlModel": "mlModels",
    "mlFeature": "features",
}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ title }} - DataHub stand-in</title>
<style>
  body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 0 auto; padding: 1rem }
  header { background: #fff3cd; padding: .5rem 1rem }
  h1 { font-size: 1.2rem } h2 { font-size: 1rem } h1, li { overflow-wrap: anywhere }
  pre { background: #f5f5f5; padding: 1rem; white-space: pre-wrap; overflow-wrap: anywhere }
</style>
<header>This is tidegate's stand-in for DataHub, not DataHub. <a href="/">All entities</a></header>
<h1>{{ title }}</h1>
{% if text %}<pre>{{ text }}</pre>{% endif %}
{% for heading, members in groups | dictsort %}
<h2>{{ heading }} ({{ members | length }})</h2>
<ul>
  {% for urn in (members | sort)[:listed] %}<li><a href="{{ link(urn) }}">{{ urn }}</a>{% endfor %}
  {% if members | length > listed %}<li>and {{ members | length - listed }} more{% endif %}
</ul>
{% endfor %}
{% for row in rows %}
<h2>{{ row.aspect }} (version {{ row.version }})</h2>
<pre>{{ pretty(row.value) }}</pre>
{% endfor %}
</html>
"""


def _link(urn: str) -> str:
    entity_type = urns.type_of(urn)
    return f"/{_UI_PATHS.get(entity_type, entity_type)}/{quote(urn, safe='', errors='replace')}"


_TEMPLATE = Environment(autoescape=True).from_string(
    _PAGE, globals={"link": _link, "pretty": _pretty, "listed": _LISTED, "groups": {}}
)


def _page(status: int, **content: object) -> HTMLResponse:
    headers = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
    return HTMLResponse(_TEMPLATE.render(content).encode(errors="replace"), status, headers)


def is_page(path: str) -> bool:
    """Whether a path is a web page's, which needs no token."""
    section, _, rest = path[1:].partition("/")
    api = section in ("aspects", "entities", "entitiesV2", "openapi")
    return path == "/" or (not api and rest.startswith("urn:"))


@router.get("/")
async def index(catalog: AppCatalog) -> HTMLResponse:
    """List the entities by type."""
    groups = defaultdict(list)
    for urn in filter(catalog.store.is_live, catalog.store.entities):
        groups[urns.type_of(urn)].append(urn)
    return _page(200, title="Entities" if groups else "The catalog is empty", groups=groups)


@router.get("/{section}/urn:{rest:path}")
async def entity(request: Request, catalog: AppCatalog) -> HTMLResponse:
    """Show an entity's aspects, and what points at it."""
    urn = path_segments(request)[1]  # anything after it names a tab
    aspects = catalog.store.entities.get(urn)
    if aspects is None:
        return _page(404, title=urn, text="Nothing has been written to this entity.")
    only = Filter.model_validate({"and": [{"criteria": [{"field": "urn", "values": [urn]}]}]})
    groups = defaultdict(list)
    for edge in catalog.graph.between(Filter(), only):
        groups[f"{edge.type} this entity"].append(edge.source)
    return _page(
        200,
        title=urn,
        text=catalog.store.value(urn, "documentInfo").get("contents", {}).get("text"),
        groups=groups,
        rows=[versions[-1] for _, versions in sorted(aspects.items())],
    )
