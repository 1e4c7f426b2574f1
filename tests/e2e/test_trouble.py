"""Bad input, policy, and services that misbehave."""

import json
import sys
from datetime import timedelta

import pytest

from tests.support.world import RENAMED, eventually
from tidegate.config.settings import Timing
from workflows.retries import retry_interval


def test_no_change_is_nothing_to_do(world):
    result = world.tidegate("drift", world.name)
    assert (result.code, "nothing to do" in result.stdout) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["drift", "{name}x"], 2, "Did you mean"),
        (["drift", "{name}", "--rename", "amont:total"], 2, "'amount'"),
        (["drift", "{name}", "--rename", "amount"], 2, "OLD:NEW"),
        (["drift", "{name}", "--drop", "amount"], 1, "tidegate worker"),
        (["show", "drift-nothing"], 2, "no run"),
        (["approve", "no such run' OR ''='"], 2, "no run"),
    ],
)
def test_bad_input_gets_one_message_and_starts_nothing(world, arguments, code, words):
    result = world.tidegate(*(each.format(name=world.name) for each in arguments))
    assert (result.code, result.stderr.count("\n")) == (code, 1)
    assert words in result.stderr
    assert world.tidegate("runs", "--json").json == {"runs": []}


def test_two_plausible_pairings_block_with_the_flags_to_choose_from(world):
    world.repository()
    twins = {"id": "integer", "customer": "text", "placed_on": "date"}
    run = world.drift(columns=twins | {"net_amount": "numeric", "gross_amount": "numeric"})

    assert run["state"] == "blocked"
    assert {"--rename amount:net_amount", "--rename amount:gross_amount"} <= set(run["choices"])
    assert (len(world.tickets()), world.incidents()) == (1, [])
    assert world.drift("--rename", "amount:net_amount", columns=None)["state"] == "waiting"
    eventually(lambda: len(world.tidegate("runs", "--json").json["runs"]) == 2)


def test_a_dataset_off_the_allow_list_is_never_written_to(world):
    world.config["datahub"]["write_allowlist"] = ["urn:li:dataset:(urn:li:dataPlatform:snowflake,*"]
    repository = world.repository()

    run = world.drift()

    assert (run["state"], "write_allowlist" in run["summary"]) == ("blocked", True)
    assert (world.pull_states(repository), world.tickets(), world.documents()) == ([], [], [])


def shown_by_temporal(world):
    """The text that the web UI puts at the top of a run."""

    async def details(client):
        handle = client.get_workflow_handle(world.run_id)
        return (await handle.query("__temporal_workflow_metadata")).current_details

    return world.temporal(details).replace("\\", "")


def test_a_held_run_says_why_everywhere_and_goes_on_after_each_fix(world, slack, teams):
    world.config |= {"slack": slack.config, "teams": {}}
    repository = world.repository()
    world.jira.settings.token_file.write_text("expired")
    world.jira.fail(method="POST", path="/issue", body="labels", status=403, times=10**6)

    def says(words):
        world.until(lambda run: words in (run["trouble"] or ""))
        shown = " ".join(world.tidegate("show", world.run_id).stdout.split())
        assert (words in shown, "restart" in shown) == (True, True)
        assert words in shown_by_temporal(world)
        eventually(lambda: words in json.dumps(slack.messages()))

    world.drift(in_trouble=True)
    says("Jira did not accept the token")
    eventually(lambda: "Jira did not accept the token" in json.dumps(teams.cards))
    world.until(lambda run: run["faults"])
    assert world.pull_states(repository) == ["open"]

    world.jira.settings.token_file.write_text(world.jira.token)
    says("Jira does not permit POST")
    published = world.gitea.branches(repository)

    world.jira.faults.pending.clear()
    world.until(lambda run: run["state"] == "waiting" and run["ticket"] and not run["trouble"])
    eventually(lambda: "The plan needs approval" in json.dumps(teams.cards[-1]))
    eventually(slack.buttons)
    assert (world.pull_states(repository), world.tickets()) == (["open"], [False])
    assert (world.gitea.branches(repository), len(slack.messages())) == (published, 1)
    eventually(lambda: "resumed" in world.events())
    told = [event for event in world.events() if event in ("held_up", "resumed")]
    assert told == ["held_up", "held_up", "resumed"]  # the whole run, then only its ticket


def test_trouble_before_the_first_read_reaches_chat_and_its_reason_stays_current(world, slack):
    world.config["slack"] = slack.config
    world.ingest(RENAMED)
    token = world.folder / "datahub-token"
    token.write_text("expired")
    world.config["datahub"] |= {"token_env": "UNSET_TOKEN", "token_file": token}
    world.start_worker()
    world.config["datahub"]["token_env"] = "DATAHUB_GMS_TOKEN"  # for the command line alone

    assert "did not accept the token" in world.drift(columns=None, in_trouble=True)["trouble"]
    eventually(lambda: "DataHub did not accept the token" in json.dumps(slack.messages()))
    token.unlink()
    world.until(lambda run: "cannot be read" in run["trouble"])
    token.write_text(world.datahub.token)

    assert world.ended()["state"] == "completed"


@pytest.mark.parametrize(("days", "faults"), [(30, 1), (365, 1), (90, 8)])
def test_faults_that_last_a_runs_whole_life_are_looked_at_a_bounded_number_of_times(days, faults):
    expire, held_for, looks = timedelta(days=days), timedelta(0), 0
    while held_for < expire:
        held_for += retry_interval(held_for, Timing(expire=expire), faults)
        looks += faults
    assert 500 < looks < 1000
    assert retry_interval(timedelta(minutes=4), Timing(expire=expire)) == timedelta(minutes=1)


def test_a_run_in_trouble_can_be_cancelled(world):
    world.repository(token_env="UNSET_TOKEN")
    assert "UNSET_TOKEN" in world.drift(in_trouble=True)["trouble"]
    world.tidegate("cancel", world.run_id)
    assert world.ended()["state"] == "cancelled"


@pytest.mark.parametrize("call", [{}, {"method": "POST", "path": "/issue", "body": "labels"}])
def test_a_run_that_is_told_to_wait_an_hour_says_so_and_can_be_cancelled(world, call):
    world.jira.fail(**call, status=429, retry_after=3600)
    world.repository()

    assert "Jira answered 429" in world.drift(in_trouble=True)["trouble"]
    world.tidegate("cancel", world.run_id)

    assert (world.ended()["state"], world.tickets()) == ("cancelled", [])
    assert "outcome_unknown" not in world.events()


@pytest.mark.parametrize(("search_lag", "tickets"), [(0.5, [False]), (7, [True, False])])
def test_a_ticket_whose_reply_was_lost_converges_to_one(world, search_lag, tickets):
    world.jira.tracker.search_lag = search_lag
    world.jira.fail(method="POST", path="/issue", body="labels", lose_reply=True)
    world.repository()

    world.drift()

    eventually(lambda: world.tickets() == tickets)
    assert "outcome_unknown" in world.events()


def test_a_failing_verify_command_holds_the_pull_request_back(world):
    check = "import os, sys; sys.exit('GITEA_TOKEN' in os.environ or not os.path.exists('ready'))"
    repository = world.repository(verify=[sys.executable, "-c", check])

    run = world.drift(columns=RENAMED)

    assert "`verify` failed" in run["findings"][0]["reason"]
    assert world.pull_states(repository) == []
    world.gitea.commit(repository, {"ready": "yes"})
    world.until(lambda run: run["pull_requests"] and not run["findings"])
    assert "command passed" in world.gitea.pull_requests(repository)[0]["body"]


def test_doctor_names_each_fault_with_its_remedy(world):
    world.repository()
    world.start_worker()
    eventually(lambda: world.tidegate("doctor", "--write").code == 0)

    world.config["repositories"][0]["name"] += "-missing"
    world.config["temporal"]["task_queue"] = "idle"
    world.monkeypatch.setenv("DATAHUB_GMS_TOKEN", "wrong")
    result = world.tidegate("doctor", "--json")

    faults = {c["name"]: c["detail"] for c in result.json["checks"] if c["status"] != "ok"}
    assert result.code == 2
    assert list(faults) == ["DataHub", "Temporal", world.config["repositories"][0]["name"]]
    assert "DATAHUB_GMS_TOKEN" in faults["DataHub"]
    assert "tidegate worker" in faults["Temporal"]
