"""Block Kit. Slack's markup has no escape, so users' text goes only where none is read."""

from typing import Any
from urllib.parse import quote

from tidegate.core.prose import Link
from tidegate.core.wording import clipped
from tidegate.reports.chat.brief import Brief
from tidegate.runs.chat_state import ButtonValue

Json = dict[str, Any]
_LONGEST_NOTE = 700
"""Escaping can make it five times as long, and Slack takes 4,000 characters."""


def run_message(brief: Brief, ballot: ButtonValue | None) -> Json:
    review = [Link("Review page", brief.review_url)] if brief.review_url else []
    blocks: list[Json] = [
        {"type": "header", "text": _plain(brief.title)},
        {"type": "section", "text": _plain(brief.status)},
    ]
    if fields := [_plain(f"{label}: {said}") for label, said in brief.facts]:
        blocks.append({"type": "section", "fields": fields})
    if links := [_link(each) for each in (*review, *brief.links)]:
        blocks.append({"type": "context", "elements": links})
    if ballot:
        blocks.append({"type": "actions", "elements": _buttons(ballot)})
    blocks.append({"type": "context", "elements": [_plain(brief.footer)]})
    return _message(f"{brief.title}. {brief.status}", blocks)


def note(text: str) -> Json:
    return _message(text, [{"type": "section", "text": _plain(clipped(text, _LONGEST_NOTE))}])


def _message(fallback: str, blocks: list[Json]) -> Json:
    text = _escaped(clipped(fallback, _LONGEST_NOTE))
    return {"text": text, "blocks": blocks, "parse": "none", "link_names": False}


def _buttons(ballot: ButtonValue) -> list[Json]:
    button = {"type": "button", "value": ballot.model_dump_json()}
    confirm = {
        "title": _plain("Reject this plan?"),
        "text": _plain("The run ends, and its open pull requests are closed."),
        "confirm": _plain("Reject"),
        "deny": _plain("Cancel"),
    }
    reject = {"action_id": "reject", "text": _plain("Reject"), "style": "danger"}
    return [
        {**button, "action_id": "approve", "text": _plain("Approve"), "style": "primary"},
        {**button, **reject, "confirm": confirm},
    ]


def _plain(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}


def _link(link: Link) -> Json:
    url = quote(link.url, safe=":/?#@&=+%,;")
    return {"type": "mrkdwn", "text": f"<{_escaped(url)}|{_escaped(link.text)}>", "verbatim": True}


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
