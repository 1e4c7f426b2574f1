"""What chat says, when it says it, and which clicks are the same."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from slack_sdk.models.blocks import Block

from tidegate.catalog.model import Dataset
from tidegate.core.changes import Rename
from tidegate.drift.rules import DriftRun
from tidegate.reports.chat_messages import chat_summary, slack_message, teams_card
from tidegate.runs.chat import ButtonValue, ChatState, click_id, is_card_due, needs_people
from tidegate.runs.forge import Ticket
from tidegate.runs.keys import RunKey
from tidegate.runs.messages import JudgedMessage, Message
from tidegate.runs.state import Policy, State
from workflows.context import RunContext
from workflows.steps.chat import Chat

NOW = datetime(2026, 1, 1, tzinfo=UTC)
BALLOT = ButtonValue(run_id="run", plan_digest="d" * 64)
HOSTILE = "<!here> @channel [a](https://x.example) *b* <@U1> {{DATE(2026-01-01T00:00:00Z)}} &"


def run_about(name, **fields):
    return DriftRun(
        key=RunKey(kind="drift", name="orders", fingerprint="0" * 16, version=1),
        dataset=Dataset(urn="urn:li:dataset:x", table=name, platform="postgres"),
        changes=(Rename(column=name, new_name="new"),),
        started_at=NOW,
        updated_at=NOW,
        may_write=True,
        **fields,
    )


def nodes(tree):
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from nodes(child)


@pytest.mark.parametrize("name", [HOSTILE, HOSTILE * 500, "&" * 9000, "😀" * 9000], ids=len)
def test_users_text_stays_text_and_within_the_limits(name):
    ticket = Ticket(id="1", key="DATA-1", url="https://jira.example/a|b><!here>")
    run = run_about(name, trouble=name, ticket=ticket)
    brief = chat_summary(run, None, "https://tidegate.example/runs/1")

    message, card = slack_message(brief, BALLOT), teams_card(brief)

    for block in message["blocks"]:
        assert Block.parse(block).to_dict() == block, "slack_sdk checks lengths as it serialises"
    assert "<" not in message["text"]
    assert len(message["text"]) <= 4000
    assert [(e["text"], e["verbatim"]) for e in nodes(message) if e.get("type") == "mrkdwn"] == [
        ("<https://tidegate.example/runs/1|Review page>", True),
        ("<https://jira.example/a%7Cb%3E%3C%21here%3E|DATA-1>", True),
    ]
    texts = [each for each in nodes(card) if "text" in each]
    assert {each["type"] for each in texts} == {"TextRun"}
    assert not any("{{" in each["text"] for each in texts)
    assert len(json.dumps(card, ensure_ascii=False).encode()) < 28_000


def test_only_a_live_run_that_needs_people_speaks():
    stuck = run_about("orders", trouble="Gitea did not accept the token.")

    assert needs_people(stuck)
    for quiet in (
        stuck.replace(trouble=None),
        stuck.replace(policy=Policy(shadow=True)),
        stuck.replace(state=State.FAILED),
    ):
        assert not needs_people(quiet)
    assert needs_people(stuck.replace(may_write=False))
    told = ChatState(cards=1, trouble_on_card=stuck.trouble)
    assert is_card_due(stuck, ChatState())
    assert is_card_due(stuck, ChatState(cards=1))
    assert not is_card_due(stuck.replace(trouble="Gitea answered 503."), told)
    assert is_card_due(stuck.replace(reminders_sent=1), told)


def test_a_click_is_new_only_after_a_refusal_or_a_lapsed_approval():
    run, later = run_about("orders"), NOW + timedelta(minutes=1)

    def id_at(run, at, action="approve", principal="ann"):
        return click_id(run, BALLOT, action, principal, at)

    first = id_at(run, NOW)
    given = JudgedMessage(
        action="approve", message=Message(id=first), at=NOW + timedelta(seconds=1)
    )
    standing = run.replace(verdicts=(given,), approvals=(given,))
    assert id_at(run, later) == id_at(standing, later) == first
    assert first not in (id_at(run, NOW, "reject"), id_at(run, NOW, principal="bob"))
    for spent in (given, given.replace(refusal="No.")):
        after = run.replace(verdicts=(spent,))
        assert id_at(after, NOW) == first, "a replay"
        assert id_at(after, later) != first


def test_a_fault_of_chat_does_not_outlive_the_execution_that_met_it():
    context = RunContext(run_about("orders", chat_faults={"Slack": "It refused the token."}))
    Chat(context, ChatState())
    assert context.run.chat_faults == {}
