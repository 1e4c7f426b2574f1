"""Choosing for a dropped column over HTTP."""

import pytest

from tests.support.world import BEFORE


@pytest.mark.slow
def test_a_choice_starts_with_the_run_and_is_changed_on_it(world, service):
    repository = world.repository()
    world.ingest({name: kind for name, kind in BEFORE.items() if name != "amount"})
    world.start_worker()
    owner = service.start().client_for(world.owner)

    drift = {"dataset": world.urn, "drop": ["amount"]}
    assert owner.post("/api/runs/drift", json=drift | {"fill": ["amount:0;"]}).status_code == 422
    started = owner.post("/api/runs/drift", json=drift | {"fill": ["amount:NULL"]}).json()
    world.run_id, path = started["run_id"], f"/api/runs/{started['run_id']}"
    world.awaiting("approval")
    offers = owner.get(f"/page/runs/{world.run_id}").json()["offers"]
    assert [(each["is_chosen"], len(each["files"])) for each in offers] == [
        (False, 0),
        (True, 1),
        (False, 0),
    ]

    owner.post(f"{path}/choose", json={"column": "amount", "fill": "7"})
    world.until(lambda _: "cast(7 as numeric)" in owner.get(f"{path}/patch").text)
    world.until(lambda _: "decides which rows" in world.gitea.pull_requests(repository)[0]["body"])
    entries = owner.get(f"{path}/audit").json()["entries"]
    facts = [each["facts"] for each in entries if each["event"] == "choose_accepted"]
    assert [(each["fill"], each["claimed"]) for each in facts] == [("NULL", False), ("7", False)]
