"""The finops run, from the notice to the deprecation and back."""

import time

import pytest

from tests.support.world import eventually
from tidegate.config import load_settings

NOW = int(time.time() * 1000)
NOTICE = "urn:li:tag:pending-retirement"
THEIRS = {"deprecated": True, "note": "Use the new one.", "actor": "urn:li:corpuser:steward"}
MODEL = "select 1 as id\n"


@pytest.fixture
def idle(world):
    world.config["finops"] = {"window": "2d", "minimum_age": "2d", "prices": {"postgres": 20}}
    world.datahub.usage(world.urn, range(4))
    return world


def retire(world):
    if not world._worker:
        world.start_worker()
    run = world.tidegate("finops", "retire", world.urn, "--wait", "--json").json
    assert run.get("trouble", "it did not start") is None, run
    world.run_id = run["run_id"]
    return run


def restore(world):
    result = world.tidegate("finops", "restore", world.urn, "--json")
    return result.code, result.json.get("result")


def deprecation(world, urn=None):
    return world.datahub.aspect(urn or world.urn, "deprecation")


def notices(world):
    links = world.datahub.aspect(world.urn, "institutionalMemory")["elements"]
    told = any("to be retired" in each["description"] for each in links)
    return told, NOTICE in world.datahub.tags(world.urn)


def dbt_repository(world):
    path = f"models/{world.name}.sql"
    return world.repository({"dbt_project.yml": "name: shop\n", path: MODEL}), path


def test_a_table_is_deprecated_only_once_disabled_and_can_be_restored(idle):
    world = idle
    repository, path = dbt_repository(world)
    properties = {"dbt_unique_id": f"model.shop.{world.name}", "dbt_file_path": path}
    sibling = world.datahub.dataset(
        world.table, platform="dbt", siblings=[world.urn], primary=True, properties=properties
    )
    world.datahub.put(sibling, deprecation=THEIRS)
    world.datahub.put(world.urn, datasetProfile={"timestampMillis": NOW, "sizeInBytes": 10**12})

    run = retire(world)

    assert (run["state"], run["pull_requests"], notices(world)) == ("waiting", [], (True, True))
    assert world.owner.rpartition(":")[2] in world.jira.tickets()[0].description
    assert "saves 20.00 USD a month" in world.jira.tickets()[0].description
    assert world.decide("approve", "--as", world.owner)["accepted"]
    pull = world.awaiting("the merge of")["pull_requests"][0]
    sometimes = "{{ config(enabled=var('keep', false)) }}\n" + MODEL
    world.gitea.commit(repository, {path: sometimes}, branch=pull["branch"])
    world.gitea.merge(repository, pull["number"])
    world.awaiting("to stop building the table")
    assert world.decide("waive", "all", "--reason", "Good enough")["accepted"]
    assert (world.show()["state"], deprecation(world)) == ("waiting", None)
    world.gitea.commit(repository, {path: "{{ config(enabled=false) }}\n" + MODEL})
    run = world.ended()

    assert (run["state"], notices(world), world.tickets()) == ("completed", (False, False), [False])
    assert deprecation(world)["decommissionTime"]
    assert (world.datahub.version(world.urn, "deprecation"), world.incidents()) == (1, [])
    assert f"drop table {world.table};" in world.jira.tickets()[0].description
    assert world.events().count("gate_passed") == 3
    assert retire(world)["started"] is False

    world.config["mode"] = "shadow"
    assert restore(world) == (0, "shadow")
    world.config["mode"], world.config["datahub"]["write_allowlist"] = "live", []
    assert (restore(world), deprecation(world)["deprecated"]) == ((2, None), True)
    world.config["datahub"]["write_allowlist"] = ["*"]
    assert (restore(world), deprecation(world)["deprecated"]) == ((0, "restored"), False)
    assert (restore(world), deprecation(world, sibling)) == ((3, "not_ours"), THEIRS)
    (ticket,) = world.jira.tickets()
    assert (ticket.status, "drop table" in ticket.description) == ("Done", False)
    assert world.documents()[0]["title"].startswith("[Stale]")

    assert retire(world)["run_id"] != run["run_id"]
    assert world.decide("reject")["accepted"]
    assert (world.ended()["state"], notices(world)) == ("rejected", (False, False))
    assert "Do not drop it" in world.jira.tickets()[1].description


def test_a_retried_deprecation_is_not_taken_for_an_earlier_one(idle):
    world = idle
    world.datahub.inject(body="decommissionTime", status=503, lose_reply=True)
    retire(world)
    assert world.decide("approve")["accepted"]

    assert (world.ended()["state"], world.datahub.version(world.urn, "deprecation")) == (
        "completed",
        1,
    )
    assert world._log.getvalue().count("deprecate_if_unused") == 2
    assert "already deprecated" not in world.tidegate("audit", "export", world.run_id).stdout


def test_a_late_reader_blocks_the_run_whatever_was_approved_or_merged(idle):
    world = idle
    repository, _ = dbt_repository(world)
    first = retire(world)["run_id"]
    assert not world.decide("override", "--reason", "Hurry")["accepted"]
    assert world.decide("approve")["accepted"]
    pull = world.awaiting("the merge of")["pull_requests"][0]
    world.datahub.usage(world.urn, [0], users={"auditor": 1})
    world.gitea.merge(repository, pull["number"])
    run = world.ended()

    assert (run["state"], deprecation(world), notices(world)) == ("blocked", None, (False, False))
    assert "auditor" in run["summary"]
    assert "revert the merged pull request" in run["summary"]
    again = retire(world)
    assert (again["run_id"], again["state"], again["ticket"]) == (f"{first}-2", "blocked", None)
    assert (world.tickets(), world.incidents(), len(world.documents())) == ([True], [], 2)


def test_a_shadow_run_writes_nothing(idle):
    idle.config["mode"] = "shadow"
    repository, _ = dbt_repository(idle)

    run = retire(idle)

    assert (run["state"], "open 1 pull request" in run["summary"]) == ("completed", True)
    assert (idle.tickets(), idle.documents(), idle.pull_states(repository)) == ([], [], [])
    assert (NOTICE in idle.datahub.tags(idle.urn), deprecation(idle)) == (False, None)


@pytest.mark.slow
def test_a_retired_seed_is_watched_and_enabled_again_by_one_pull_request(idle):
    world = idle
    path = f"seeds/{world.name}.yml"
    described = f"seeds:\n- name: {world.name}\n  config:\n    enabled: True  # Ours.\n"
    files = {"dbt_project.yml": "name: shop\n", f"seeds/{world.name}.csv": "id\n1\n"}
    repository = world.repository(files | {path: described})
    properties = {"dbt_unique_id": f"seed.shop.{world.name}"}
    node = world.datahub.dataset(
        world.table, platform="dbt", siblings=[world.urn], primary=True, properties=properties
    )
    world.jira.user("ada", world.datahub.aspect(world.owner, "corpUserInfo")["email"])
    retire(world)
    assert world.jira.tickets()[0].assignee == "ada"
    assert world.decide("approve")["accepted"]
    world.gitea.merge(repository, world.awaiting("the merge of")["pull_requests"][0]["number"])
    assert world.ended()["state"] == "completed"
    world.datahub.soft_delete(node)

    def review():
        return world.tidegate("review", world.urn, "--json").json["retired_tables"]

    def warnings():
        return [each for each in world.jira.tickets()[0].comments if "Do not drop" in each]

    assert (review(), "drop table" in world.tidegate("show", world.run_id).stdout) == ([], True)
    world.datahub.usage(world.urn, [0], users={"auditor": 1})
    for command in (("show", world.run_id), ("why", world.urn)):
        said = world.tidegate(*command).stdout
        assert ("auditor" in said, "drop table" in said) == (True, False), said
    world.config["mode"] = "shadow"
    assert (len(review()), warnings()) == (1, [])
    world.config["mode"] = "live"
    assert (review() == review(), len(warnings())) == (True, 1)
    world.datahub.chart(world.datahub.unique(), [world.urn])
    eventually(lambda: len(review()[0]["uses"]) == 2)
    description = world.jira.tickets()[0].description
    assert (len(warnings()), description.count("has been used since")) == (2, 1)
    assert description.startswith("Do not drop the table")
    world.datahub.usage(world.urn, [0])  # as when DataHub deletes old statistics
    assert "auditor" in world.tidegate("show", world.run_id).stdout

    world.config["mode"] = "shadow"
    assert (restore(world), world.pull_states(repository)) == ((0, "shadow"), ["merged"])
    world.config["mode"] = "live"
    first, second = (world.tidegate("finops", "restore", world.urn) for _ in range(2))
    pull = world.gitea.pull_requests(repository)[-1]
    assert world.pull_states(repository) == ["merged", "open"]
    assert (first.code, second.code, review()) == (0, 0, [])
    assert all(pull["html_url"] in each.stdout for each in (first, second))
    world.gitea.merge(repository, pull["number"])
    assert world.gitea.read(repository, path) == described.encode()


@pytest.mark.slow
def test_restore_carries_on_after_a_failure_and_says_if_the_model_is_deleted(idle):
    world = idle
    properties = {"dbt_unique_id": f"model.shop.{world.name}", "materialization": "incremental"}
    world.datahub.dataset(world.table, platform="dbt", siblings=[world.urn], properties=properties)
    repository = world.repository({"dbt_project.yml": "name: shop\n"})
    retire(world)
    assert world.decide("approve")["accepted"]
    assert world.ended()["state"] == "completed"
    for said in (world.jira.tickets()[0].description, world.tidegate("show", world.run_id).stdout):
        assert said.index("an incremental model") < said.index("drop table")

    done = world.tidegate("finops", "restore", world.urn, "--json").json
    assert (done["result"], done["missing_node"]) == ("restored", f"model.shop.{world.name}")

    path = f"models/{world.name}.sql"
    world.gitea.commit(repository, {path: "-- Old.\n{{ config(enabled=false) }}\n" + MODEL})
    world.gitea.call("PATCH", f"/repos/{repository}", json={"has_pull_requests": False})
    assert restore(world) == (3, "not_deprecated")
    world.gitea.call("PATCH", f"/repos/{repository}", json={"has_pull_requests": True})
    assert (restore(world), world.pull_states(repository)) == ((0, "not_deprecated"), ["open"])


@pytest.mark.slow
def test_the_scheduled_review_warns_until_the_table_is_dropped(idle):
    world = idle
    retire(world)
    assert world.decide("approve")["accepted"]
    assert world.ended()["state"] == "completed"

    world.datahub.usage(world.urn, [0], users={"auditor": 1})

    async def review(client):
        queue = load_settings().temporal.task_queue
        await client.execute_workflow("review", id=f"{queue}-review", task_queue=queue)

    world.temporal(review)
    assert world.jira.tickets()[0].description.startswith("Do not drop the table")
    assert sum("auditor" in each for each in world.jira.tickets()[0].comments) == 1

    world.datahub.hard_delete(world.urn)
    watched = world.tidegate("review", "--json").json["retired_tables"]
    assert world.run_id not in {each["run_id"] for each in watched}
