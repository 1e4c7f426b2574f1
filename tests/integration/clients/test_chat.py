"""The Slack and Teams clients against their stand-ins, and against `slack_sdk`."""

import json
import logging
import os
import time
import traceback
from datetime import UTC, datetime

import httpx
import pytest
from slack_sdk import WebClient

from starter.service.slack import is_signed
from tests.fakes.faults import Fault
from tests.fakes.slack import BOT_TOKEN, CHANNEL
from tests.fakes.teams import SIGNATURE
from tidegate.clients.chat.slack import SlackClient
from tidegate.clients.chat.teams import TeamsClient
from tidegate.config.integrations import SlackSettings, TeamsSettings
from tidegate.core.errors import OutcomeUnknown, SetupError, Unavailable
from tidegate.reports.chat_messages import ChatSummary, slack_note, teams_card

CARD = teams_card(ChatSummary("Title", "Status", (), (), None, "Run"))


@pytest.fixture
async def http():
    async with httpx.AsyncClient(verify=False, trust_env=False) as http:
        yield http


@pytest.fixture
def client(slack, http):
    return SlackClient(slack.settings, http)


async def test_our_post_and_update_are_what_slack_sdk_sends(slack, client):
    sdk = WebClient(BOT_TOKEN, base_url=f"{slack.settings.url}/", retry_handlers=[])
    content = slack_note("hello")
    message = await client.post("key", content)
    sdk.chat_postMessage(
        channel=CHANNEL,
        metadata={"event_type": "tidegate_run", "event_payload": {"key": "key"}},
        mrkdwn=False,
        unfurl_links=False,
        unfurl_media=False,
        **content,
    )
    await client.update(message, content)
    sdk.chat_update(channel=CHANNEL, ts=message.ts, **content)

    sent = [(each.method, each.path, json.loads(each.body)) for each in slack.faults.log]
    assert sent[0::2] == sent[1::2]


async def test_only_our_own_message_is_found_and_a_reply_is_made_once(slack, client):
    since = datetime.now(UTC)
    ours = await client.post("key", slack_note("ours"))
    for key in ("key", "other", "other", "other"):
        await client.post(key, slack_note("not it"))
    slack.messages()[1]["bot_id"] = "BOTHER"

    assert await client.find_messages("key", since) == [ours]

    for _ in range(2):
        await client.ensure_reply(ours, "reminder-1", slack_note("still waiting"))
    [reply] = slack.thread()
    slack.workspace.messages.append({**reply, "ts": f"{float(reply['ts']) + 1:.6f}"})
    await client.delete_copied_replies(ours)
    assert slack.thread() == [reply]
    await client.delete(ours)
    await client.update(ours, slack_note("too late"))
    assert await client.find_messages("key", since) == []


async def test_only_a_confirmed_address_in_our_workspace_is_believed(slack, client):
    assert await client.verified_email(slack.person("U1", "a@example.com")) == "a@example.com"
    assert await client.verified_email("UNKNOWN") is None
    doubts = {"is_email_confirmed": False, "team_id": "TOTHER", "deleted": True, "is_bot": True}
    for name, value in doubts.items():
        user = slack.person("U2", "a@example.com", **{name: value})
        assert await client.verified_email(user) is None, name


@pytest.mark.parametrize(
    ("error", "kind"),
    [("fatal_error", OutcomeUnknown), ("ratelimited", Unavailable), ("not_in_channel", SetupError)],
)
async def test_a_failure_says_whether_the_post_may_have_landed(error, kind, monkeypatch):
    monkeypatch.setenv("SLACK_BOT_TOKEN", BOT_TOKEN)
    answer = httpx.Response(200, json={"ok": False, "error": error})
    async with httpx.AsyncClient(transport=httpx.MockTransport(lambda _: answer)) as http:
        settings = SlackSettings(channel=CHANNEL, url="http://slack.invalid")
        with pytest.raises(kind, match=error) as raised:
            await SlackClient(settings, http).post("key", slack_note("hello"))
    assert type(raised.value) is kind


async def test_the_check_names_what_to_fix(slack, client, http, monkeypatch):
    assert CHANNEL in await client.check()
    with pytest.raises(SetupError, match="invite the app"):
        await SlackClient(SlackSettings(url=slack.settings.url, channel="COTHER"), http).check()
    monkeypatch.setenv("SLACK_BOT_TOKEN", "revoked")
    with pytest.raises(SetupError, match="SLACK_BOT_TOKEN"):
        await client.check()
    with pytest.raises(ValueError, match="the channel's id"):
        SlackSettings(channel="#data")


def test_signatures_are_judged_by_secret_body_and_age(slack):
    request, secret, now = slack.signed({"text": "é"}), slack.signing_secret, time.time()
    headers, body = request["headers"], request["content"].encode()

    assert is_signed(secret, headers, body, now)
    assert not is_signed("another", headers, body, now)
    assert not is_signed(secret, headers, body + b" ", now)
    assert not any(is_signed(secret, headers, body, now + skew) for skew in (-400, 400))
    for name in ("X-Slack-Signature", "X-Slack-Request-Timestamp"):
        for nonsense in ("", "²", "nan", "9" * 5000):
            assert not is_signed(secret, {**headers, name: nonsense}, body, now)


async def test_teams_says_how_long_to_wait(teams, http):
    teams.faults.add(Fault(status=429, retry_after=40))
    with pytest.raises(Unavailable) as raised:
        await TeamsClient(TeamsSettings(), http).post(CARD)
    assert raised.value.retry_after == 40


async def test_the_teams_url_reaches_no_log_and_no_error(teams, http, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    client, url = TeamsClient(TeamsSettings(), http), os.environ["TEAMS_WEBHOOK_URL"]
    await client.post(CARD)
    assert len(teams.cards) == 1
    said = [await client.check()]

    async def fails(kind):
        with pytest.raises(kind) as raised:
            await client.post(CARD)
        said.extend(traceback.format_exception(raised.value))

    for fault, kind in (
        (Fault(status=503, reply={"url": url}), Unavailable),
        (Fault(status=404, reply={"url": url}), SetupError),
        (Fault(lose_reply=True), Unavailable),
    ):
        teams.faults.add(fault)
        await fails(kind)
    for mistake in (url.removeprefix("http://"), url.replace("/workflows", "x/workflows")):
        monkeypatch.setenv("TEAMS_WEBHOOK_URL", mistake)
        await fails(SetupError)

    # uvicorn's lines are the stand-in's own.
    said += (each.getMessage() for each in caplog.records if not each.name.startswith("uvicorn"))
    assert SIGNATURE not in "".join(said)
