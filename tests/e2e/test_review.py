"""Decisions go stale once, by `tidegate review` and on the schedule."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.service import RPCError

from tests.support.world import BEFORE, World, eventually
from tidegate.catalog.properties import DECISIONS
from tidegate.clients.datahub import DataHubClient
from tidegate.clients.datahub.review import DecisionReviewer
from tidegate.clients.datahub.snapshot import read_fingerprint
from tidegate.clients.datahub.writing import edits
from tidegate.clients.http import new_http_client
from tidegate.config import load_settings
from tidegate.runs.decisions.documents import as_properties
from tidegate.runs.decisions.model import Decision
from tidegate.runs.state import ChainHead
from worker.schedules import ensure_schedules, schedule_id

NOW = datetime.now(UTC)


@pytest.fixture
def world(tmp_path, monkeypatch, temporal, gitea, fresh_datahub, jira):
    """With a catalog of its own, since a review looks at every decision."""
    world = World(tmp_path, monkeypatch, temporal, gitea, fresh_datahub, jira)
    world.save_config()
    yield world
    world.close()


def with_client(action):
    async def act():
        settings = load_settings()
        async with new_http_client() as http:
            return await action(DataHubClient(settings.datahub, http), settings)

    return asyncio.run(act())


def decide(world, name="one", *, review_in=timedelta(days=1), columns=("amount",)):
    facts = with_client(lambda client, s: read_fingerprint(client, s.datahub, world.urn, columns))
    decision = Decision(
        run_id=f"change-{name}",
        kind="change",
        title=name,
        dataset=world.urn,
        table=world.table,
        verdict="completed",
        rationale="Nothing broke.",
        facts=facts,
        decided_at=NOW,
        review_by=NOW + review_in,
        audit=ChainHead(),
    )
    stamp = edits.stamp(NOW, "urn:li:corpuser:tidegate")
    assets, properties = [world.urn, DECISIONS.urn], as_properties(decision, ())
    document = edits.publish_document(name, "Text", assets, properties, stamp)(None)
    return world.datahub.put(decision.urn, documentInfo=document)


def review(world, *arguments):
    result = world.tidegate("review", *arguments, "--json")
    told = {
        each["document_urn"]: (each["outcome"], " ".join(each["reasons"]))
        for each in result.json["decisions"]
    }
    return result.code, told


def test_a_removed_term_marks_the_decision_once_and_what_is_no_fact_does_not(world):
    hub = world.datahub
    hub.label(world.urn, "amount", hub.term("Revenue"))
    urn = decide(world)
    hub.put(world.urn, globalTags={"tags": [{"tag": "urn:li:tag:pending-migration"}]})
    hub.put(world.urn, editableDatasetProperties={"description": "Reworded"})
    hub.assertion(world.urn, "FAILURE", name="tidegate-ours")
    hub.label(world.urn, "customer", hub.term("On another column"))
    assert review(world) == (0, {urn: ("holds", "")})

    hub.label(world.urn, "amount")
    hub.inject(method="POST", path="/entity/document", lose_reply=True)
    reason = "The term Revenue was removed from amount."
    assert review(world, world.urn) == (3, {urn: ("marked", reason)})
    hub.chart("later", [world.urn])

    assert review(world) == (0, {urn: ("already_stale", reason)})
    assert hub.version(urn, "documentInfo") == 2
    assert reason in world.tidegate("review", world.table).stdout


def test_of_several_reviews_at_once_only_one_marks(world):
    urn = decide(world, review_in=timedelta(0))

    async def race(client, settings):
        times = (NOW + timedelta(seconds=n) for n in range(4))
        return await asyncio.gather(
            *(DecisionReviewer(client, settings, at).review([urn]) for at in times)
        )

    reviews = [review for [review] in with_client(race)]

    assert sorted(each.outcome for each in reviews) == ["already_stale"] * 3 + ["marked"]
    assert reviews[0].reasons == (f"Its review date, {NOW:%Y-%m-%d}, has come.",)
    assert world.datahub.version(urn, "documentInfo") == 2


def test_nothing_is_written_in_shadow_mode_or_off_the_allowlist(world):
    urn = decide(world, columns=())
    world.datahub.soft_delete(world.urn)
    expected = (3, {urn: ("not_marked", "The table was deleted from DataHub.")})
    world.config["mode"] = "shadow"
    assert review(world) == expected
    world.config["mode"], world.config["datahub"]["write_allowlist"] = "live", ["urn:other*"]
    assert review(world) == expected
    assert world.datahub.version(urn, "documentInfo") == 1


def test_a_partial_walk_is_unknown_and_bad_decisions_do_not_stop_the_rest(world):
    hub = world.datahub
    for name in "ab":
        hub.chart(name, [world.urn])
    intact, edited = decide(world, "intact"), decide(world, "edited")
    refused, due = (decide(world, name, review_in=timedelta(0)) for name in ("refused", "due"))
    document = hub.aspect(edited, "documentInfo")
    document["customProperties"]["tidegate.decision.0"] = "{}"
    hub.put(edited, documentInfo=document)
    hub.inject(method="POST", path="/entity/document", body="change-refused", status=403, times=2)
    world.config["datahub"]["max_lineage_assets"] = 1
    unrelated = hub.dataset("shop.raw.unrelated", BEFORE)
    hub.forget_requests()

    code, told = review(world)

    outcomes = [told[urn][0] for urn in (intact, edited, refused, due)]
    assert (code, outcomes) == (1, ["unknown", "unknown", "failed", "marked"])
    assert "max_lineage_assets" in told[intact][1]
    assert not [each for each in hub.requests() if unrelated in each["body"]]
    assert all("fineGrainedUpstreams" in e["body"] for e in hub.requests(path="entity/scroll"))


def test_the_schedule_follows_the_configuration_and_reviews_page_by_page(world, monkeypatch):
    monkeypatch.setattr("activities.scheduled.DOCUMENTS_AT_ONCE", 2)
    monkeypatch.setattr("activities.scheduled.BATCHES_PER_PAGE", 1)
    urns = [decide(world, name) for name in "abc"]
    world.datahub.chart("Takings", [world.urn])
    name = schedule_id(world.name, "review")
    world.start_worker()

    def ensure(every):
        world.config["schedules"] = {"review": every}
        world.save_config()

        async def act(client):
            await ensure_schedules(client, load_settings())
            return await client.get_schedule_handle(name).describe()

        return world.temporal(act)

    first = ensure("1d")
    assert first.info.next_action_times[0] - datetime.now(UTC) > timedelta(hours=23)
    assert ensure("1d").schedule.spec == first.schedule.spec
    ensure("1s")
    tick = eventually(lambda: ensure("1s").info.recent_actions)[0].action
    result = world.temporal(lambda client: client.get_workflow_handle(tick.workflow_id).result())
    with pytest.raises(RPCError, match="not found"):
        ensure("off")

    assert result["counts"] == {"marked": 3}
    for urn in urns:
        assert world.datahub.version(urn, "documentInfo") == 2
        assert "Takings appeared" in world.datahub.aspect(urn, "documentInfo")["contents"]["text"]
