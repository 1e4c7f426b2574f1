"""One approval serves a change that goes as predicted, and outlasts what is unrelated."""

import pytest

from tests.e2e.test_change import BOTH, merge_the_open_one
from tests.support.world import BEFORE, RENAMED

pytestmark = pytest.mark.slow
RENAME = ("--rename", "amount:amount_eur")


def logged(world, event):
    entries = world.tidegate("audit", "export", world.run_id).json["entries"]
    return [each["facts"] for each in entries if each["event"] == event]


def test_a_staged_rename_across_two_repositories_needs_one_round_of_approval(world):
    built = f"create view raw.{world.name} as\nselect {', '.join(BEFORE)} from raw.feed;\n"
    builder, reader = world.repository({"orders.sql": built}), world.repository()
    first = world.change(*RENAME)
    shown = world.tidegate("show", world.run_id).stdout
    for text in (" ".join(shown.split()), str(world.jira.tickets()[0].description)):
        assert "also approves what follows: migrate" in text
        assert "also vouches" in text
        assert f"In {reader}: report.sql" in text

    assert world.decide("approve")["accepted"]
    merge_the_open_one(world, builder)
    body = world.gitea.pull_requests(builder)[0]["body"]
    assert "also approves what follows" in body
    assert reader not in body
    world.ingest(BOTH | {"note": "text"})
    assert merge_the_open_one(world, reader)["approval_carried_from"] == "expand"
    assert (
        "approval that dev gave to the expand phase" in world.gitea.pull_requests(reader)[0]["body"]
    )
    merge_the_open_one(world, builder)
    world.ingest(RENAMED | {"note": "text"})

    assert world.ended()["state"] == "completed"
    assert len(logged(world, "approve_accepted")) == 1
    assert [(e["phase"], e["from_digest"]) for e in logged(world, "approval_carried")] == [
        ("migrate", first["plan_digest"]),
        ("contract", first["plan_digest"]),
    ]
    record = world.documents()[0]["contents"]["text"]
    assert "carried over to contract. It vouched" in record


def test_an_unforeseen_reader_is_approved_anew_and_that_approval_carries_on(world):
    repository = world.repository()
    world.change(*RENAME)
    assert world.decide("approve")["accepted"]
    world.awaiting("DataHub to show the new columns")
    world.gitea.commit(repository, {"late.sql": world.report})
    world.ingest(BOTH)

    run = world.awaiting("approval of the migrate")

    reason = f"An edit was not foreseen in {repository}: late.sql."
    assert (reason in run["approval_not_carried"], run["pull_requests"]) == (True, [])
    assert reason in str(world.jira.tickets()[0].description)
    assert world.decide("approve")["accepted"]
    merge_the_open_one(world, repository)
    assert world.awaiting("the old columns gone")["approval_carried_from"] == "migrate"


def test_a_consumer_that_appears_in_the_notice_period_takes_the_carried_approval_back(world):
    world.config["timing"]["notice"] = "1h"
    world.repository({"other.sql": "select 1\n"})
    world.change("--drop", "customer")
    assert world.decide("approve")["accepted"]
    assert world.awaiting("the notice period")["approval_carried_from"] == "migrate"

    world.datahub.dashboard(world.datahub.unique(), datasets=[world.urn])

    run = world.until(lambda run: run["approval_not_carried"])
    assert (run["approval"], "appeared" in run["approval_not_carried"]) == (None, True)


@pytest.mark.parametrize(
    "columns",
    [
        RENAMED | {"note": "text"},
        RENAMED | {"placed_on": "text"},
        {name: kind for name, kind in RENAMED.items() if name != "customer"},
    ],
    ids=["added", "retyped", "dropped"],
)
def test_a_merged_repair_keeps_its_approval_when_an_unrelated_column_changes(world, columns):
    first, second = world.repository(), world.repository()
    digest = world.drift()["plan_digest"]
    assert world.decide("approve")["accepted"]
    merge_the_open_one(world, first)
    world.ingest(columns)
    world.gitea.merge(second, 1)

    run = world.ended()

    assert (run["state"], run["approval"]["plan_digest"]) == ("completed", digest)
    assert "approval_voided" not in world.events()
