"""What a finished run says stays true after a replay, and after a restore."""

import json

import pytest

from tests.e2e.test_finops import idle, restore, retire  # noqa: F401
from tests.e2e.test_incident import shop  # noqa: F401
from tests.support.world import eventually


@pytest.mark.parametrize(
    "how",
    ["reject", *(pytest.param(each, marks=pytest.mark.slow) for each in ("cancel", "expire"))],
)
def test_a_replay_that_is_stopped_keeps_a_failed_receipt(world, shop, monkeypatch, how):  # noqa: F811
    from starlette.responses import JSONResponse

    failure = {"receipt_version": 1, "status": "failed", "receipt_id": "failure-17"}
    monkeypatch.setattr(shop.orders, "_answer", lambda _key: JSONResponse(failure))
    shop.job("failing", requires_approval=True)
    world.start_worker()
    shop.incident()
    assert world.decide("approve")["accepted"]
    [receipt] = world.ended()["receipts"]
    assert (receipt["status"], receipt["receipt_id"]) == ("failed", "failure-17")

    assert shop.incident()["state"] == "waiting"
    if how == "expire":
        world.expire()
    else:
        world.tidegate(how, world.run_id)

    assert world.ended()["receipts"] == [receipt]
    [document] = world.documents()
    recorded = document["customProperties"][f"tidegate.receipt.{receipt['idempotency_key']}"]
    assert (json.loads(recorded), len(shop.sent)) == (receipt, 1)


def test_a_restored_table_is_nowhere_called_retired(idle, service):  # noqa: F811
    world = idle
    retire(world)
    assert world.decide("approve")["accepted"]
    assert world.ended()["retired"]
    world.stop_worker()
    http = service.start().client

    def said():
        return {
            "show": world.tidegate("show", world.run_id).stdout,
            "json": world.tidegate("show", world.run_id, "--json").stdout,
            "api": http.get(f"/api/runs/{world.run_id}").text,
            "page": json.dumps(http.get(f"/page/runs/{world.run_id}").json() | {"audit": None}),
            "why": world.tidegate("why", world.urn, "--json").stdout,
            "ticket": world.jira.tickets()[0].description,
        }

    def assert_restored(texts):
        for place, text in texts.items():
            assert ("restored" in text, "drop table" in text) == (True, False), place
            assert "is retired" not in text, place

    assert "drop table" in said()["show"]
    eventually(lambda: "drop table" in world.tidegate("runs", "--json").stdout)
    assert restore(world) == (0, "restored")

    listed = {"runs": world.tidegate("runs", "--json").stdout, "list": http.get("/api/runs").text}
    assert_restored(said() | listed)
    text = world.documents()[0]["contents"]["text"]
    assert (text.startswith("Do not drop the table"), "drop table" in text) == (True, False)

    async def forget(client):
        from temporalio.api.common.v1 import WorkflowExecution
        from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest

        execution = WorkflowExecution(workflow_id=world.run_id)
        request = DeleteWorkflowExecutionRequest(namespace="default", workflow_execution=execution)
        await client.workflow_service.delete_workflow_execution(request)

    world.temporal(forget)
    eventually(lambda: not world.tidegate("runs", "--json").json["runs"])
    assert_restored(said())
