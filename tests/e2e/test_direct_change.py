"""A change in one pull request, from the proposal to its record."""

import pytest

from tests.support.world import BEFORE, RENAMED, dbt_shop
from tidegate.runs.approval import OWN_REQUEST

RENAME = ("--rename", "amount:amount_eur")
PII, GOLD = "urn:li:tag:PII", "urn:li:tag:Gold"

pytestmark = pytest.mark.slow


def mart(world, columns):
    return world.datahub.dataset(f"{world.table}_mart", columns, upstreams=[world.urn])


def described(world, urn):
    fields = world.datahub.aspect(urn, "editableSchemaMetadata")["editableSchemaFieldInfo"]
    return {each["fieldPath"]: each.get("description") for each in fields}


def test_a_review_approves_it_and_every_table_keeps_its_metadata(world):
    repository, downstream = world.repository(dbt_shop(world.name)), mart(world, BEFORE)
    note = {"fieldPath": "amount", "description": "What was paid."}
    world.datahub.put(downstream, editableSchemaMetadata={"editableSchemaFieldInfo": [note]})
    world.datahub.label(world.urn, "amount", PII)
    world.datahub.label(downstream, "amount", GOLD, where="ingested")
    reviewer = world.gitea.colleague(repository)
    world.config["identities"] = {"gitea": {reviewer: world.owner}}
    world.config["datahub"]["service_accounts"] = ["dbt"]
    world.datahub.usage(world.urn, [1], users={"dbt": 3})
    assert "Strategy: direct" in world.tidegate("change", world.urn, *RENAME, "--dry-run").stdout

    run = world.change(*RENAME, "--reason", "It is in euros.", strategy=None)

    assert (run["strategy"], world.pull_states(repository)) == ("direct", ["open"])
    world.gitea.review(repository, 1, by=reviewer)
    assert world.awaiting("for the merge of")["approval"]["via"] == "gitea review"
    world.gitea.merge(repository, 1)
    world.ingest(RENAMED)
    world.awaiting(f"the change in {world.table}_mart.")
    assert world.tidegate("drift", world.urn, "--json").json["run_id"] == world.run_id
    mart(world, RENAMED)
    assert world.ended()["state"] == "completed"
    assert world.datahub.edited_labels(world.urn, "amount_eur") == [PII]
    assert world.datahub.edited_labels(downstream, "amount_eur") == [GOLD]
    assert described(world, downstream)["amount_eur"] == "What was paid."
    for urn in (world.urn, downstream):
        assert world.tidegate("drift", urn, "--json").json["run_id"] == world.run_id
    why = world.tidegate("why", world.urn).stdout
    assert why.splitlines()[3].strip() == "Reason: It is in euros."
    assert "would break" not in " ".join(why.split())


def test_the_review_of_the_requester_is_no_approval(world):
    repository = world.repository(dbt_shop(world.name))
    requester = world.gitea.colleague(repository)
    world.config["identities"] = {"gitea": {requester: "asker"}}
    world.config["approval"]["approvers"].append(world.datahub.user("asker"))
    world.change(*RENAME, strategy="direct")

    world.gitea.review(repository, 1, by=requester)

    run = world.until(lambda run: run["verdicts"])
    assert (run["approval"], run["verdicts"][0]["refusal"]) == (None, OWN_REQUEST)


def test_a_reader_that_appears_downstream_becomes_a_boundary(world):
    repository, downstream = world.repository(dbt_shop(world.name)), mart(world, BEFORE)
    world.change(*RENAME, strategy="direct")

    world.datahub.dashboard(world.datahub.unique("board"), datasets=[downstream])
    world.gitea.commit(repository, {"NOTES.md": "Somebody else's work.\n"})

    world.until(lambda _: "outside reader" in world.gitea.pull_requests(repository)[0]["body"])
    assert [each["urn"] for each in world.show()["tables"]] == [world.urn]
    preview = world.tidegate("change", world.urn, *RENAME, "--dry-run", "--json").json
    assert preview["strategy"] == "staged"


def test_a_reader_that_another_repository_gains_before_the_merge_is_an_issue(world):
    repository = world.repository(dbt_shop(world.name))
    other = world.repository({"NOTES.md": "Nothing yet.\n"})
    world.change(*RENAME, strategy="direct")
    assert world.decide("approve")["accepted"]

    world.gitea.commit(other, {"report.sql": world.report})
    world.gitea.merge(repository, 1)
    world.ingest(RENAMED)

    run = world.ended()
    assert run["state"] == "completed_with_issues"
    assert f"Code in {other} is affected too" in run["summary"]
    assert world.tidegate("drift", world.urn, "--json").json["started"]


def test_an_outside_reader_of_the_table_blocks_it_until_overridden(world):
    repository = world.repository(dbt_shop(world.name))
    world.datahub.dashboard(world.datahub.unique("board"), datasets=[world.urn])

    run = world.change(*RENAME, strategy="direct")

    assert (run["state"], world.pull_states(repository)) == ("blocked", [])
    answer = world.tidegate("override", world.run_id, "--reason", "It is unused.", "--json")
    world.run_id = answer.json["run_id"]
    assert world.awaiting("the merge of")["strategy"] == "direct"


def test_a_moved_table_hands_its_metadata_on_and_points_to_its_successor(world):
    repository = world.repository(dbt_shop(world.name))
    world.datahub.label(world.urn, "amount", PII)
    world.datahub.put(world.urn, globalTags={"tags": [{"tag": GOLD}]})

    run = world.change("--move", f"{world.name}_v2", strategy=None)

    assert (run["strategy"], world.pull_states(repository)) == ("direct", ["open"])
    assert world.decide("approve")["accepted"]
    world.gitea.merge(repository, 1)
    world.awaiting("DataHub to show")
    world.datahub.soft_delete(world.urn)
    new = world.datahub.dataset(f"{world.table}_v2", BEFORE)
    assert world.ended()["state"] == "completed"
    assert world.datahub.tags(new) == [GOLD]
    assert world.datahub.edited_labels(new, "amount") == [PII]
    assert world.datahub.aspect(new, "ownership")["owners"][0]["owner"] == world.owner
    assert world.datahub.aspect(world.urn, "deprecation")["replacement"] == new
    assert world.tidegate("why", new, "--json").json["decisions"][0]["run_id"] == world.run_id
