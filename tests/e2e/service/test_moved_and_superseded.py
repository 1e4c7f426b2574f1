"""Stating a move and a superseded column over HTTP."""

import pytest

from tests.support.world import BEFORE


@pytest.mark.slow
def test_a_table_moves_and_one_of_its_columns_is_superseded(world, service):
    repository = world.repository()
    world.datahub.dataset("shop.core.sales", BEFORE | {"total": BEFORE["amount"]})
    world.datahub.soft_delete(world.urn)
    world.start_worker()
    owner = service.start().client_for(world.owner)

    drift = {"dataset": world.urn, "move": "core.sales", "supersede": ["amount:total"]}
    assert owner.post("/api/runs/drift", json=drift | {"supersede": ["amount"]}).status_code == 422
    world.run_id = owner.post("/api/runs/drift", json=drift).json()["run_id"]
    world.awaiting("approval")

    [pull] = world.gitea.pull_requests(repository)
    offered = world.gitea.read(repository, "report.sql", pull["head"]["ref"]).decode()
    assert "coalesce(total, amount) as amount" in offered
    assert "core.sales" in offered
