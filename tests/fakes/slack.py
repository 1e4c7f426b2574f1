"""A stand-in for the few methods of Slack's Web API that tidegate calls, with one channel."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from fastapi import FastAPI, Request

from tests.fakes.faults import install_faults

Json = dict[str, Any]

BOT_TOKEN, APP_TOKEN = "xoxb-stand-in", "xapp-stand-in"
TEAM, CHANNEL, BOT_ID, BOT_USER = "T0STANDIN", "C0STANDIN", "B0STANDIN", "U0STANDIN"
_PAGE = 2
"""Slack may answer with fewer messages than were asked for."""
_LONGEST_TEXT = {"header": 150, "section": 3000}


class SlackError(Exception):
    pass


@dataclass
class Workspace:
    users: dict[str, Json] = field(default_factory=lambda: {BOT_USER: {"is_bot": True}})
    messages: list[Json] = field(default_factory=list)
    whispers: list[Json] = field(default_factory=list)
    socket_url: str = ""

    def methods(self) -> dict[str, Callable[[Json], Json]]:
        own = {"team": "Stand-in", "team_id": TEAM, "user": "tidegate", "user_id": BOT_USER}
        return {
            "auth.test": lambda _: {**own, "bot_id": BOT_ID},
            "apps.connections.open": lambda _: {"url": self.socket_url},
            "chat.delete": self._delete,
            "chat.postEphemeral": self._whisper,
            "chat.postMessage": self._post,
            "chat.update": self._update,
            "conversations.history": self._history,
            "conversations.replies": self._replies,
            "users.info": self._user,
        }

    def _post(self, sent: Json) -> Json:
        message = {**_content(sent), "bot_id": BOT_ID, "ts": f"{time.time():.6f}"}
        if "thread_ts" in sent:
            message["thread_ts"] = sent["thread_ts"]
        if re.fullmatch(r"[\w-]+", sent.get("metadata", {}).get("event_type", "")):
            message["metadata"] = sent["metadata"]
        self.messages.append(message)
        return {"channel": CHANNEL, "ts": message["ts"]}

    def _update(self, sent: Json) -> Json:
        if len(sent.get("text", "")) > 4000:
            raise SlackError("msg_too_long")
        self._message(sent, "message_not_found").update(_content(sent))
        return {"channel": CHANNEL, "ts": sent["ts"]}

    def _delete(self, sent: Json) -> Json:
        self.messages.remove(self._message(sent, "message_not_found"))
        return {}

    def _whisper(self, sent: Json) -> Json:
        self._user(sent)
        self.whispers.append({**_content(sent), "user": sent["user"]})
        return {}

    def _history(self, sent: Json) -> Json:
        oldest = float(sent.get("oldest", 0))
        found = [e for e in self.messages if "thread_ts" not in e and float(e["ts"]) > oldest]
        return _page(found[::-1], sent)

    def _replies(self, sent: Json) -> Json:
        parent = self._message(sent, "thread_not_found")
        return _page(
            [parent, *(e for e in self.messages if e.get("thread_ts") == sent["ts"])], sent
        )

    def _user(self, sent: Json) -> Json:
        if sent.get("user") not in self.users:
            raise SlackError("user_not_found")
        return {"user": {"id": sent["user"], "team_id": TEAM, **self.users[sent["user"]]}}

    def _message(self, sent: Json, error: str) -> Json:
        if found := next((each for each in self.messages if each["ts"] == sent.get("ts")), None):
            return found
        raise SlackError(error)


def _content(sent: Json) -> Json:
    blocks = sent.get("blocks", [])
    if not (blocks or sent.get("text")):
        raise SlackError("no_text")
    if len(blocks) > 50 or not all(all(_limits_kept(block)) for block in blocks):
        raise SlackError("invalid_blocks")
    return {"text": sent.get("text", ""), "blocks": blocks}


def _limits_kept(block: Json) -> Iterator[bool]:
    if "text" in block:
        yield 0 < len(block["text"]["text"]) <= _LONGEST_TEXT[block["type"]]
    if "fields" in block:
        yield 0 < len(block["fields"]) <= 10
        yield from (0 < len(each["text"]) <= 2000 for each in block["fields"])
    if "elements" in block:
        yield 0 < len(block["elements"]) <= (10 if block["type"] == "context" else 25)


def _page(messages: list[Json], sent: Json) -> Json:
    start = int(sent.get("cursor", 0))
    hidden = () if sent.get("include_all_metadata") in ("true", "1", True) else ("metadata",)
    page = [{k: v for k, v in e.items() if k not in hidden} for e in messages[start:][:_PAGE]]
    cursor = str(start + _PAGE) if start + _PAGE < len(messages) else ""
    return {"messages": page, "response_metadata": {"next_cursor": cursor}}


def create_app() -> FastAPI:
    app = FastAPI(title="Slack stand-in")
    workspace = app.state.workspace = Workspace()

    @app.api_route("/api/{method}", methods=["GET", "POST"])
    async def call(method: str, request: Request) -> Json:
        sent: Json = dict(request.query_params)
        if method.startswith("chat.") and "json" in request.headers.get("Content-Type", ""):
            sent = await request.json()
        token = APP_TOKEN if method.startswith("apps.") else BOT_TOKEN
        try:
            if method not in workspace.methods():
                raise SlackError("unknown_method")
            if request.headers.get("Authorization") != f"Bearer {token}":
                raise SlackError("invalid_auth")
            if method.startswith(("chat.", "conversations.")) and sent.get("channel") != CHANNEL:
                raise SlackError("channel_not_found")
            return {"ok": True, **workspace.methods()[method](sent)}
        except SlackError as error:
            return {"ok": False, "error": str(error)}

    install_faults(app)
    return app
