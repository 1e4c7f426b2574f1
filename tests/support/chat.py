"""The Slack and Teams stand-ins, empty for each test. Clicks are signed by `slack_sdk`."""

import json
import time
from urllib.parse import urlencode

import pytest


class Slack:
    signing_secret = "slack-signing-secret"

    def __init__(self, app, url):
        from tests.fakes.slack import CHANNEL
        from tidegate.config.integrations import SlackSettings

        self.workspace, self.faults = app.state.workspace, app.state.faults
        self.config = {"url": f"{url}/api", "channel": CHANNEL}
        self.settings = SlackSettings(**self.config)

    def person(self, user_id, email, **fields):
        user = {"is_email_confirmed": True, "profile": {"email": email}, **fields}
        self.workspace.users[user_id] = user
        return user_id

    def messages(self):
        return [each for each in self.workspace.messages if "thread_ts" not in each]

    def thread(self):
        return [each for each in self.workspace.messages if "thread_ts" in each]

    def buttons(self):
        blocks = [block for message in self.messages() for block in message["blocks"]]
        rows = [block["elements"] for block in blocks if block["type"] == "actions"]
        return {button["action_id"]: button for row in rows for button in row}

    def click(self, user_id, button):
        return {
            "type": "block_actions",
            "user": {"id": user_id},
            "channel": {"id": self.settings.channel},
            "actions": [{**button, "action_ts": f"{time.time():.6f}"}],
        }

    def signed(self, payload, age=0):
        """The arguments of a POST."""
        from slack_sdk.signature import SignatureVerifier

        body, sent_at = urlencode({"payload": json.dumps(payload)}), str(int(time.time() - age))
        signer = SignatureVerifier(self.signing_secret)
        headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "X-Slack-Request-Timestamp": sent_at,
            "X-Slack-Signature": signer.generate_signature(timestamp=sent_at, body=body),
        }
        return {"content": body, "headers": headers}

    def fail(self, **fault):
        from tests.fakes.faults import Fault

        self.faults.add(Fault(**fault))


@pytest.fixture
def slack(monkeypatch):
    from tests.fakes.serving import serve_in_thread
    from tests.fakes.slack import BOT_TOKEN, create_app

    monkeypatch.setenv("SLACK_BOT_TOKEN", BOT_TOKEN)
    monkeypatch.setenv("SLACK_SIGNING_SECRET", Slack.signing_secret)
    monkeypatch.delenv("SLACK_APP_TOKEN", raising=False)
    app = create_app()
    with serve_in_thread(app) as url:
        yield Slack(app, url)


@pytest.fixture
def teams(monkeypatch):
    """Has `cards` and `faults`."""
    from tests.fakes.serving import serve_in_thread
    from tests.fakes.teams import WEBHOOK_PATH, create_app

    app = create_app()
    with serve_in_thread(app) as url:
        monkeypatch.setenv("TEAMS_WEBHOOK_URL", url + WEBHOOK_PATH)
        yield app.state
