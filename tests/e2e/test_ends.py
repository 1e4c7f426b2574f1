"""One test, or more, for each way in which a run can end."""

import pytest

from tests.support.world import BEFORE, RENAMED

DROPPED = {name: kind for name, kind in BEFORE.items() if name != "amount"}


def test_nothing_to_patch_needs_no_pull_request_ticket_or_approval(world):
    repository = world.repository(
        {"ids.sql": f"create view mart.ids as select id from raw.{world.name}"}
    )
    view = world.datahub.dataset("shop.mart.ids", ["id"], upstreams=[world.urn])
    world.datahub.chart(world.name, [view])

    run = world.drift()

    assert (run["state"], run["consumers"]) == ("completed", 2)
    assert (world.pull_states(repository), world.tickets(), world.incidents()) == ([], [], [])
    assert len(world.documents()) == 1
    assert world.datahub.version(world.urn, "globalTags") is None


def test_manual_findings_get_a_ticket_and_an_incident_but_no_pull_request(world):
    repository = world.repository()
    run = world.drift(columns=DROPPED)

    assert [(each["path"], each["line"]) for each in run["findings"]] == [
        ("report.sql", 1),
        ("report.sql", 3),
    ]
    assert (world.pull_states(repository), world.tickets(), world.incidents()) == (
        [],
        [False],
        ["ACTIVE"],
    )

    assert world.decide("waive", run["findings"][1]["id"], "--reason", "unused")["accepted"]
    world.gitea.commit(
        repository, {"report.sql": "-- moved\n" + world.report.replace(", amount", "")}
    )

    assert world.ended()["state"] == "completed"
    assert (world.tickets(), world.incidents()) == ([True], ["RESOLVED"])


def test_a_consumer_outside_the_repositories_holds_the_run_until_waived(world):
    chart = world.datahub.chart(world.name, [world.urn])
    world.datahub.dashboard(world.name, [chart])
    [finding] = world.drift()["findings"]
    assert finding["urn"] == chart

    assert not world.decide("waive", finding["id"], "--reason", "x", "--as", "stranger")["accepted"]
    assert "No open finding" in world.decide("waive", "f-0", "--reason", "x")["refusal"]
    assert world.decide("waive", finding["id"], "--reason", "fixed in Looker")["accepted"]

    assert world.ended()["state"] == "completed"
    assert "fixed in Looker" in world.documents()[0]["contents"]["text"]


def test_partial_lineage_is_a_finding(world):
    world.config["datahub"]["max_lineage_hops"] = 1
    world.repository({"ids.sql": f"create view mart.far as select id from raw.{world.name}"})
    view = world.datahub.dataset("shop.mart.far", ["id"], upstreams=[world.urn])
    world.datahub.dashboard(world.name, [world.datahub.chart(world.name, [view])])

    run = world.drift()

    assert (run["state"], run["lineage_complete"]) == ("waiting", False)
    assert "partial" in run["findings"][0]["reason"]


def test_a_consumer_that_appears_meanwhile_voids_the_approval(world):
    repository = world.repository()
    first = world.drift()
    world.decide("approve")
    chart = world.datahub.chart(world.name, [world.urn])
    world.gitea.merge(repository, 1)

    run = world.until(lambda run: run["plan_digest"] != first["plan_digest"])
    assert (run["approval"], run["findings"][0]["urn"]) == (None, chart)


def test_one_of_several_pull_requests_closed(world):
    kept, closed = world.repository(), world.repository()
    world.drift()
    world.gitea.close(closed, 1)
    assert world.until(lambda run: run["findings"])["state"] == "waiting"
    world.decide("approve")
    world.gitea.merge(kept, 1)

    run = world.ended()

    assert run["state"] == "completed_with_issues"
    assert {finding["repository"] for finding in run["findings"]} == {closed}
    assert (world.tagged, world.incidents(), world.tickets()) == (False, ["ACTIVE"], [False])


def test_all_pull_requests_closed(world):
    repository = world.repository()
    world.drift()
    world.gitea.close(repository, 1)

    assert world.ended()["state"] == "rejected"
    assert (world.tagged, world.incidents(), world.tickets()) == (False, ["ACTIVE"], [True])


@pytest.mark.parametrize("closed_by_a_person", [True, False])
def test_the_base_already_holds_the_fix(world, closed_by_a_person):
    repository = world.repository()
    world.drift()
    world.gitea.commit(repository, {"report.sql": world.fixed})
    if closed_by_a_person:
        world.gitea.close(repository, 1)

    assert world.ended()["state"] == "completed"
    assert (world.pull_states(repository), world.incidents()) == (["closed"], ["RESOLVED"])


@pytest.mark.parametrize(("command", "state"), [("reject", "rejected"), ("cancel", "cancelled")])
def test_reject_and_cancel_tidy_up(world, command, state):
    repository = world.repository()
    world.drift()

    assert world.tidegate(command, world.run_id).code == 0

    assert world.ended()["state"] == state
    assert world.pull_states(repository) == ["closed"]
    assert list(world.gitea.branches(repository)) == ["main"]
    assert (world.tagged, world.incidents(), world.tickets()) == (False, ["ACTIVE"], [True])
    assert world.tidegate("approve", world.run_id).code == 3


@pytest.mark.parametrize("stop", ["reject", "cancel", "expiry"])
def test_a_stop_after_a_merge_reverts_nothing(world, stop):
    merged, still_open = world.repository(), world.repository()
    world.drift()
    world.gitea.merge(merged, 1)
    if stop == "expiry":
        world.expire()
    else:
        world.tidegate(stop, world.run_id)

    run = world.ended()

    assert (run["state"], run["merged_without_approval"]) == ("completed_with_issues", True)
    assert world.gitea.read(merged, "report.sql").decode() == world.fixed
    assert (world.pull_states(still_open), world.incidents()) == (["closed"], ["ACTIVE"])
    assert "merged without approval" in world.documents()[0]["contents"]["text"]


def test_the_deadline_wakes_a_run_that_would_sleep_for_longer(world):
    world.config["timing"] |= {"expire": "4s", "poll": "1h", "poll_max": "1h"}
    world.datahub.chart(world.name, [world.urn])
    world.ingest(RENAMED)
    world.start_worker()

    started = world.tidegate("drift", world.urn, "--json").json

    assert world.ended(started["run_id"])["state"] == "expired"


def test_the_tag_stays_while_another_open_run_holds_the_dataset(world):
    world.repository({"report.sql": f"select amount, customer from raw.{world.name}\n"})
    first = world.drift()["run_id"]
    second = world.drift("--drop", "customer", columns=None)["run_id"]
    terminated = world.drift("--rename", "customer:buyer", columns=None)["run_id"]
    world.temporal(lambda client: client.get_workflow_handle(terminated).terminate())
    assert world.show(terminated)["state"] == "failed"

    world.tidegate("cancel", first)
    world.ended(first)
    assert world.tagged
    world.tidegate("cancel", second)
    world.ended(second)
    assert not world.tagged
