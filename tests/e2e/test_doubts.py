"""A doubtful rename is announced once, and its ticket is closed when somebody chooses."""

import json

import pytest

from tests.support.world import RENAMED, eventually

pytestmark = pytest.mark.slow
DOUBTFUL = RENAMED | {"amount_usd": "numeric"}


@pytest.fixture
def company(slack, teams, world):
    world.config |= {"slack": slack.config, "teams": {}}
    world.config["service"] = {"url": "https://tidegate.example.com"}
    world.repository()
    return world


def test_a_blocked_run_asks_once_and_the_repair_closes_its_ticket(company, slack, teams):
    asked = company.drift(columns=DOUBTFUL)
    eventually(lambda: slack.messages() and teams.cards)
    [ticket] = company.jira.tickets()
    assert "--rename amount:amount_usd" in ticket.description
    for said in map(json.dumps, (slack.messages(), teams.cards)):
        assert "amount_usd" in said
        assert f"https://tidegate.example.com/runs/{asked['run_id']}" in said

    again = company.drift(columns=None)
    assert (asked["state"], again["state"], again["ticket"]) == ("blocked", "blocked", None)
    assert (company.tickets(), len(slack.messages()), len(teams.cards)) == ([False], 1, 1)

    repair = company.drift("--rename", "amount:amount_usd", columns=None)
    assert company.tickets() == [True, False]
    [pointer] = company.jira.tickets()[0].comments
    assert repair["ticket"]["key"] in pointer
    first = company.tidegate("show", asked["run_id"], "--json").json
    assert [each["arguments"] for each in first["next"]] == [{"run": repair["run_id"]}]
    assert [(e["relation"], e["run_id"]) for e in repair["related"]] == [("asked", asked["run_id"])]


def test_an_open_run_that_falls_into_doubt_asks_once(company, slack):
    company.drift()
    eventually(slack.messages)
    company.drift(columns={"id": "integer", "customer": "text", "x": "numeric", "y": "numeric"})
    company.drift(columns=None)

    def replies():
        return [each for each in slack.workspace.messages if each.get("thread_ts")]

    [reply] = eventually(replies)
    assert "renamed to x or y" in reply["text"]
    [comment] = company.jira.tickets()[0].comments
    assert "--rename amount:y" in comment
    assert company.events().count("doubts_announced") == 1


@pytest.mark.parametrize("barrier", ["shadow", "allow-list"])
def test_nobody_is_asked_where_nothing_may_be_written(company, slack, teams, barrier):
    if barrier == "shadow":
        company.config["mode"] = "shadow"
    else:
        company.config["datahub"]["write_allowlist"] = ["urn:li:dataset:other"]
    run = company.drift(columns=DOUBTFUL)
    assert (run["state"], run["ticket"]) == ("blocked", None)
    assert (slack.messages(), teams.cards) == ([], [])
