import json
import signal
import subprocess
import sys
import time

import pytest

from tests.support.datahub import STAMP, schema_metadata
from tests.support.events import incident
from tests.support.world import BEFORE, RENAMED, dbt_shop, eventually
from tidegate.clients.datahub.writing.edits import publish_document
from tidegate.runs.decisions.documents import RunRecord
from tidegate.runs.keys import document_urn


def record_change_run(hub, urn, column):
    record = RunRecord(
        run_id="change-planned",
        kind="change",
        dataset=urn,
        state="completed",
        reason="",
        columns=column,
        first_schema_version=1,
        last_schema_version=2,
        audit_length=0,
        audit_head="",
    )
    document = publish_document("Change", "", [urn], record.as_properties(), STAMP)(None)
    hub.put(document_urn(record.run_id), documentInfo=document)


def test_an_ingestion_alone_leads_to_a_pull_request_and_its_reversal_closes_it(world):
    repository = world.repository()
    world.start_worker()
    with world.watching():
        world.ingest(RENAMED)
        [world.run_id] = world.runs(1)
        run = world.awaiting("approval")
        [branch] = set(world.gitea.branches(repository)) - {"main"}
        assert world.gitea.read(repository, "report.sql", branch).decode() == world.fixed
        assert (len(run["pull_requests"]), world.incidents()) == (1, ["ACTIVE"])
        by_flags = world.tidegate("drift", world.urn, "--rename", "amount:amount_eur", "--json")
        assert (by_flags.json["run_id"], by_flags.json["started"]) == (world.run_id, False)

        world.temporal(lambda client: client.get_workflow_handle(world.run_id).signal("reconsider"))
        eventually(lambda: "read_schema_digest" in world.log)
        assert world.pull_states(repository) == ["open"]

        world.ingest(BEFORE)
        run = world.ended()
        eventually(lambda: not world.triggers_waiting)

    assert (run["state"], "reverted" in run["summary"]) == ("cancelled", True)
    assert (world.pull_states(repository), world.incidents()) == (["closed"], ["RESOLVED"])
    assert (world.tagged, world.tickets()) == (False, [True])
    assert "What remains" not in str(world.jira.tickets()[0])
    assert list(world.runs(1)) == [world.run_id]


def test_a_storm_during_an_outage_is_capped_and_only_real_breakage_in_scope_starts(world):
    """No worker is up, and the watcher is restarted twice."""
    hub = world.datahub
    world.config["watch"] |= {"scope": ["*,shop.*"], "max_runs": 2, "max_tables": 1}
    broken = ["shop.one", "shop.two", "shop.three"]
    for name in (*broken, "shop.flaps", "shop.grows", "shop.goes", "shop.planned", "other.one"):
        hub.dataset(name, ["id", "a"])
    with world.watching():
        pass
    for columns in (["id"], ["id", "a"]):
        hub.dataset("shop.flaps", columns)
    hub.dataset("shop.grows", ["id", "a", "b"])
    hub.soft_delete(hub.dataset("shop.goes", ["id"]))
    record_change_run(hub, hub.dataset("shop.planned", ["id"]), "a")
    for name in ("other.one", *broken):
        hub.dataset(name, ["id"])
    hub.inject(path="/events/poll", status=503, times=3)
    hub.inject(path="batchGet", body="shop.one", status=403, times=2)  # in a batch, then alone

    with world.watching():
        eventually(lambda: "storm_capped" in world.log)
    assert len(world.runs(2)) == 2
    assert "feed_held_up" in world.log
    assert "cue_postponed" in world.log

    world.config["watch"]["max_runs"] = 20
    with world.watching():
        eventually(lambda: not world.triggers_waiting)
    assert sorted(run["dataset"]["table"] for run in world.runs(3).values()) == sorted(broken)
    assert world.log.count("run_started") == 3


def test_an_incident_is_acted_on_unasked_only_if_a_trusted_actor_raised_it(world):
    # The stand-in stamps every event with the user `datahub`.
    for name, trusted in (("forged", "monitor"), ("genuine", "datahub")):
        world.config["watch"]["trusted_actors"] = [trusted]
        started = world.log.count("run_started")
        with world.watching():
            minor = incident(world.urn, priority=1)
            world.datahub.put(f"urn:li:incident:minor-{name}", incidentInfo=minor)
            critical = incident(world.urn, by="monitor")
            world.datahub.put(f"urn:li:incident:{name}", incidentInfo=critical)
            eventually(lambda before=started: world.log.count("run_started") > before)

    alarms = [run["response"]["alarm"] for run in world.runs(2).values()]
    assert {each["incident_id"].rpartition(":")[2]: each["needs_approval"] for each in alarms} == {
        "forged": True,
        "genuine": False,
    }


def test_the_sweep_finds_recent_trouble_and_reversals_but_no_ancient_history(world):
    hub = world.datahub
    old = hub.dataset("shop.old")
    long_ago = {"lastObserved": int((time.time() - 400 * 86400) * 1000)}
    schema = {"value": schema_metadata(["id", "a"]), "systemMetadata": long_ago}
    body = [{"urn": old, "schemaMetadata": schema}]
    hub.http.post("/openapi/v3/entity/dataset?async=false", json=body).raise_for_status()
    hub.dataset("shop.old", ["id"])
    hub.put("urn:li:incident:old", incidentInfo=incident(old, days_ago=400))
    hub.put("urn:li:incident:new", incidentInfo=incident(old, by="datahub"))
    world.config["watch"]["trusted_actors"] = ["datahub"]
    world.config["timing"] |= {"poll": "1h", "poll_max": "1h"}
    repository = world.repository()
    world.ingest(RENAMED)
    world.start_worker()

    world.run_id, answer = sorted(world.scheduled("sweep")["started"])
    assert world.runs(2)[answer]["response"]["alarm"]["needs_approval"]
    world.awaiting("approval")

    # The run polls once an hour, so only the sweep has it see the merge and the reversal.
    world.gitea.merge(repository, 1)
    world.ingest(BEFORE)
    assert world.scheduled("sweep")["started"] == []
    assert (world.pull_states(repository), world.incidents()) == (["merged", "open"], ["ACTIVE"])


def test_the_scheduled_scan_reports_and_writes_nothing(world):
    world.config["finops"] = {"window": "3d", "minimum_age": "3d"}
    world.datahub.usage(world.urn, range(5))
    world.datahub.dataset("shop.unmeasured", ["id"])
    world.start_worker()
    world.datahub.forget_requests()

    summary = world.scheduled("scan")

    assert summary["counts"] == {"candidate": 1, "unknown": 1}
    assert [each["urn"] for each in summary["candidates"]] == [world.urn]
    assert world.datahub.requests(path="async=") == []


def test_the_command_refuses_a_bad_setup_and_stops_cleanly(world):
    world.datahub.inject(path="/events/poll", status=403)
    refused = world.tidegate("watch")
    assert (refused.code, "Grant that permission" in refused.stderr) == (2, True)

    command = [sys.executable, "-m", "starter", "watch"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as watcher:
        try:
            first = json.loads(watcher.stderr.readline())
        finally:
            watcher.send_signal(signal.SIGTERM)
        assert (first["event"], watcher.stderr.read(), watcher.wait()) == ("watching", "", 0)


@pytest.mark.slow
def test_the_renames_of_a_direct_change_start_no_drift_run(world):
    def mart(columns):
        return world.datahub.dataset(f"{world.table}_mart", columns, upstreams=[world.urn])

    repository, _ = world.repository(dbt_shop(world.name)), mart(BEFORE)
    world.change("--rename", "amount:amount_eur", strategy="direct")
    assert world.decide("approve")["accepted"]
    world.gitea.merge(repository, 1)

    world.ingest(RENAMED)
    assert world.scheduled("sweep")["started"] == []
    with world.watching():
        mart(RENAMED)
        assert world.ended()["state"] == "completed"
        eventually(lambda: not world.triggers_waiting)
    assert world.scheduled("sweep")["started"] == []
    assert world.runs(0) == {}
