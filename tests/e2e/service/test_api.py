"""Runs that are started, followed and answered over HTTP."""

import base64
import json

from tests.fakes.order_system import OrderSystem
from tests.fakes.serving import serve_in_thread
from tests.support.world import RENAMED, eventually
from tidegate.runs.approval import voucher_digest
from tidegate.runs.messages import Message
from tidegate.store import Store


def events(client, path, last=0, until=None):
    """The streamed entries, up to the sequence `until` or else the end."""
    found = []
    with client.stream("GET", f"{path}/events", headers={"Last-Event-ID": str(last)}) as stream:
        for line in stream.iter_lines():
            if line.startswith("data: "):
                found.append(json.loads(line.removeprefix("data: ")))
                if until and found[-1]["sequence"] == until:
                    break
    return found


def facts_of(client, path, event):
    entries = client.get(f"{path}/audit").json().get("entries", ())
    return [entry["facts"] for entry in entries if entry["event"] == event]


def test_a_drift_is_approved_while_no_worker_is_up_and_its_events_resume(world, service):
    repository = world.repository()
    world.config["approval"]["accept_claims"] = False
    world.ingest(RENAMED)
    world.start_worker()
    dev, stranger = service.start().client, service.client_for("stranger")
    owner = service.client_for(world.owner)

    world.run_id = dev.post("/api/runs/drift", json={"dataset": world.urn}).json()["run_id"]
    path = f"/api/runs/{world.run_id}"
    plan = {"plan_digest": world.awaiting("approval")["plan_digest"]}
    assert not dev.post("/api/runs/drift", json={"dataset": world.urn}).json()["started"]
    eventually(lambda: [r for r in dev.get("/api/runs").json()["runs"] if r["waiting_for_me"]])
    assert [each.get(path).json()["waiting_for_me"] for each in (owner, stranger)] == [True, False]
    assert "+select id, amount_eur as amount" in dev.get(f"{path}/patch").text
    assert dev.get(f"{path}/artifacts").json() == {"artifacts": ["plan", "examinations"]}
    assert repository in dev.get(f"{path}/artifacts/examinations").json()
    assert dev.get("/api/runs/no-such-run").status_code == 404
    assert stranger.post(f"{path}/cancel").json()["result"] == "refused"
    report = {"name": "a.xml", "content_base64": base64.b64encode(b"no report").decode()}
    assert dev.post(f"{path}/evidence", json={"files": [report]}).status_code == 422

    stranger.post(f"{path}/approve", json=plan)
    forged = {"principal": world.owner, "claimed": False, "via": "token", **plan}
    world.temporal(
        lambda client: client.get_workflow_handle(world.run_id).signal("approve", forged)
    )
    unentitled, claimed = world.until(lambda run: len(run["verdicts"]) == 2)["verdicts"]
    assert "neither an owner" in unentitled["refusal"]
    assert "Claimed identities are refused" in claimed["refusal"]

    world.stop_worker()
    assert owner.post(f"{path}/approve", json=plan).json()["result"] == "queued"
    first = events(dev, path, until=2)
    world.gitea.merge(repository, 1)
    world.start_worker()
    *rest, end = events(dev, path, last=2)

    assert end == {"state": "completed"}
    assert first + rest == dev.get(f"{path}/audit").json()["entries"]
    approval = dev.get(path).json()["approval"]
    assert (approval["principal"], approval["claimed"]) == (world.owner, False)
    assert [facts["via"] for facts in facts_of(dev, path, "approve_accepted")] == ["token"]
    assert "already ended" in dev.post(f"{path}/reject").json()["refusal"]


def test_a_change_judges_evidence_and_its_requester_may_cancel_it(world, service):
    world.repository()
    view = f"shop.marts.{world.datahub.unique('view')}"
    consumer = world.datahub.dataset(view, {"amount": "numeric"}, upstreams=[world.urn])
    world.config["approval"]["accept_claims"] = False
    world.config["service"] = {"requests_per_minute": 100_000}
    world.start_worker()
    asker = service.start().client_for("asker")
    assert asker.post("/api/runs/change", json={"dataset": world.urn}).status_code == 422

    change = {"dataset": world.urn, "rename": ["amount:amount_eur"]}
    world.run_id = asker.post("/api/runs/change", json=change).json()["run_id"]
    path = f"/api/runs/{world.run_id}"
    assert world.awaiting("approval")["requested_by"] == "urn:li:corpuser:asker"
    junit = base64.b64encode(b'<testsuite><testcase name="sums"/></testsuite>').decode()
    evidence = {"files": [{"name": "a.xml", "content_base64": junit}]}
    weighed = asker.post(f"{path}/evidence", json=evidence | {"claims": {"asset": [consumer]}})

    assert weighed.json()["result"] in ("refused", "queued"), weighed.text
    (facts,) = eventually(lambda: facts_of(asker, path, "evidence_refused"))
    assert (facts["via"], "demands no evidence" in facts["refusal"]) == ("token", True)

    plan = world.show()["plan_digest"]
    answers = {"waive": {"finding": "f-0", "reason": "x"}, "override": {"reason": "They are away"}}
    for digest in ("0" * 64, plan.upper()):
        for action, body in answers.items():
            service.client.post(f"{path}/{action}", json=body | {"plan_digest": digest})
    *stale, waived, overridden = world.until(lambda run: len(run["verdicts"]) == 4)["verdicts"]
    assert all("not the current plan" in verdict["refusal"] for verdict in stale)
    assert ("No open finding" in waived["refusal"], overridden["accepted"]) == (True, True)

    assert asker.post(f"{path}/cancel").json()["refusal"] is None
    assert world.ended()["state"] == "cancelled"


def test_a_webhook_starts_an_incident_whose_receipt_comes_late(world, service, monkeypatch):
    monkeypatch.setenv("TIDEGATE_WEBHOOK_TOKEN", "hook-token")
    monkeypatch.setenv("RECEIPTS", "receipt-token")
    orders, job = OrderSystem(), world.datahub.job(f"{world.name}_job", [world.urn])
    orders.place("po", job)
    orders.defer = True
    with serve_in_thread(orders.app) as url:
        world.datahub.playbook(job, "ISSUE_PO", f"{url}/cancel")
        grant = {"target_urn": job, "entity_type": "DATA_JOB", "business_action": "ISSUE_PO"}
        grant |= {"endpoint": f"{url}/cancel", "receipt_token_env": "RECEIPTS"}
        world.config |= {"grants": [grant], "incidents": {"receipt_wait": "1h"}}
        client = service.start().anonymous
        report = {"incident_id": "INC-7", "dataset_urn": world.urn, "severity": "critical"}
        hook = {"Authorization": "Bearer hook-token"}

        first, again = (client.post("/webhook/datahub", json=report, headers=hook) for _ in "12")

        assert (first.status_code, first.json()["started"]) == (202, True)
        assert (again.json()["run_id"], again.json()["started"]) == (first.json()["run_id"], False)
        world.run_id = first.json()["run_id"]
        world.start_worker()
        (sent,) = world.awaiting("final receipt")["receipts"]

    def report_receipt(key, token="receipt-token"):
        body = {"receipt_version": 1, "status": "succeeded", "receipt_id": "c-1"}
        headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": key}
        return client.post("/api/receipts", json=body | {"incident_id": "INC-7"}, headers=headers)

    assert report_receipt(sent["idempotency_key"], service.token).status_code == 401
    assert report_receipt("another-key").status_code == 404
    assert report_receipt(sent["idempotency_key"]).status_code == 200
    assert [each["status"] for each in world.ended()["receipts"]] == ["succeeded"]

    replay = {"dataset": world.urn, "incident_id": "INC-7"}
    refused = service.client_for("stranger").post("/api/runs/incident", json=replay).json()
    assert (refused["started"], "Only an approver" in refused["summary"]) == (False, True)
    assert service.client.post("/api/runs/incident", json=replay).json()["started"]


def test_a_voucher_serves_one_hearing_of_one_message(tmp_path):
    vouchers = Store(f"sqlite:///{tmp_path / 'store.db'}").vouchers
    message = Message(id="1", principal="ada", plan_digest="abc")
    digest = voucher_digest("run", "approve", message)
    vouchers.issue(digest, "token")
    others = [
        voucher_digest("other-run", "approve", message),
        voucher_digest("run", "reject", message),
        voucher_digest("run", "approve", message.replace(plan_digest="abd")),
    ]

    assert [vouchers.spend(other, "first") for other in others] == ["", "", ""]
    assert [vouchers.spend(digest, each) for each in ("first", "first", "next")] == [
        "token",
        "token",
        "",
    ]
