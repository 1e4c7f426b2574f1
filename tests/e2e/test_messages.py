"""What people send to a run: when it counts, and from whom."""

from tests.support.world import RENAMED


def test_a_waiver_that_comes_while_the_run_publishes_takes_effect(world):
    world.datahub.chart(world.name, [world.urn])
    world.jira.settings.token_file.write_text("expired")
    assert world.drift(in_trouble=True)["trouble"]

    assert world.decide("waive", "all", "--reason", "retired")["accepted"]
    world.jira.settings.token_file.write_text(world.jira.token)

    assert world.ended()["state"] == "completed"
    assert "no edits" in world.tidegate("show", world.run_id, "--diff").stderr


def test_signals_from_other_tools_are_judged_as_claims_by_todays_owners(world):
    world.datahub.chart(world.name, [world.urn])
    digest = world.drift()["plan_digest"]
    former, world.owner = world.owner, world.datahub.user(world.datahub.unique("heir"))
    world.ingest(RENAMED)
    heir = world.owner.rpartition(":")[2]

    async def send(client):
        handle = client.get_workflow_handle(world.run_id)
        await handle.signal("wake", {"now": True})
        await handle.signal("approve")
        await handle.signal("reject", "dev")
        await handle.signal("approve", {"principal": former, "plan_digest": digest})
        await handle.signal("approve", {"principal": heir, "plan_digest": digest, "claimed": False})

    world.temporal(send)

    empty, text, stale, good = world.until(lambda run: len(run["verdicts"]) == 4)["verdicts"]
    assert "names nobody" in empty["refusal"]
    assert "names nobody" in text["refusal"]
    assert "neither an owner" in stale["refusal"]
    assert (good["accepted"], good["principal"], good["claimed"]) == (True, world.owner, True)
