"""Every run ends: past a sick ticket, a lost store and a cancellation, and after a retry."""

import sys
from pathlib import Path

import pytest

from tests.fakes.order_system import OrderSystem
from tests.fakes.serving import serve_in_thread
from tests.support.world import BEFORE, RENAMED, eventually
from tidegate.config import load_settings

EVERY_REQUEST = {"status": 503, "times": 10**6}


def finish(world, repository):
    assert world.decide("approve")["accepted"]
    world.gitea.merge(repository, 1)
    return world.ended()


def restart_worker(world):
    world.stop_worker()
    world.start_worker()


def lose_the_store():
    Path(load_settings().store_url.removeprefix("sqlite:///")).unlink()


@pytest.mark.slow
def test_a_deleted_ticket_is_replaced_once_and_a_moved_one_is_followed(world):
    repository, tracker = world.repository(), world.jira.tracker
    world.drift()

    tracker.move_to_project("DATA-1", "OPS")
    world.until(lambda run: run["ticket"]["key"] == "OPS-1")
    tracker.issue("OPS-1").deleted = True
    world.until(lambda run: run["ticket"] and run["ticket"]["key"] == "DATA-2")
    eventually(lambda: world.jira.tickets()[0].links)
    tracker.issue("DATA-2").deleted = True
    world.until(lambda run: len(run["lost_tickets"]) == 2)
    run = finish(world, repository)

    assert (run["state"], run["ticket"], run["untidied"]) == ("completed", None, [])
    assert (len(tracker.filed), world.tagged, world.incidents()) == (2, False, ["RESOLVED"])
    assert "DATA-2 was deleted" in world.tidegate("show", world.run_id).stdout


@pytest.mark.slow
def test_a_locked_ticket_holds_up_only_itself(world):
    repository = world.repository()
    world.drift()

    world.jira.tracker.issue("DATA-1").locked = True
    assert world.decide("approve")["accepted"]
    [fault] = world.until(lambda run: run["faults"])["faults"]
    world.gitea.merge(repository, 1)

    assert (fault["part"], "DATA-1 refuses changes" in fault["why"]) == ("Jira", True)
    assert (world.ended()["state"], world.tickets(), world.tagged) == ("completed", [True], False)


@pytest.mark.slow
def test_the_rest_goes_on_while_jira_is_down_and_the_ticket_follows(world):
    repository = world.repository()
    world.jira.fail(**EVERY_REQUEST)

    world.drift(in_trouble=True)
    run = world.until(lambda run: run["state"] == "waiting")

    assert [fault["task"] for fault in run["faults"]] == ["open the ticket"]
    assert (world.pull_states(repository), world.tagged) == (["open"], True)
    world.jira.faults.pending.clear()
    world.until(lambda run: run["ticket"] and not run["trouble"])
    assert (finish(world, repository)["state"], world.tickets()) == ("completed", [True])


def test_cancel_tidies_what_it_can_and_records_the_rest(world):
    world.config["timing"]["settle"] = "1s"
    repository = world.repository()
    world.drift()

    world.jira.settings.token_file.write_text("expired")
    world.tidegate("cancel", world.run_id)
    run = world.ended()

    assert (run["state"], world.tagged) == ("cancelled", False)
    assert world.pull_states(repository) == ["closed"]
    assert [(each["part"], each["task"]) for each in run["untidied"]] == [
        ("Jira", "conclude DATA-1")
    ]
    assert "left_untidied" in world.events()


@pytest.mark.slow
def test_cancel_ends_a_run_that_cannot_record_and_the_next_attempt_takes_the_tag_off(world):
    repository = world.repository()
    world.drift()
    world.config["datahub"]["write_allowlist"] = ["urn:li:dataset:(urn:li:dataPlatform:hive,*"]
    restart_worker(world)
    assert world.decide("reject")["accepted"]
    world.until(lambda run: run["state"] == "recording" and run["trouble"])

    world.tidegate("cancel", world.run_id)
    run = world.ended()

    assert (run["state"], run["document_urn"], world.tagged) == ("rejected", None, True)
    assert "DataHub" in {each["part"] for each in run["untidied"]}
    world.config["datahub"]["write_allowlist"] = ["*"]
    restart_worker(world)
    world.gitea.commit(repository, {"report.sql": world.fixed})
    second = world.tidegate("retry", world.run_id, "--json").json["run_id"]
    assert second == f"{world.run_id}-2"
    assert (world.ended(second)["state"], world.tagged) == ("completed", False)
    assert "never run again" in world.tidegate("retry", second).stderr


@pytest.mark.slow
def test_a_run_that_cannot_record_names_the_ticket_that_it_left_too(world):
    world.config["timing"]["settle"] = "1s"
    world.repository()
    world.drift()
    world.config["datahub"]["write_allowlist"] = ["urn:li:dataset:(urn:li:dataPlatform:hive,*"]
    restart_worker(world)

    world.tidegate("cancel", world.run_id)
    run = world.ended()

    assert [each["part"] for each in run["untidied"]][2:] == ["DataHub", "Jira"]
    assert run["summary"].endswith("in DataHub. 1 more could not be tidied.")


@pytest.mark.slow
def test_cancel_interrupts_a_long_analysis(world):
    world.config["timing"]["heartbeat"] = "2s"
    world.repository(prepare=[sys.executable, "-c", "import time; time.sleep(3600)"])
    world.ingest(RENAMED)
    world.start_worker()
    world.run_id = world.tidegate("drift", world.urn, "--json").json["run_id"]
    world.until(lambda run: run["state"] == "planning")

    world.tidegate("cancel", world.run_id)

    assert (world.ended()["state"], world.tickets()) == ("cancelled", [])


def test_retry_takes_up_the_configuration_in_the_same_pull_request(world):
    jira = world.config.pop("jira")
    first = world.repository()
    before = world.drift()
    assert world.decide("approve")["accepted"]

    world.config["jira"], second = jira, world.repository()
    restart_worker(world)
    assert world.tidegate("retry", world.run_id, "--json").json["queued"] is False
    run = world.until(lambda run: len(run["pull_requests"]) == 2 and run["ticket"])

    assert (run["plan_digest"] != before["plan_digest"], run["approval"]) == (True, None)
    assert (world.pull_states(first), world.pull_states(second)) == (["open"], ["open"])
    assert {"retried", "approval_voided"} <= set(world.events())


def test_a_run_rebuilds_a_lost_store_and_does_not_forge_its_chain(world):
    repository = world.repository()
    digest = world.drift()["plan_digest"]

    lose_the_store()
    run = finish(world, repository)

    assert (run["state"], run["plan_digest"]) == ("completed", digest)
    assert (world.tagged, world.tickets(), world.incidents()) == (False, [True], ["RESOLVED"])
    assert "data_lost" in world.events()
    verified = world.tidegate("audit", "verify", world.run_id)
    assert (verified.code != 0, "Entry 1 is missing" in verified.stdout + verified.stderr) == (
        True,
        True,
    )


@pytest.mark.slow
def test_a_run_whose_store_is_lost_can_be_cancelled_and_claims_no_repair(world):
    repository = world.repository()
    world.drift()

    lose_the_store()
    world.tidegate("cancel", world.run_id)

    assert (world.ended()["state"], world.pull_states(repository)) == ("cancelled", ["closed"])
    assert (world.tagged, world.tickets(), world.incidents()) == (False, [True], ["ACTIVE"])


@pytest.mark.slow
def test_a_change_rebuilds_a_lost_store_after_its_table_was_expanded(world):
    world.config["approval"]["each_phase"] = True
    repository = world.repository()
    world.change("--rename", "amount:amount_eur")
    assert world.decide("approve")["accepted"]
    world.awaiting("the new columns")
    world.ingest(BEFORE | RENAMED)
    digest = world.awaiting("approval of the migrate phase")["plan_digest"]

    lose_the_store()
    world.tidegate("retry", world.run_id)

    assert world.show()["plan_digest"] == digest
    assert world.decide("approve")["accepted"]
    eventually(lambda: world.pull_states(repository) == ["open"])


@pytest.mark.slow
def test_the_service_retries_only_for_those_who_may_cancel(world, service):
    repository = world.repository()
    world.drift()
    assert world.decide("approve")["accepted"]
    path = f"/api/runs/{world.run_id}/retry"

    assert service.start().client_for("stranger").post(path).json()["result"] == "refused"
    assert "retried" not in world.events()
    assert service.client.post(path).json()["result"] in ("accepted", "queued")
    eventually(lambda: "retried" in world.events())
    world.gitea.merge(repository, 1)

    assert world.ended()["state"] == "completed"
    assert "approval_voided" not in world.events()
    assert "never run again" in service.client.post(path).json()["refusal"]


@pytest.mark.slow
def test_a_retirement_rebuilds_a_lost_store(world):
    world.config["finops"] = {"window": "2d", "minimum_age": "2d"}
    world.datahub.usage(world.urn, range(4))
    world.start_worker()
    world.run_id = world.tidegate("finops", "retire", world.urn, "--wait", "--json").json["run_id"]

    lose_the_store()

    assert world.decide("approve")["accepted"]
    assert world.ended()["state"] == "completed"
    assert world.datahub.aspect(world.urn, "deprecation")["deprecated"]


@pytest.mark.slow
def test_an_incident_that_is_retried_without_its_store_sends_no_control_twice(world):
    orders = OrderSystem()
    with serve_in_thread(orders.app) as url:
        terms = {
            "entity_type": "DATA_JOB",
            "business_action": "ISSUE_PO",
            "endpoint": f"{url}/cancel",
        }
        world.config["grants"] = []
        for name, is_held in (("standing", False), ("held", True)):
            job = world.datahub.job(f"{world.name}_{name}", [world.urn])
            world.datahub.playbook(job, "ISSUE_PO", terms["endpoint"])
            orders.place(name, job)
            world.config["grants"].append(
                {"target_urn": job, "requires_approval": is_held, **terms}
            )
        world.start_worker()
        started = world.tidegate("incident", world.urn, "--id", "INC-7", "--wait", "--json")
        world.run_id = started.json["run_id"]

        lose_the_store()
        world.tidegate("retry", world.run_id)

        assert world.decide("approve")["accepted"]
        assert (world.ended()["state"], len(orders.requests), world.tickets()) == (
            "completed",
            2,
            [],
        )
    assert "--id INC-7" in world.tidegate("retry", world.run_id).stderr
