"""A drift run that was started ahead of the ingestion is repaired only once DataHub shows it."""

import pytest

from tests.e2e.test_converging import merge, schema
from tests.support.world import RENAMED, eventually

RIGHT, TYPO = ("--rename", "amount:amount_eur"), ("--rename", "amount:amount_uer")


def merge_ahead(world, repository, flags):
    world.drift(*flags, columns=None)
    assert world.decide("approve")["accepted"]
    merge(world, repository)
    run = world.until(lambda run: len(run["waiting_for"]) == 1 and run["state"] == "waiting")
    assert run["waiting_for"][0].startswith("DataHub to show")
    assert (world.incidents(), world.tagged) == (["ACTIVE"], True)


def test_a_merged_typo_is_corrected_and_the_run_waits_for_the_ingestion(world):
    repository = world.repository()
    merge_ahead(world, repository, TYPO)
    assert (
        "DataHub does not show amount renamed" in world.gitea.pull_requests(repository)[0]["body"]
    )

    merge_ahead(world, repository, RIGHT)
    world.ingest(RENAMED)

    assert (world.ended()["state"], world.incidents()) == ("completed", ["RESOLVED"])
    assert world.gitea.read(repository, "report.sql").decode() == world.fixed


@pytest.mark.slow
@pytest.mark.parametrize("flags", [RIGHT, TYPO])
def test_a_run_that_expires_first_ends_with_issues_and_the_next_one_settles_it(world, flags):
    repository = world.repository()
    merge_ahead(world, repository, flags)
    with pytest.MonkeyPatch.context() as world.monkeypatch:
        world.expire()
        run = world.ended()
    assert (run["state"], world.incidents()) == ("completed_with_issues", ["ACTIVE"])
    assert "DataHub does not show" in run["summary"]

    assert world.drift()["started"]
    if flags == TYPO:
        assert world.decide("approve")["accepted"]
        merge(world, repository)

    assert (world.ended()["state"], "RESOLVED" in world.incidents()) == ("completed", True)
    assert world.gitea.read(repository, "report.sql").decode() == world.fixed


@pytest.mark.slow
def test_a_merge_for_the_wrong_column_never_ends_as_repaired(world):
    repository = world.repository()
    merge_ahead(world, repository, ("--rename", "amount:buyer"))

    world.drift("--rename", "customer:buyer", columns=None)
    world.ingest(schema(customer="buyer"))
    world.until(lambda run: not any("DataHub" in each for each in run["waiting_for"]))
    world.tidegate("approve", world.run_id)

    run = world.ended()
    assert (run["state"], world.incidents()) == ("completed_with_issues", ["ACTIVE"])
    assert "buyer is another column" in run["summary"]


@pytest.mark.slow
@pytest.mark.parametrize("is_ingested", [False, True])
def test_without_a_schema_flags_are_trusted_until_there_is_one(world, is_ingested):
    world.table += "_new"
    world.urn = world.ingest(None)
    repository = world.repository({"report.sql": f"select amount from raw.{world.name}_new\n"})
    world.drift(*RIGHT, columns=None)
    if is_ingested:
        world.ingest(RENAMED)
    merge(world, repository)
    world.until(lambda run: run["waiting_for"] == ["approval"] and run["state"] == "waiting")
    assert world.decide("approve")["accepted"]
    if is_ingested:  # the approval rested on a table without columns
        eventually(lambda: "approval_voided" in world.events(), 30)
        world.awaiting("approval")
        assert world.decide("approve")["accepted"]

    run = world.ended()
    assert (run["state"], "on trust" in run["summary"]) == ("completed", not is_ingested)


def test_the_tag_stays_while_another_open_run_holds_the_dataset(world):
    world.repository()
    change = world.change("--rename", "customer:buyer")["run_id"]
    assert world.decide("approve")["accepted"]
    eventually(lambda: world.tagged)
    drift = world.drift()["run_id"]

    world.tidegate("cancel", drift)
    world.ended(drift)
    assert world.tagged
    world.tidegate("cancel", change)
    world.ended(change)
    assert not world.tagged
