"""Which of the configured repositories a run reads, and what it leaves in one that is taken out."""

import pytest

from tests.e2e.test_incident import shop  # noqa: F401
from tests.e2e.test_moving_repositories import CLEAN, restart


@pytest.mark.slow
def test_what_is_left_in_a_repository_that_was_taken_out_is_recorded(world):
    repository = world.repository()
    branch = world.drift()["pull_requests"][0]["branch"]

    world.config["repositories"] = []
    world.repository(CLEAN)
    restart(world)
    world.tidegate("cancel", world.run_id)

    assert [(each["part"], each["task"]) for each in world.ended()["untidied"]] == [
        (repository, "close the pull request #1"),
        (repository, f"delete the branch {branch}"),
    ]


def test_an_incident_reads_no_repository(world, shop):  # noqa: F811
    world.repository()
    shop.job("held", requires_approval=True)
    world.start_worker()
    shop.incident()

    assert world.decide("approve")["accepted"]

    assert world.ended()["state"] == "completed"
    assert "analysed" not in world.events()
