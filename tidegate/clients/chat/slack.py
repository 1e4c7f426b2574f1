"""A client of Slack's Web API, which reports most failures as 200 with `ok: false`."""

from collections.abc import Container
from datetime import datetime
from typing import Any

import httpx

from tidegate.clients.comment_markers import late_copies
from tidegate.clients.http import HttpService
from tidegate.config.integrations import SlackSettings
from tidegate.config.secrets import Secret
from tidegate.core.errors import OutcomeUnknown, Refused, SetupError, Unavailable
from tidegate.runs.chat import SlackMessage

Json = dict[str, Any]

_EVENT_TYPE = "tidegate_run"  # with a dot in it, Slack would drop the metadata
_CLOCK_MARGIN_SECONDS = 600
_THROTTLED = ("ratelimited", "rate_limited")
_BROKEN = ("fatal_error", "internal_error", "service_unavailable", "request_timeout")
_BAD_TOKEN = ("not_authed", "invalid_auth", "account_inactive", "token_revoked", "token_expired")
_NO_CHANNEL = ("channel_not_found", "not_in_channel", "is_archived")
_DELETED = ("message_not_found", "thread_not_found")


class SlackClient:
    """Posts, finds and updates our messages in the configured channel."""

    def __init__(self, settings: SlackSettings, http: httpx.AsyncClient) -> None:
        self._channel = settings.channel
        self._bot = _Api(http, settings.url, settings.token)
        self._app = _Api(http, settings.url, settings.app_token)

    async def check(self) -> str:
        """Say what works, or raise SetupError with the remedy. Changes nothing."""
        own = await self._bot.read("auth.test")
        await self._bot.read("conversations.history", channel=self._channel, limit=1)
        await self._bot.read("users.info", user=own["user_id"])
        return f"{own['user']} in {own['team']} can read {self._channel} and look up people."

    async def find_messages(self, key: str, since: datetime) -> list[SlackMessage]:
        """Return our messages with this key, oldest first."""
        oldest = f"{since.timestamp() - _CLOCK_MARGIN_SECONDS:.6f}"
        keys = await self._our_keys("conversations.history", channel=self._channel, oldest=oldest)
        return [SlackMessage(channel=self._channel, ts=ts) for ts in keys if keys[ts] == key]

    async def post(self, key: str, content: Json) -> SlackMessage:
        """Post a message that `find_messages` can find again by its key."""
        answer = await self._post(key, content, channel=self._channel)
        return SlackMessage(channel=answer["channel"], ts=answer["ts"])

    async def update(self, message: SlackMessage, content: Json) -> None:
        """Replace a message's content. One that somebody has deleted stays deleted."""
        await self._bot.write("chat.update", {**message.model_dump(), **content}, _DELETED)

    async def delete(self, message: SlackMessage) -> None:
        await self._bot.write("chat.delete", message.model_dump(), _DELETED)

    async def ensure_reply(self, message: SlackMessage, key: str, content: Json) -> None:
        """Reply in the message's thread, unless a reply of ours has this key."""
        keys = await self._our_keys("conversations.replies", **message.model_dump())
        if key not in keys.values():
            await self._post(key, content, channel=message.channel, thread_ts=message.ts)

    async def delete_copied_replies(self, message: SlackMessage) -> None:
        """Delete all but the oldest of our replies with each key."""
        keys = await self._our_keys("conversations.replies", **message.model_dump())
        for ts in late_copies(keys, keys.get):
            await self.delete(message.replace(ts=ts))

    async def whisper(self, channel: str, user: str, content: Json) -> None:
        """Post a message that only this user sees."""
        await self._bot.write("chat.postEphemeral", {"channel": channel, "user": user, **content})

    async def verified_email(self, user_id: str) -> str | None:
        """Return a user's confirmed address, if they belong to our workspace.

        Another workspace could vouch for any address.
        """
        answer = await self._bot.read("users.info", ("user_not_found",), user=user_id)
        user = answer.get("user", {})
        if user.get("deleted") or user.get("is_bot") or not user.get("is_email_confirmed"):
            return None
        is_ours = user.get("team_id") == (await self._bot.read("auth.test"))["team_id"]
        return user.get("profile", {}).get("email") if is_ours else None

    async def socket_url(self) -> str:
        """Return the URL for one Socket Mode connection. It holds a credential."""
        return str((await self._app.write("apps.connections.open", {}))["url"])

    async def _post(self, key: str, content: Json, **place: str) -> Json:
        metadata = {"event_type": _EVENT_TYPE, "event_payload": {"key": key}}
        inert = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        body = {**place, **content, **inert, "metadata": metadata}
        return await self._bot.write("chat.postMessage", body)

    async def _our_keys(self, method: str, **query: str) -> dict[str, str]:
        """Return the keys of our messages by their timestamps, oldest first."""
        bot_id = (await self._bot.read("auth.test"))["bot_id"]
        query |= {"include_all_metadata": "true", "limit": "200"}
        keys = {}
        while True:
            page = await self._bot.read(method, _DELETED, **query)
            for message in page.get("messages", ()):
                ours = message.get("metadata", {}) if message.get("bot_id") == bot_id else {}
                if key := ours.get("event_payload", {}).get("key"):
                    keys[message["ts"]] = key
            query["cursor"] = page.get("response_metadata", {}).get("next_cursor")
            if not query["cursor"]:
                return dict(sorted(keys.items()))


class _Api:
    def __init__(self, http: httpx.AsyncClient, url: str, token: Secret) -> None:
        self._service = HttpService(
            http, "Slack", url, token, lambda: {"Authorization": f"Bearer {token.require('Slack')}"}
        )

    async def read(self, method: str, also: Container[str] = (), /, **query: object) -> Json:
        response = await self._service.read("GET", f"/{method}", params=query)
        return self._answer(method, response, also, Unavailable)

    async def write(self, method: str, body: Json, also: Container[str] = ()) -> Json:
        headers = {"Content-Type": "application/json; charset=utf-8"}
        response = await self._service.write("POST", f"/{method}", json=body, headers=headers)
        return self._answer(method, response, also, OutcomeUnknown)

    def _answer(
        self,
        method: str,
        response: httpx.Response,
        also: Container[str],
        in_doubt: type[Unavailable],
    ) -> Json:
        answer: Json = self._service.json(response)
        if answer.get("ok") or (error := answer.get("error")) in also:
            return answer
        cause = f"Slack answered {error} to {method}."
        if error in _THROTTLED:
            raise Unavailable(cause, "Try again later.")
        if error in _BROKEN:
            raise in_doubt(cause, "Try again later.")
        if error in _BAD_TOKEN:
            raise SetupError(cause, f"Put a valid token in {self._service.token.source}.")
        if error in _NO_CHANNEL:
            raise SetupError(cause, "Check slack.channel, and invite the app to that channel.")
        if error == "missing_scope":
            raise SetupError(cause, f"Give the app the scope {answer.get('needed')}; reinstall it.")
        raise Refused(cause)
