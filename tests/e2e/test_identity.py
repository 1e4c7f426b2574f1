"""One change, one run."""

import asyncio
from datetime import UTC, datetime

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest

from starter.client.detection import detect_drift
from starter.client.launch import launch
from starter.client.runs import open_run_client
from tests.support.world import BEFORE, RENAMED, eventually
from tidegate.clients.datahub import ABSENT
from tidegate.clients.datahub.writing import edits
from tidegate.config import load_settings
from tidegate.runs.keys import document_urn


def launch_as(world, *, by_person, times=1):
    async def start():
        async with open_run_client(load_settings()) as directory:
            found = await detect_drift(directory, world.urn, (), None)
            starts = [launch(directory, found.request, by_person=by_person) for _ in range(times)]
            return await asyncio.gather(*starts)

    return asyncio.run(start())


def make_temporal_forget(world, run_id):
    async def forget(client):
        execution = WorkflowExecution(workflow_id=run_id)
        await client.workflow_service.delete_workflow_execution(
            DeleteWorkflowExecutionRequest(namespace=client.namespace, workflow_execution=execution)
        )

    async def is_forgotten():
        async with open_run_client(load_settings()) as directory:
            return await directory.find(run_id) is None

    world.temporal(forget)
    eventually(lambda: asyncio.run(is_forgotten()))


def test_flags_inference_and_siblings_give_the_same_run(world):
    sibling = world.datahub.dataset(world.table, platform="dbt", siblings=[world.urn], primary=True)
    repository = world.repository()
    run = world.drift()

    for arguments in ([world.urn], [sibling], [world.name, "--rename", "AMOUNT:Amount_EUR"]):
        again = world.tidegate("drift", *arguments, "--json").json
        assert (again["run_id"], again["started"]) == (run["run_id"], False)
    assert world.pull_states(repository) == ["open"]


def test_simultaneous_starts_make_one_run(world):
    world.ingest(RENAMED)
    world.start_worker()
    launches = launch_as(world, by_person=False, times=10)
    assert len({each.run_id for each in launches}) == 1
    assert sum(each.is_new for each in launches) == 1


def test_a_run_started_before_ingestion_is_the_run_for_that_change(world):
    world.repository()
    early = world.drift("--rename", "amount:amount_eur", columns=None)
    world.ingest(BEFORE | {"note": "text"})

    assert world.drift(columns=RENAMED | {"note": "text"})["run_id"] == early["run_id"]


def test_the_same_rename_months_later_is_a_new_run(world):
    first = world.drift()
    world.ingest(BEFORE)
    later = world.drift()
    assert (first["state"], later["state"]) == ("completed", "completed")
    assert later["run_id"] != first["run_id"]


def test_a_completed_run_is_not_repeated_even_after_temporal_forgets_it(world):
    run_id = world.drift()["run_id"]
    assert world.drift()["started"] is False

    make_temporal_forget(world, run_id)

    again = world.drift()
    assert (again["run_id"], again["state"], again["started"]) == (run_id, "completed", False)
    assert world.show()["state"] == "completed"


def test_a_forgotten_attempt_that_left_no_record_hides_no_later_one(world):
    world.datahub.chart(world.name, [world.urn])
    first = world.drift()["run_id"]
    world.temporal(lambda client: client.get_workflow_handle(first).terminate())
    second = world.drift()["run_id"]
    make_temporal_forget(world, first)

    assert world.show(first)["state"] == "failed", "the store last saw it waiting"
    assert (world.drift()["run_id"], second) == (second, f"{first}-2")

    more = world.drift("--rename", "amount:amount_eur", "--drop", "id")
    assert (more["run_id"], len(more["changes"])) == (second, 2)


def test_a_later_attempt_that_only_datahub_remembers_is_found(world):
    world.ingest(RENAMED)
    world.save_config()

    async def latest_attempt_after_recording(attempt):
        async with open_run_client(load_settings()) as directory:
            key = (await detect_drift(directory, world.urn, (), None)).request.key
            when = edits.stamp(datetime.now(UTC), world.owner)
            document = edits.publish_document("Done", "", [world.urn], {}, when)(None)
            urn = document_urn(key.run_id(attempt))
            await directory.datahub.write(urn, "documentInfo", document, ABSENT)
            return await directory.latest_attempt(key)

    assert asyncio.run(latest_attempt_after_recording(3)) == 3


def test_after_a_rejection_a_person_opens_the_next_attempt_and_a_trigger_does_not(world):
    repository = world.repository()
    first = world.drift()
    world.tidegate("reject", world.run_id)
    world.ended()

    [triggered] = launch_as(world, by_person=False)
    assert (triggered.run_id, triggered.is_new) == (first["run_id"], False)

    second = world.drift()
    assert (second["attempt"], second["run_id"]) == (2, first["run_id"] + "-2")
    assert second["pull_requests"][0]["branch"] != first["pull_requests"][0]["branch"]

    world.gitea.merge(repository, 2)
    world.until(lambda run: run["waiting_for"] == ["approval"])
    world.tidegate("cancel", world.run_id)
    assert world.ended()["state"] == "completed_with_issues"
    assert world.incidents() == ["RESOLVED"]
    assert world.drift()["run_id"] == second["run_id"], "completed_with_issues is a done mark"


def test_a_shadow_run_has_its_own_id_and_writes_nothing(world):
    world.config["mode"] = "shadow"
    repository = world.repository()
    shadow = world.drift()

    assert (shadow["state"], shadow["shadow"]) == ("completed", True)
    assert (
        "+select id, amount_eur as amount" in world.tidegate("show", world.run_id, "--diff").stdout
    )
    assert list(world.gitea.branches(repository)) == ["main"]
    assert (world.tickets(), world.incidents(), world.documents(), world.tagged) == (
        [],
        [],
        [],
        False,
    )

    world.config["mode"] = "live"
    refused = world.drift()
    assert refused["state"] == "blocked", "the worker's mode counts, not the starter's"
    assert list(world.gitea.branches(repository)) == ["main"]

    world.stop_worker()
    live = world.drift()
    assert live["state"] == "waiting"
    assert live["run_id"] != shadow["run_id"]
