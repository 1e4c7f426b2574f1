"""A retirement whose repositories move during its notice, or whose first attempt is terminated."""

import pytest

from tests.e2e.test_ends import restart_worker
from tests.e2e.test_finops import dbt_repository, deprecation, idle, notices, retire  # noqa: F401
from tests.e2e.test_moving_repositories import CLEAN

pytestmark = pytest.mark.slow


def terminate_and_retry(world):
    world.temporal(lambda client: client.get_workflow_handle(world.run_id).terminate())
    world.run_id = world.tidegate("retry", world.run_id, "--json").json["run_id"]


def test_a_retirement_keeps_its_notice_and_approval_while_repositories_move(idle):  # noqa: F811
    world = idle
    world.config["timing"]["settle"] = "1s"
    (repository, _), other = dbt_repository(world), world.repository(CLEAN)
    world.config["repositories"][0]["branch"] = "main"
    retire(world)

    world.gitea.call("DELETE", f"/repos/{other}")
    world.until(lambda run: run["faults"])
    assert world.decide("approve")["accepted"]
    world.until(lambda run: run["waiting_for"][0] == f"{other} to be readable")
    world.config["repositories"].pop()
    restart_worker(world)
    world.awaiting("the merge of")

    world.gitea.call("PATCH", f"/repos/{repository}/branches/main", json={"name": "trunk"})
    world.gitea.merge(repository, 1)
    world.until(lambda run: "Correct the repository's `branch`" in (run["trouble"] or ""))
    assert deprecation(world) is None
    world.config["repositories"][0]["branch"] = "trunk"
    restart_worker(world)

    assert (world.ended()["state"], deprecation(world)["deprecated"]) == ("completed", True)


def test_the_next_attempt_replaces_a_terminated_retirements_notice(idle):  # noqa: F811
    world = idle
    retire(world)

    terminate_and_retry(world)
    world.awaiting("approval")

    [link] = world.datahub.aspect(world.urn, "institutionalMemory")["elements"]
    assert f"tidegate reject {world.run_id} " in link["description"]


def test_a_blocked_attempt_takes_a_terminated_retirements_notice_down(idle):  # noqa: F811
    world = idle
    retire(world)
    world.datahub.dataset(f"{world.table}_reader", ["id"], upstreams=[world.urn])

    terminate_and_retry(world)

    assert (world.ended()["state"], notices(world)) == ("blocked", (False, False))
