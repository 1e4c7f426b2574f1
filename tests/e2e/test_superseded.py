"""A superseded column, from the flag to the old column's end."""

import pytest

from tests.support.world import BEFORE

pytestmark = pytest.mark.slow
BOTH = BEFORE | {"total": BEFORE["amount"]}
DROPPED = {name: kind for name, kind in BOTH.items() if name != "amount"}


def merged(world, repository, number):
    assert world.decide("approve")["accepted"]
    world.gitea.merge(repository, number)
    assert world.ended()["state"] == "completed"
    return world.gitea.read(repository, "report.sql").decode()


def test_the_coalesce_is_merged_and_a_later_run_takes_it_out(world):
    repository = world.repository()
    world.drift("--supersede", "amount:total", columns=BOTH)
    assert "superseded by total" in world.gitea.pull_requests(repository)[0]["body"]
    assert "coalesce(total, amount) as amount" in merged(world, repository, 1)
    assert "superseded by total" in world.documents()[0]["contents"]["text"]

    world.drift(columns=DROPPED)
    report = merged(world, repository, 2)
    assert "total as amount" in report
    assert "coalesce" not in report
    assert world.incidents() == ["RESOLVED", "RESOLVED"]
