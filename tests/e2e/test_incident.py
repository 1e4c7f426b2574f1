import json
import shutil

import pytest
from temporalio.client import WorkflowFailureError

from tests.fakes.order_system import OrderSystem
from tests.fakes.serving import serve_in_thread
from tidegate.kinds import RunRequest
from tidegate.runs.keys import RunKey


class Shop:
    """Jobs that read the world's table, each with an order in one receiver."""

    def __init__(self, world, orders, url):
        self.world, self.orders, self.endpoint = world, orders, f"{url}/cancel?code=query-secret"
        world.config["grants"] = []

    def job(self, name, granted=True, **terms):
        urn = self.world.datahub.job(f"{self.world.name}_{name}", [self.world.urn])
        self.world.datahub.playbook(urn, "ISSUE_PO", self.endpoint)
        self.orders.place(name, urn)
        grant = {
            "entity_type": "DATA_JOB",
            "business_action": "ISSUE_PO",
            "endpoint": self.endpoint,
        }
        if granted:
            self.world.config["grants"].append({"target_urn": urn, **grant, **terms})
        return urn

    def command(self, *flags):
        return self.world.tidegate("incident", self.world.urn, "--id", "INC-7", *flags, "--json")

    def incident(self, *flags):
        run = self.command("--wait", *flags).json
        assert "error" not in run, run
        assert not run["trouble"], run
        self.world.run_id = run["run_id"]
        return run

    def restart(self, forgetting=False):
        self.world.stop_worker()
        if forgetting:
            shutil.rmtree(self.world.folder / "data")
        self.world.start_worker()

    @property
    def sent(self):
        return sorted(body["target_urn"] for _, body in self.orders.requests)


@pytest.fixture
def shop(world):
    orders = OrderSystem()
    world.config["data_dir"] = str(world.folder / "data")
    with serve_in_thread(orders.app) as url:
        yield Shop(world, orders, url)


def statuses(run):
    return {each["target_urn"]: each["status"] for each in run["receipts"]}


def history_of(world):
    async def read(client):
        history = await client.get_workflow_handle(world.run_id).fetch_history()
        return b"".join(event.SerializeToString() for event in history.events)

    return world.temporal(read)


def test_replays_keep_one_document_and_repeat_only_what_is_safe(world, shop):
    doubtful, keyed = shop.job("doubtful"), shop.job("keyed", honours_key=True)
    ungranted = shop.job("ungranted", granted=False)
    chart = world.datahub.chart(world.name, [world.urn])
    planned = shop.command("--dry-run").json["controls"]
    assert [each["would_send"] for each in planned] == [True, True, False]
    assert shop.sent == []

    shop.orders.lose_replies = 2
    world.start_worker()
    first = shop.incident("--since", "2026-03-01T09:00+01:00")
    assert first["state"] == "completed_with_issues"
    unknown = "outcome_unknown"
    assert statuses(first) == {doubtful: unknown, keyed: unknown, ungranted: "skipped"}
    assert {each["urn"] for each in first["exposed"]} == {doubtful, keyed, ungranted, chart}
    assert shop.orders.requests[0][1]["window"] == {"since": "2026-03-01T08:00:00Z"}

    # From here on DataHub alone knows what was sent.
    world.config["grants"].append(world.config["grants"][0] | {"target_urn": ungranted})
    shop.restart(forgetting=True)
    second, third = shop.incident(), shop.incident()

    assert second["run_id"] == first["run_id"]
    assert statuses(third) == {doubtful: unknown, keyed: "succeeded", ungranted: "succeeded"}
    assert shop.sent == [doubtful, keyed, keyed, ungranted]
    assert shop.orders.cancellations == 3
    assert shop.orders.requests[-1][1]["window"] == {"since": "2026-03-01T08:00:00Z"}
    assert not any(each["would_send"] for each in shop.command("--dry-run").json["controls"])
    [document] = world.documents()
    assert {chart, keyed} <= {each["asset"] for each in document["relatedAssets"]}
    assert document["contents"]["text"].count("cancellation-") >= 2
    assert "query-secret" not in json.dumps([document, third]) + world._log.getvalue()
    assert world.tidegate("audit", "verify", world.run_id, "--json").json["valid"]
    assert world.events().count("started") == 3
    assert world.incidents() == []
    again = world.tidegate("incident", world.urn, "--id", third["incident_id"], "--wait")
    assert again.stdout.startswith(f"Replaying the run {world.run_id}.")


def test_approval_holds_only_its_own_control_and_a_receipt_may_come_late(world, shop, monkeypatch):
    standing = shop.job("standing", receipt_token_env="ERP_RECEIPTS")
    held = shop.job("held", requires_approval=True, receipt_token_env="OTHER_RECEIPTS")
    monkeypatch.setenv("ERP_RECEIPTS", "token-of-the-erp")
    monkeypatch.setenv("OTHER_RECEIPTS", "token-of-another")
    world.config["incidents"] = {"receipt_wait": "1h"}
    shop.orders.defer = True
    world.start_worker()

    run = shop.incident()
    assert run["waiting_for"] == ["approval of 1 control", "1 final receipt"]
    assert statuses(run) == {standing: "accepted"}

    def report(token):
        monkeypatch.setenv("RECEIPT_TOKEN", token)
        flags = ("--status", "succeeded", "--id", f"late-{token}", "--json")
        return world.tidegate("receipt", world.run_id, standing, *flags).json["result"]

    assert [report("token-of-another"), report("token-of-the-erp")] == ["refused", "accepted"]
    assert not world.decide("approve", "--as", "stranger")["accepted"]
    assert shop.sent == [standing]
    shop.orders.defer = False
    assert world.decide("approve")["accepted"]

    run = world.ended()
    assert run["state"] == "completed"
    assert statuses(run) == {standing: "succeeded", held: "succeeded"}
    history = history_of(world)
    assert b"late-" in history
    assert b"token-of-" not in history
    assert b"query-secret" not in history

    assert shop.incident()["state"] == "completed"  # with nothing to send, it asks nobody
    assert "Approved by dev" in world.documents()[0]["contents"]["text"]


def test_nothing_is_sent_in_shadow_off_the_allowlist_or_for_an_unapproved_feed(world, shop):
    from starter.client.launch import answer_incident
    from starter.client.runs import open_run_client
    from tidegate.config import load_settings
    from tidegate.incident.model import IncidentReport

    async def from_the_feed(_):
        async with open_run_client(load_settings()) as directory:
            report = IncidentReport(incident_id="INC-8", needs_approval=True)
            return await answer_incident(directory, world.urn, report, by_person=False)

    job = shop.job("job")
    world.config["mode"] = "shadow"
    world.config["datahub"]["write_allowlist"] = []
    world.start_worker()
    assert "would send 1 control" in shop.incident()["summary"]
    world.config["mode"] = "live"
    shop.restart()
    assert shop.incident()["state"] == "blocked"
    assert world.documents() == []

    world.config["datahub"]["write_allowlist"] = ["*"]
    shop.restart()
    world.run_id = world.temporal(from_the_feed).run_id
    world.awaiting("approval of 1 request to undo")
    world.decide("reject")
    run = world.ended()
    assert (run["state"], statuses(run)) == ("rejected", {job: "skipped"})
    assert shop.sent == []
    assert not world.temporal(from_the_feed).is_new


def test_a_failed_write_back_and_a_receipt_that_never_comes_are_issues(world, shop):
    job = shop.job("job", receipt_token_env="ERP_RECEIPTS")
    world.config["incidents"] = {"receipt_wait": "1ms"}
    world.config["timing"]["settle"] = "1ms"
    world.start_worker()
    world.datahub.inject(path="/entity/document", body=world.name, status=403, times=2)

    run = shop.incident()
    assert (run["state"], run["document_urn"]) == ("completed_with_issues", None)
    assert statuses(run) == {job: "succeeded"}
    assert world.tidegate("audit", "verify", world.run_id, "--json").json["valid"]

    assert shop.incident()["state"] == "completed"
    assert (shop.sent, len(world.documents())) == ([job], 1)

    shop.orders.defer = True
    world.run_id = shop.command("--id", "INC-8").json["run_id"]
    run = world.ended()
    assert (run["state"], statuses(run)) == ("completed_with_issues", {job: "accepted"})
    assert "receipt_overdue" in world.events()


def test_a_request_that_names_no_incident_fails_and_does_not_hang(world):
    world.start_worker()
    key = RunKey(kind="incident", name="t", fingerprint=world.name, version=0)
    request = RunRequest(key=key, dataset_urn=world.urn, table=world.table)

    def start(client):
        return client.execute_workflow("incident", request, id=key.run_id(), task_queue=world.name)

    with pytest.raises(WorkflowFailureError) as failure:
        world.temporal(start)
    assert failure.value.cause.message == "The request names no incident."
