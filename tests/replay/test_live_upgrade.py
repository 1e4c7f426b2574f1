"""Runs that 0.1.0's worker left open are finished by today's. `make upgrade` runs this."""

import pytest

from tests.e2e.test_incident import shop  # noqa: F401
from tests.replay.installation import ROOT, Installation
from tests.replay.open_runs import DRIFTS, NAMES, OpenRuns

FIRST_RELEASE = "1ffa9c6"
# What each run leaves behind when 0.1.0 takes it from start to end. Counts of zero are left out.
RECORDED = {"documents": 1, "Slack messages": 1, "Teams cards": 2}
TICKET = {"tickets": 1, "ticket comments": 1}
ONE_MERGE = {"merged pull requests": 1, "commits": 1, "ticket links": 1}
THREE_MERGES = {"merged pull requests": 3, "commits": 3, "ticket links": 3}
EFFECTS = {
    **dict.fromkeys(DRIFTS, RECORDED | TICKET | ONE_MERGE | {"resolved incidents": 1}),
    "change": RECORDED | TICKET | THREE_MERGES | {"Teams cards": 4},
    "finops": RECORDED | TICKET | ONE_MERGE | {"deprecations": 1},
    "incident": RECORDED,
}


@pytest.fixture
def old(request):
    return Installation.of_commit(FIRST_RELEASE, request.config.cache.mkdir("releases"))


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_open_runs_finish_under_a_new_worker(world, shop, slack, teams, old):  # noqa: F811
    new, runs = Installation(ROOT), OpenRuns(world, shop, slack, teams)

    with old.worker(world.folder / "old-worker.log"):
        runs.park(old)
    parked = {name: old.tidegate("show", runs.ids[name]) for name in NAMES}
    assert "the notice period" in parked["finops"]["summary"]
    assert shop.sent == [runs.deferred_job]
    assert old.tidegate("approve", runs.ids["signalled"])["result"] == "queued"

    with new.worker(world.folder / "new-worker.log"):
        runs.finish(new)

    ended = {name: world.show(runs.ids[name]) for name in NAMES}
    assert {name: ended[name]["state"] for name in NAMES} == dict.fromkeys(NAMES, "completed")
    for name in ("approved", "finops"):
        assert ended[name]["approval"] == parked[name]["approval"] is not None
    for name in DRIFTS:
        assert ended[name]["approval"]["plan_digest"] == parked[name]["plan_digest"]
        assert not ended[name]["merged_without_approval"]
        fixed = world.gitea.read(runs.repositories[name], "report.sql").decode()
        assert "select id, amount_eur as amount" in fixed
    assert {name: runs.effects(name) for name in NAMES} == EFFECTS
    assert shop.sent == [runs.deferred_job, runs.held_job]
    for name in NAMES:
        check_audit_chain(
            world, runs.ids[name], parked[name]["audit"], 3 if name == "change" else 1
        )


def check_audit_chain(world, run_id, head_when_parked, approvals):
    verdict = world.tidegate("audit", "verify", run_id, "--json").json
    assert (verdict["valid"], verdict["compared_with"]) == (True, ["DataHub", "Temporal"])
    entries = world.tidegate("audit", "export", run_id).json["entries"]
    assert entries[head_when_parked["length"] - 1]["digest"] == head_when_parked["digest"]
    events = [entry["event"] for entry in entries]
    assert (events.count("started"), events.count("approve_accepted")) == (1, approvals)
