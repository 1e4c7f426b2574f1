"""A table is renamed, moved or removed."""

import pytest

from tests.support.world import BEFORE, RENAMED, dbt_shop, eventually

pytestmark = pytest.mark.slow


def offered(world, repository, path="report.sql"):
    pulls = [each for each in world.gitea.pull_requests(repository) if each["state"] == "open"]
    return pulls and world.gitea.read(repository, path, pulls[0]["head"]["ref"]).decode()


def finish(world, repository, number=1):
    assert world.decide("approve", "--as", world.owner)["accepted"]
    world.gitea.merge(repository, number)
    return world.ended()


def test_an_ingestion_alone_leads_to_a_patch_and_the_labels_follow_the_table(world):
    hub = world.datahub
    sources = f"version: 2\nsources:\n  - name: raw\n    tables:\n      - name: {world.name}\n"
    repository = world.repository(
        {
            "dbt_project.yml": "name: shop\n",
            "models/sources.yml": sources,
            "models/stg.sql": f"select id from {{{{ source('raw', '{world.name}') }}}}\n",
        }
    )
    about = {"customProperties": {"dbt_file_path": "models/stg.sql"}}
    hub.dataset("shop.marts.stg", ["id"], upstreams=[world.urn], datasetProperties=about)
    hub.dataset("shop.raw.before_the_migration", BEFORE)
    world.ingest(BEFORE, globalTags={"tags": [{"tag": "urn:li:tag:finance"}]})
    world.start_worker()
    with world.watching():
        hub.soft_delete(hub.dataset("shop.raw.unread", ["a"]))
        new = hub.dataset("shop.raw.sales", BEFORE)
        hub.soft_delete(world.urn)
        [world.run_id] = world.runs(1)
        run = world.awaiting("approval")
        eventually(lambda: not world.triggers_waiting)

    assert (list(world.runs(1)), run["findings"]) == ([world.run_id], [])
    assert "identifier: sales" in offered(world, repository, "models/sources.yml")
    [pull] = world.gitea.pull_requests(repository)
    assert "(a guess)" in pull["title"]
    assert "This move is a guess" in pull["body"]
    assert finish(world, repository)["state"] == "completed"
    assert (hub.tags(new), world.incidents()) == (["urn:li:tag:finance"], ["RESOLVED"])
    assert hub.aspect(new, "ownership")["owners"][0]["owner"] == world.owner
    assert hub.aspect(world.urn, "deprecation")["replacement"] == new
    again = world.tidegate("drift", world.table, "--json").json
    assert (again["run_id"], again["started"]) == (world.run_id, False)


def test_the_sweep_lists_the_readers_and_a_person_says_where_the_table_went(world):
    repository = world.repository()
    repaired = world.drift()["run_id"]
    finish(world, repository)
    for name in ("shop.raw.sales", "shop.raw.purchases"):
        world.datahub.dataset(name, RENAMED)
    world.datahub.soft_delete(world.urn)

    world.scheduled("sweep")
    [world.run_id] = set(world.runs(2)) - {repaired}
    run = world.awaiting("finding")

    assert run["place"]["candidates"] == ["shop.raw.purchases", "shop.raw.sales"]
    assert [(each["path"], each["line"]) for each in run["findings"]] == [("report.sql", 2)]
    assert world.drift(columns=None)["run_id"] == run["run_id"]
    assert world.drift("--move", "sales", columns=None)["run_id"] == run["run_id"]
    world.awaiting("approval")
    assert offered(world, repository) == world.fixed.replace(world.name, "sales")
    assert finish(world, repository, 2)["state"] == "completed"


def test_a_move_with_a_rename_is_stated_early_and_the_table_moves_on(world):
    hub, repository = world.datahub, world.repository()
    run = world.drift("--move", "core.sales", "--rename", "amount:amount_eur", columns=None)
    assert "DataHub to show moved to shop.core.sales" in str(run["waiting_for"])
    assert offered(world, repository) == world.fixed.replace(f"raw.{world.name}", "core.sales")
    world.gitea.merge(repository, 1)
    first = hub.dataset("shop.core.sales", RENAMED)
    hub.soft_delete(world.urn)
    world.until(lambda run: run["waiting_for"] == ["approval"] and run["place"]["is_gone"])

    hub.dataset("shop.finance.sales", RENAMED)
    hub.soft_delete(first)

    expected = world.fixed.replace(f"raw.{world.name}", "finance.sales")
    eventually(lambda: offered(world, repository) == expected)
    world.awaiting("approval")
    assert finish(world, repository, 2)["state"] == "completed"


@pytest.mark.parametrize("is_merged", [False, True])
def test_a_table_that_comes_back_takes_its_repair_back(world, is_merged):
    hub, repository = world.datahub, world.repository()
    new = hub.dataset("shop.raw.sales", BEFORE)
    hub.soft_delete(world.urn)
    world.drift(columns=None)
    if is_merged:
        world.gitea.merge(repository, 1)
        world.until(lambda run: run["waiting_for"] == ["approval"])

    hub.put(world.urn, status={"removed": False})
    hub.soft_delete(new)

    if is_merged:
        eventually(lambda: offered(world, repository) == world.report)
        world.awaiting("approval")
        assert finish(world, repository, 2)["state"] == "completed"
    else:
        assert (world.ended()["state"], world.pull_states(repository)) == ("cancelled", ["closed"])
    assert (world.incidents(), hub.aspect(world.urn, "deprecation")) == (["RESOLVED"], None)


def test_a_table_that_we_move_or_retire_starts_nothing(world):
    hub = world.datahub
    world.config["finops"] = {"window": "2d", "minimum_age": "2d", "prices": {"postgres": 20}}
    idle = hub.dataset("shop.raw.idle", ["id"])
    hub.usage(idle, range(4))
    world.repository(dbt_shop(world.name))
    moving = world.change("--move", f"{world.name}_v2", strategy=None)["run_id"]
    retiring = world.tidegate("finops", "retire", idle, "--wait", "--json").json["run_id"]
    with world.watching():
        for urn, run_id in ((world.urn, moving), (idle, retiring)):
            hub.dashboard(hub.unique("stale"), datasets=[urn])
            hub.soft_delete(urn)
            answer = world.tidegate("drift", urn, "--json").json
            assert (answer["run_id"], answer["started"]) == (run_id, False)
        hub.dashboard("board", datasets=[read := hub.dataset("shop.raw.read", ["id"])])
        hub.soft_delete(read)
        world.runs(1)
        eventually(lambda: not world.triggers_waiting)
    assert [run["dataset"]["urn"] for run in world.runs(1).values()] == [read]
