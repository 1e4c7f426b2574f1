"""The change run, from the proposal to the old column's removal."""

from tests.support.datahub import field_urn
from tests.support.world import BEFORE, RENAMED

BOTH = BEFORE | {"amount_eur": "numeric"}
RENAME = ("--rename", "amount:amount_eur")


def deprecation(world):
    return world.datahub.aspect(field_urn(world.urn, "amount"), "deprecation")


def merge_the_open_one(world, repository):
    run = world.awaiting(f"the merge of {repository}")
    pulls = [each for each in run["pull_requests"] if each["repository"] == repository]
    world.gitea.merge(repository, pulls[-1]["number"])
    world.until(lambda now: f"{repository}#{pulls[-1]['number']}" not in str(now["waiting_for"]))
    return run


def test_a_rename_goes_through_all_three_phases(world):
    built = (
        f"create view raw.{world.name} as\nselect id, customer, amount, placed_on from raw.feed;\n"
    )
    builder = world.repository({"orders.sql": built, "report.sql": world.report})
    starred = world.repository({"all.sql": f"select * from raw.{world.name}\n"})
    pii = {"fieldPath": "amount", "globalTags": {"tags": [{"tag": "urn:li:tag:PII"}]}}
    world.datahub.put(world.urn, editableSchemaMetadata={"editableSchemaFieldInfo": [pii]})

    run = world.change(*RENAME)

    assert (run["phase"], run["pull_requests"], world.tagged) == ("pin", [], False)
    rival = world.tidegate("change", world.urn, "--drop", "amount")
    assert (rival.code, world.run_id in rival.stderr) == (2, True)
    digests = [run["plan_digest"]]
    assert world.decide("approve")["accepted"]
    merge_the_open_one(world, starred)
    assert b"*" not in world.gitea.read(starred, "all.sql")

    digests.append(merge_the_open_one(world, builder)["plan_digest"])
    world.awaiting("DataHub to show the new columns")
    assert deprecation(world) is None, "merged is not deployed"
    world.ingest(BOTH)

    digests.append(merge_the_open_one(world, builder)["plan_digest"])
    assert deprecation(world)["decommissionTime"]
    fields = world.datahub.aspect(world.urn, "editableSchemaMetadata")["editableSchemaFieldInfo"]
    assert [each["fieldPath"] for each in fields if each["globalTags"]] == ["amount", "amount_eur"]
    assert world.change(*RENAME)["started"] is False
    merge_the_open_one(world, starred)
    assert world.gitea.read(builder, "report.sql").decode() == world.fixed

    digests.append(merge_the_open_one(world, builder)["plan_digest"])
    world.awaiting("the old columns gone")
    world.ingest(RENAMED)
    run = world.ended()

    assert (run["state"], len(set(digests))) == ("completed", 4)
    assert (world.tagged, world.tickets(), world.incidents()) == (False, [True], [])
    assert "approval_voided" not in world.events()
    for again in (("drift", world.urn), ("change", world.urn, *RENAME)):
        answer = world.tidegate(*again, "--json").json
        assert (answer["run_id"], answer["started"]) == (run["run_id"], False)


def test_a_table_that_no_repository_builds_gets_ddl_and_a_cancel_takes_the_notice_back(world):
    world.config["approval"] |= {"approvers": ["dev", "asker"], "each_phase": True}
    world.repository()
    run = world.change(*RENAME)
    assert "amount_eur" in run["statements"]
    assert "amount_eur" in world.jira.tickets()[0].description

    assert "cannot also agree" in world.decide("approve", "--as", "asker")["refusal"]
    assert world.decide("approve", "--as", world.owner)["accepted"]
    world.awaiting("DataHub to show")
    world.ingest(BOTH)
    world.awaiting("approval of the migrate")
    assert deprecation(world)["deprecated"]
    world.tidegate("cancel", world.run_id)

    assert world.ended()["state"] == "completed_with_issues"
    assert (deprecation(world)["deprecated"], world.tagged) == (False, False)


def test_a_blocked_change_keeps_its_package_and_needs_an_override_and_every_owner(world):
    world.config["risk"] = {"require_validation": True}
    world.repository({"all.sql": f"select * from raw.{world.name}\n"})
    others = [world.datahub.user(world.datahub.unique("other")) for _ in range(4)]
    for other in others:
        world.datahub.dashboard(world.datahub.unique(), datasets=[world.urn], owners=[other])

    run = world.change(*RENAME)

    assert (run["state"], world.tickets()) == ("blocked", [])
    assert "all.sql" in world.tidegate("show", world.run_id, "--diff").stdout
    own = world.tidegate("override", world.run_id, "--reason", "x", "--as", "asker", "--json").json
    assert (own["result"], own["run_id"]) == ("refused", world.run_id)
    stranger = world.tidegate("override", world.run_id, "--reason", "x", "--as", "nobody", "--json")
    assert stranger.json["result"] == "refused"
    world.ended(stranger.json["run_id"])
    lifted = world.tidegate("override", world.run_id, "--reason", "Checked by hand", "--json").json
    assert (lifted["result"], lifted["run_id"]) == ("accepted", f"{world.run_id}-3")
    first = world.tidegate("show", world.run_id, "--json").json
    assert [each["run_id"] for each in first["related"]] == [
        stranger.json["run_id"],
        lifted["run_id"],
    ]
    assert "tidegate override" not in str(first)
    world.run_id = lifted["run_id"]
    assert world.awaiting("approval")["risk"]["level"] == "high"

    assert world.decide("approve", "--as", world.owner)["accepted"]
    run = world.show()
    assert (run["approval"], len(run["still_needed"])) == (None, 4)
    assert world.decide("override", "--reason", "They are away", "--as", others[0])["accepted"]
    world.awaiting("the merge of")
    assert world.decide("reject", "--as", "asker")["accepted"], "the requester may withdraw"
    assert world.ended()["state"] == "rejected"
    assert any("They are away" in each["contents"]["text"] for each in world.documents())


def test_a_change_that_cannot_be_is_refused_before_any_run(world):
    for flags, words in {
        ("--rename", "amont:total"): "amount",
        ("--rename", "amount:customer"): "customer",
        ("--retype", "amount:numbr"): "numbr",
        (): "--rename",
    }.items():
        result = world.tidegate("change", world.urn, *flags)
        assert (result.code, words in result.stderr) == (2, True), flags
    assert world.tidegate("runs", "--json").json["runs"] == []
