"""Runs that ask in Slack and Teams, and clicks that answer them."""

import json
import queue
import threading

import pytest
from temporalio.worker import Replayer
from websockets.sync.server import serve

from tests.fakes.slack import APP_TOKEN
from tests.fakes.teams import SIGNATURE
from tests.support.world import eventually
from worker.wiring import WORKFLOWS, workflow_runner


@pytest.fixture
def company(slack, teams, world):
    del world.config["jira"]
    world.config |= {"slack": slack.config, "service": {"url": "https://tidegate.example.com"}}
    world.config["approval"]["accept_claims"] = False
    slack.person("UOWNER", f"{world.owner.rpartition(':')[2]}@example.com")
    return world


def test_a_signed_click_approves_a_drift_run_while_no_worker_runs(company, service, slack, teams):
    world = company
    world.config["teams"] = {}
    repository = world.repository()
    slack.fail(path="chat.postMessage", lose_reply=True)
    run = world.drift()
    service.start()
    approve = eventually(slack.buttons)["approve"]
    [message] = slack.messages()
    [pull] = world.gitea.pull_requests(repository)
    review_page = f"https://tidegate.example.com/runs/{world.run_id}"
    for words in ("amount_eur", "Risk: ", "Affected: ", pull["html_url"], review_page):
        assert words in json.dumps(message["blocks"])
    assert eventually(lambda: teams.cards)[0]["actions"][0]["url"] == review_page
    late_copy = {**message, "ts": f"{float(message['ts']) + 1:.6f}", "blocks": []}
    slack.workspace.messages.append(late_copy)

    def answer_to(request):
        heard = len(slack.workspace.whispers)
        assert service.anonymous.post("/webhook/slack", **request).status_code == 200
        return eventually(lambda: slack.workspace.whispers[heard:])[0]["text"]

    def clicked(user, button):
        return answer_to(slack.signed(slack.click(user, button)))

    visitor = world.datahub.user(world.datahub.unique("visitor")).rpartition(":")[2]
    slack.person("UVISITOR", f"{visitor}@example.com")
    assert "neither an owner" in eventually(
        lambda: "queued" not in (said := clicked("UVISITOR", approve)) and said
    )
    world.stop_worker()

    click = slack.click("UOWNER", approve)
    signed = slack.signed(click)
    tampered = {**signed, "content": signed["content"].replace("approve", "reject")}
    for request in (tampered, slack.signed(click, age=400), {"content": signed["content"]}):
        assert service.anonymous.post("/webhook/slack", **request).status_code == 401
    stranger = slack.person("USTRANGER", "nobody@example.org")
    assert "[identities.slack]" in clicked(stranger, approve)
    outdated = {**approve, "value": approve["value"].replace(run["plan_digest"], "0" * 64)}
    assert "the plan has changed" in clicked("UOWNER", outdated)
    assert "queued" in answer_to(signed)
    assert "queued" in clicked("UOWNER", approve)
    world.gitea.merge(repository, pull["number"])

    world.start_worker()
    run = world.ended()

    assert run["state"] == "completed"
    entries = world.tidegate("audit", "export", world.run_id).json["entries"]
    by_slack = [e["event"] for e in entries if '"via": "slack"' in json.dumps(e)]
    assert by_slack.count("approve_accepted") == 1
    assert "approval counted" in answer_to(signed), "a replay learns the first verdict"

    async def history_of(client):
        handle = client.get_workflow_handle(world.run_id)
        await handle.result()
        history = await handle.fetch_history()
        options = {"workflow_runner": workflow_runner(), "data_converter": client.data_converter}
        await Replayer(workflows=WORKFLOWS, **options).replay_workflow(history)
        return b"".join(event.SerializeToString() for event in history.events)

    assert SIGNATURE.encode() not in world.temporal(history_of)
    assert (slack.messages(), slack.buttons()) == ([message], {})
    assert "Completed." in message["text"]
    assert "Completed." in json.dumps(teams.cards[-1])


@pytest.fixture
def socket(slack, monkeypatch):
    """Slack's end of Socket Mode: a queue of the connections that were opened."""
    connections, done = queue.Queue(), threading.Event()

    def hold(connection):
        connection.send(json.dumps({"type": "hello"}))
        connections.put(connection)
        done.wait()

    with serve(hold, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        slack.workspace.socket_url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}/"
        monkeypatch.setenv("SLACK_APP_TOKEN", APP_TOKEN)
        monkeypatch.delenv("SLACK_SIGNING_SECRET")
        yield connections
        done.set()


def test_a_run_outlasts_an_outage_and_is_rejected_over_the_socket(company, socket, service, slack):
    world = company
    world.config["timing"]["remind"] = "2s"
    world.config["identities"] = {"slack": {"ULISTED": world.user("dev")}}
    world.repository()
    slack.fail(status=403, times=10**6)

    world.drift()
    world.until(lambda run: "does not permit" in run["chat_faults"].get("Slack", ""))

    assert world.show()["trouble"] is None
    assert "held_up" not in world.events()
    slack.faults.pending.clear()
    reject = eventually(slack.buttons)["reject"]
    [message] = slack.messages()
    reminder = eventually(slack.thread)[0]
    assert (reminder["thread_ts"], reminder["text"][:9]) == (message["ts"], "Reminder:")

    service.start()
    click = slack.click(slack.person("ULISTED", "unknown@example.org"), reject)
    assert service.anonymous.post("/webhook/slack", **slack.signed(click)).status_code == 404
    socket.get(timeout=60).send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))
    connection = socket.get(timeout=60)
    connection.send(json.dumps({"type": "interactive", "envelope_id": "e1", "payload": click}))

    assert json.loads(connection.recv(timeout=60)) == {"envelope_id": "e1"}
    run = world.ended()
    assert (run["state"], run["summary"]) == ("rejected", "Rejected by dev.")
    assert run["chat_faults"] == {}
    assert eventually(lambda: slack.workspace.whispers)[0]["user"] == "ULISTED"
    assert eventually(lambda: "Rejected by dev." in message["text"])
    assert not slack.buttons()
