"""`tidegate evidence REPORT` as a CI job runs it, and attestations for what no test can reach."""

import os
import subprocess

import pytest

from tests.e2e.test_evidence import junit, views
from tests.support.world import BEFORE, eventually

pytestmark = pytest.mark.slow


def test_a_report_alone_finds_its_run_and_an_owner_attests_the_dashboard(world, service):
    hub, [view] = world.datahub, views(world, 1)
    keeper, asker = world.user(hub.unique("keeper")), world.user("asker")
    board = hub.dashboard(hub.unique("board"), datasets=[world.urn], owners=[keeper, asker])
    chart = hub.chart(hub.unique("chart"), [world.urn])
    world.config["evidence"] = {"from_level": "low", "phases": ["expand"], "environment": "ci"}
    built = f"create view raw.{world.name} as\nselect {', '.join(BEFORE)} from raw.feed;\n"
    repository = world.gitea.create_repository({"orders.sql": built}, private=False)
    entry = {"name": repository, "url": world.gitea.url, "dialect": "postgres"}
    world.config["repositories"].append(entry)
    world.change("--rename", "amount:amount_eur")
    assert world.decide("approve")["accepted"]
    run = world.until(lambda run: run["bindings"]["revisions"])
    [pull], head = run["pull_requests"], run["bindings"]["revisions"][repository]
    clone = world.folder / "clone"
    clone.mkdir()
    world.monkeypatch.chdir(clone)

    def git(*arguments):
        identity = ("-c", "user.name=ci", "-c", "user.email=ci@example.com")
        subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)

    def check_out(branch, **variables):
        remote = f"{world.gitea.url}/{repository}.git"
        git("fetch", remote, f"+{branch}:refs/remotes/origin/{branch}")
        git("checkout", "--detach", f"origin/{branch}")
        for name in [each for each in os.environ if each.startswith("GITHUB_")]:
            world.monkeypatch.delenv(name)
        for name, value in {"RUN_ID": hub.unique(), **variables}.items():
            world.monkeypatch.setenv(f"GITHUB_{name}", value)

    def report(asset=view):
        path = junit(world, asset, field="")
        path.write_text(
            path.read_text().replace(
                "<testsuite>", f'<testsuite name="{path.stem}"><testcase name="other"/>'
            )
        )
        return path

    def attest(asset, user):
        reason = ("--reason", "The totals match", "--as", user, "--json")
        return world.tidegate("attest", world.run_id, asset, *reason).json

    git("init")
    check_out("main", REF="refs/heads/feature")
    early = report()
    idle = world.tidegate("evidence", early)
    assert (idle.code, "No open change run" in idle.stdout) == (0, True)

    check_out(pull["branch"])
    check_out("main", REF="refs/pull/1/merge", HEAD_REF=pull["branch"])
    git("merge", "--no-ff", "-m", "Merge", head)
    assert "Run the tests again" in world.tidegate("evidence", early, "--json").json["refusal"]
    sent = world.tidegate("evidence", report(), "--json")
    assert (sent.code, sent.json["result"], sent.json["readiness"]["met"]) == (0, "counted", 1)

    typed = world.tidegate("evidence", report(board), "--as", "asker")
    assert (typed.code, "No report from the requester" in typed.stdout) == (3, True)
    world.monkeypatch.setattr("starter.client.signals.VERDICT_SECONDS", 60)
    assert "even as an owner" in attest(board, asker)["refusal"]
    assert "not an owner" in attest(board, world.owner)["refusal"]
    assert "has no owner" in attest(chart, keeper)["refusal"]
    assert attest(board, keeper)["result"] == "accepted"
    eventually(lambda: "'s attestation" in world.gitea.pull_requests(repository)[0]["body"])
    eventually(lambda: "attestation" in world.jira.tickets()[0].description)
    shown = world.tidegate("show", world.run_id).stdout
    assert "2 of 3 downstream checks passed, 1 on a person's word" in shown
    assert {"attest_accepted", "attest_refused"} <= set(world.events())

    world.gitea.merge(repository, pull["number"])
    check_out("main", REF="refs/heads/main")
    assert world.tidegate("evidence", report(), "--json").json["readiness"]["met"] == 1
    assert attest(board, keeper)["result"] == "accepted"
    owner, path = service.start().client_for(world.owner), f"/api/runs/{world.run_id}/attest"
    body = {"asset": chart, "reason": "It draws", "revision": head}
    assert "not the current revision" in owner.post(path, json=body).json()["refusal"]
    base = world.gitea.branches(repository)["main"]
    assert owner.post(path, json=body | {"revision": base}).json()["result"] == "accepted"
    assert world.show()["readiness"]["attested"] == 2

    world.decide("reject", "--reason", "Not now")
    world.ended()
    [decision] = world.tidegate("why", world.urn, "--json").json["decisions"]
    assert any("'s attestation" in each["detail"] for each in decision["evidence"])
