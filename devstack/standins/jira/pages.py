"""Plain pages for reading the tickets in a browser. They ask for no login."""

from typing import Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from jinja2 import Environment

from devstack.standins.jira.issues import AppTracker

_TAGS = {
    "paragraph": "p",
    "heading": "h3",
    "bulletList": "ul",
    "listItem": "li",
    "codeBlock": "pre",
    "expand": "details",
}
_PAGE = Environment(autoescape=True).from_string("""\
{% macro link(url, text) -%}
  {% if (url | string).startswith(("http://", "https://")) -%}
    <a href="{{ url }}">{{ text }}</a>
  {%- else %}{{ text }}{% endif %}
{%- endmacro %}
{%- macro show(node) -%}
  {% if node is string %}<pre>{{ node }}</pre>
  {%- elif node.type == "text" -%}
    {% set mark = (node.marks or [{}])[0] -%}
    {% if mark.type == "link" %}{{ link(mark.attrs.href, node.text) }}
    {%- elif mark.type == "code" %}<code>{{ node.text }}</code>
    {%- else %}{{ node.text }}{% endif %}
  {%- else -%}
    {% set tag = tags.get(node.type, "div") -%}
    <{{ tag }}>
    {%- if node.type == "expand" %}<summary>{{ (node.attrs or {}).title }}</summary>{% endif -%}
    {% for child in node.content %}{{ show(child) }}{% endfor %}</{{ tag }}>
  {%- endif %}
{%- endmacro -%}
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{{ title }} - Jira stand-in</title>
<style>
  body { font: 16px/1.5 system-ui; max-width: 50rem; margin: 2rem auto; padding: 0 1rem }
  header, pre, code { background: #f1f2f4 }
  header, pre { padding: .75rem; white-space: pre-wrap }
  body { overflow-wrap: anywhere }
  article { border-top: 1px solid #ccc }
</style>
<header>This is a stand-in for Jira, for trying tidegate. <a href="/">All tickets</a></header>
<h1>{{ title }}</h1>
{% if issue %}
  <p>Status: <b>{{ issue.status }}</b>. Labels: {{ issue.labels | join(", ") or "none" }}.</p>
  {% if issue.assignee %}<p>Assigned to {{ issue.assignee }}.</p>{% endif %}
  {{ show(issue.description or "") }}
  {% if issue.links %}<h2>Links</h2>{% endif %}
  {% for each in issue.links %}<p>{{ link(each.object.url, each.object.title) }}</p>{% endfor %}
  {% if issue.comments %}<h2>Comments</h2>{% endif %}
  {% for comment in issue.comments %}<article>{{ show(comment.body) }}</article>{% endfor %}
{% elif issues is defined %}
  {% for each in issues %}
    <p><a href="/browse/{{ each.key }}">{{ each.key }}</a> {{ each.summary }} ({{ each.status }})
  {% else %}<p>There are no tickets yet.{% endfor %}
{% endif %}
""")
router = APIRouter()


@router.get("/")
async def index(tracker: AppTracker) -> HTMLResponse:
    """List the tickets, newest first."""
    return _page(f"Project {tracker.project}", issues=tracker.issues[::-1])


@router.get("/browse/{key}")
async def browse(tracker: AppTracker, key: str) -> HTMLResponse:
    """Show one ticket."""
    for issue in tracker.issues:
        if issue.key == key:
            return _page(f"{key}: {issue.summary}", issue=issue)
    return _page(f"There is no ticket {key}", status=404)


def _page(title: str, status: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(_PAGE.render(title=title, tags=_TAGS, **values), status)
