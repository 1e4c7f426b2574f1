"""Evidence in the change run: it alone makes a phase ready, and only for the revision tested."""

import sys

import pytest

from tests.support.datahub import field_urn
from tests.support.privileges import documented_policies
from tests.support.world import BEFORE, eventually
from tidegate.change.datahub import MET, READINESS
from tidegate.runs.messages import Message

SUITE = """
import os, pathlib
cases = "".join(
    f'<testcase name="{name}"><properties><property name="tidegate.asset" value="{name}"/>'
    f'<property name="tidegate.field" value="{os.environ["TIDEGATE_FIELD"]}"/>'
    "</properties></testcase>"
    for name in pathlib.Path("consumers.txt").read_text().split()
)
pathlib.Path("out.xml").write_text(f"<testsuite>{cases}</testsuite>")
"""


def junit(world, asset, body="", **bindings):
    properties = "".join(
        f'<property name="tidegate.{name}" value="{value}"/>'
        for name, value in {"asset": asset, "field": "amount", **bindings}.items()
    )
    path = world.folder / f"{world.datahub.unique()}.xml"
    case = f'<testcase name="{asset}"><properties>{properties}</properties>{body}</testcase>'
    path.write_text(f"<testsuite>{case}</testsuite>")
    return path


def submit(world, *arguments):
    bound = ("--schema-hash", world.show()["bindings"]["schema_hash"], "--environment", "ci")
    ci_run = ("--ci-run", world.datahub.unique())
    return world.tidegate("evidence", world.run_id, *arguments, *bound, *ci_run, "--json")


def views(world, number):
    return [
        world.datahub.dataset(
            f"shop.marts.{world.datahub.unique('view')}",
            {"amount": "numeric"},
            upstreams=[world.urn],
        )
        for _ in range(number)
    ]


def test_only_evidence_for_the_head_of_the_pull_request_makes_it_ready(world):
    first, second = views(world, 2)
    command = {"run": [sys.executable, "suite.py"], "reports": ["*.xml"]}
    idle = {"run": ["true"], "reports": ["*.xml"]}
    world.config["evidence"] = {
        "from_level": "low",
        "phases": ["expand"],
        "environment": "ci",
        "commands": {"suite": command, "idle": idle, "lost": idle | {"run": ["./lost"]}},
    }
    built = f"create view raw.{world.name} as\nselect {', '.join(BEFORE)} from raw.feed;\n"
    files = {"orders.sql": built, "suite.py": SUITE, "consumers.txt": f"{first} {second}"}
    repository = world.repository(files | {"committed.xml": junit(world, first).read_text()})

    def statuses(commit):
        listed = world.gitea.call("GET", f"/repos/{repository}/statuses/{commit}").json()
        return [each["status"] for each in sorted(listed, key=lambda each: each["id"])]

    def at(commit):
        return world.until(lambda run: run["bindings"]["revisions"] == {repository: commit})

    world.change("--rename", "amount:amount_eur")
    assert "no command" in world.decide("approve", "--run", "rm")["refusal"]
    assert world.decide("approve", "--run", "idle")["accepted"]
    run = world.until(lambda run: "no report" in (run["last_command"] or {}).get("summary", ""))
    assert run["readiness"]["met"] == 0, "neither approval nor a committed report is evidence"
    [pull], head = run["pull_requests"], run["bindings"]["revisions"][repository]
    assert head == world.gitea.branches(repository)[pull["branch"]]

    assert "The last command, idle" in world.tidegate("evidence", world.run_id).stdout

    assert world.decide("approve", "--run", "lost")["accepted"]
    world.until(lambda run: run["last_command"]["summary"].endswith(f"{world.run_id} --run lost"))

    elsewhere = submit(world, junit(world, first, revision="f" * 40), "--revision", head)
    [remark] = elsewhere.json["receipts"][0]["remarks"]
    assert (elsewhere.code, remark["ruling"], remark["bindings"]) == (3, "refused", ["revision"])
    passed = submit(world, junit(world, first), "--revision", head)
    assert (passed.code, passed.json["readiness"]["met"]) == (0, 1)
    shown = {each["asset"]: each for each in world.show()["obligations"]}
    assert "revision" in shown[first]["result"]["claimed"]
    assert second in shown[second]["proposed_test"]["text"]

    assert world.decide("approve", "--run", "suite")["accepted"]
    eventually(lambda: statuses(head) == ["pending", "pending", "success"])
    pushed = world.gitea.commit(repository, {"note.txt": "x"}, branch=pull["branch"])
    assert at(pushed)["readiness"]["met"] == 0
    assert submit(world, junit(world, first, "<failure/>", revision=pushed)).code == 3
    eventually(lambda: statuses(pushed) == ["pending", "failure"])
    eventually(lambda: "1 failed" in world.gitea.pull_requests(repository)[0]["body"])

    world.gitea.merge(repository, pull["number"])
    world.ingest(BEFORE | {"amount_eur": "numeric"})
    base = world.gitea.branches(repository)["main"]
    run = at(base)
    assert (run["phase"], run["merged_without_readiness"]) == ("expand", ["expand"])
    assert submit(world, *(junit(world, each, revision=base) for each in (first, second))).code == 0
    world.until(lambda run: run["phase"] == "migrate")
    assert "demands no evidence" in world.decide("approve", "--run", "suite")["refusal"]
    assert world.events().count("command_started") == 3


def test_a_redefinition_always_needs_evidence_and_records_it_in_datahub(world):
    [view] = views(world, 1)
    repository = world.repository({"other.sql": "select 1\n"})
    name = world.datahub.unique("tier")
    theirs = {"propertyUrn": f"urn:li:structuredProperty:{name}", "values": [{"string": "gold"}]}
    definition = {
        "qualifiedName": name,
        "valueType": "urn:li:dataType:datahub.string",
        "entityTypes": ["urn:li:entityType:datahub.dataset"],
    }
    world.datahub.put(theirs["propertyUrn"], propertyDefinition=definition)
    world.datahub.put(world.urn, structuredProperties={"properties": [theirs]})
    run = world.change("--redefine", "amount")
    base = world.gitea.branches(repository)["main"]
    assert run["bindings"]["revisions"] == {repository: base}
    assert "0 of 1" in world.jira.tickets()[0].description
    assert view in world.tidegate("evidence", world.run_id).stdout
    assert "to do" in world.tidegate("show", world.run_id).stdout
    assert world.decide("override", "--reason", "Trust me")["accepted"]
    assert world.decide("waive", "all", "--reason", "Told them")["accepted"]
    world.until(lambda run: run["waiting_for"] == ["evidence for 1 of 1 obligation"])

    good, bad = junit(world, view, revision=base), world.folder / "bad.xml"
    bad.write_text('<!DOCTYPE a [<!ENTITY b "c">]><testsuite/>')
    assert [submit(world, good, each).code for each in (bad, world.folder / "absent")] == [2, 2]
    assert "evidence_received" not in world.events()
    lost = Message(id="lost", principal="ci", submission="0" * 64)
    world.temporal(lambda client: client.get_workflow_handle(world.run_id).signal("evidence", lost))
    eventually(lambda: "evidence_weighed" in world.events())

    world.stop_worker()
    world.config["approval"]["accept_claims"] = False
    world.start_worker()
    world.config["approval"]["accept_claims"] = True  # only the worker's setting decides
    world.monkeypatch.setattr("starter.client.signals._BUSY_WORKER_SECONDS", 90)
    assert "accept_claims" in submit(world, good).json["refusal"]
    world.stop_worker()
    world.monkeypatch.setattr("starter.client.signals._BUSY_WORKER_SECONDS", 0)
    queued = submit(world, good)
    assert (queued.code, queued.json["result"]) == (3, "queued")
    world.start_worker()

    assert world.ended()["state"] == "completed"
    [assertion] = world.datahub.incoming(world.urn, "Asserts")
    custom = world.datahub.aspect(assertion, "assertionInfo")["customAssertion"]
    assert custom["field"] == field_urn(world.urn, "amount")
    result = world.datahub.aspect(assertion, "assertionRunEvent")["result"]
    assert (result["type"], result["nativeResults"]["revision"]) == ("SUCCESS", base)
    assert world.datahub.aspect(assertion, "status") is None
    properties = world.datahub.aspect(world.urn, "structuredProperties")
    assert (READINESS.values_in(properties), MET.values_in(properties)) == (["ready"], [1])
    assert theirs in properties["properties"]
    [decision] = world.tidegate("why", world.urn, "--json").json["decisions"]
    [met] = (each["detail"] for each in decision["evidence"] if "obligations" in each["name"])
    assert met == f"1 of 1 met at {base[:12]}, by {view}."


@pytest.mark.slow
def test_a_rejected_run_withdraws_its_assertions_and_a_terminated_runs_failing_ones(world):
    hub, [view] = world.datahub, views(world, 1)
    base = world.gitea.branches(world.repository({"other.sql": "select 1\n"}))["main"]
    assert world.tidegate("init", "--datahub").code == 0
    least = hub.token_with(documented_policies(world.urn).values())
    world.monkeypatch.setenv("DATAHUB_GMS_TOKEN", least)
    world.change("--redefine", "amount")
    assert submit(world, junit(world, view, "<failure/>", revision=base)).code == 3
    [own] = eventually(lambda: hub.incoming(world.urn, "Asserts"))
    eventually(lambda: hub.aspect(own, "assertionRunEvent")["result"]["type"] == "FAILURE")
    left = hub.assertion(world.urn, "FAILURE", name=f"tidegate-{hub.unique()}-0")

    world.decide("reject", "--reason", "Not now")

    assert world.ended()["state"] == "rejected"
    assert [hub.aspect(urn, "status") for urn in (own, left)] == [{"removed": True}] * 2
    document = world.show()["document_urn"]
    assert hub.aspect(document, "documentSettings") == {"showInGlobalContext": False}
