"""A table behind a query engine, and a DataHub that keeps no earlier schema versions."""

import pytest

from tests.e2e.test_converging import merge
from tests.support.datahub import dataset_urn, schema_metadata
from tests.support.world import BEFORE, RENAMED, eventually
from tidegate.catalog import roles


def in_trino(world, columns):
    urn = dataset_urn(f"pg.raw.{world.name}", "trino")
    spelt = {name: "VARCHAR" if each == "text" else each for name, each in columns.items()}
    world.datahub.put(urn, schemaMetadata=schema_metadata(spelt, "trino"))
    return urn


def pair(world):
    urn = in_trino(world, BEFORE)
    world.datahub.put(urn, siblings={"siblings": [world.urn], "primary": True})
    world.datahub.put(world.urn, siblings={"siblings": [urn], "primary": False})


def finish(world, repository):
    assert world.decide("approve")["accepted"]
    merge(world, repository)
    assert world.ended()["state"] == "completed"


def asked_again(world):
    answer = world.tidegate("drift", world.table, "--json").json
    return answer["run_id"], answer["started"]


@pytest.mark.slow
@pytest.mark.parametrize("first", ["postgres", "trino"])
def test_a_change_has_one_run_whichever_sibling_shows_it_first(world, first):
    pair(world)
    ingestions = [lambda: world.ingest(RENAMED), lambda: in_trino(world, RENAMED)]
    early, late = ingestions if first == "postgres" else reversed(ingestions)
    repository = world.repository({"report.sql": world.report.replace("raw.", "pg.raw.")})
    world.start_worker()
    with world.watching():
        early()
        [world.run_id] = world.runs(1)
        world.awaiting("approval")
        finish(world, repository)
        late()
        assert asked_again(world) == (world.run_id, False)
        eventually(lambda: not world.triggers_waiting)
    assert list(world.runs(1)) == [world.run_id]
    fixed = world.fixed.replace("raw.", "pg.raw.")
    assert world.gitea.read(repository, "report.sql").decode() == fixed


@pytest.mark.slow
def test_an_open_run_follows_what_only_the_other_sibling_shows(world):
    pair(world)
    world.repository()
    world.drift()
    in_trino(world, RENAMED)
    in_trino(world, {name: each for name, each in RENAMED.items() if name != "id"})
    world.until(lambda run: "drop" in str(run["changes"]))


@pytest.mark.slow
def test_a_run_that_the_query_engines_dataset_keys_is_found_open_and_done(world):
    repository = world.repository()
    pair(world)
    for columns in (dict(reversed(BEFORE.items())), BEFORE, RENAMED):  # so that the counts differ
        in_trino(world, columns)
    with pytest.MonkeyPatch.context() as earlier:  # as in 0.1.0, where `primary` decided
        earlier.delitem(roles._ROLES, "trino")
        assert world.drift(columns=None)["run_id"].endswith("-v4")
    assert asked_again(world) == (world.run_id, False)

    finish(world, repository)
    assert asked_again(world) == (world.run_id, False)
    world.ingest(RENAMED)
    assert asked_again(world) == (world.run_id, False)


@pytest.mark.slow
def test_drift_says_that_no_version_was_kept_and_takes_flags(world):
    world.datahub.keep_versions(1)
    repository = world.repository()
    world.ingest(RENAMED)
    refusal = world.tidegate("drift", world.urn)
    assert refusal.code == 2
    assert "no earlier version" in " ".join(refusal.stderr.split())

    world.drift("--rename", "amount:amount_eur")
    finish(world, repository)
    assert world.gitea.read(repository, "report.sql").decode() == world.fixed
    assert asked_again(world) == (world.run_id, False)


@pytest.mark.slow
def test_the_sweep_warns_and_the_watcher_takes_the_earlier_version_from_the_event(world):
    world.datahub.keep_versions(1)
    world.ingest(BEFORE | {"added": "text"})
    repository = world.repository()
    world.start_worker()
    world.scheduled("sweep")
    assert "schema_history_lost" in world.log
    with world.watching():
        world.ingest(RENAMED | {"added": "text"})
        [world.run_id] = world.runs(1)
        world.awaiting("approval")
    [branch] = set(world.gitea.branches(repository)) - {"main"}
    assert world.gitea.read(repository, "report.sql", branch).decode() == world.fixed


@pytest.mark.slow
def test_a_retype_keeps_its_run_although_the_siblings_spell_it_differently(world):
    world.ingest(BEFORE | {"code": "INTEGER"})
    pair(world)
    in_trino(world, BEFORE | {"code": "INTEGER"})
    world.repository()
    in_trino(world, BEFORE | {"code": "text"})
    assert world.drift(columns=None)["state"] == "completed"
    world.ingest(BEFORE | {"code": "text"})
    assert asked_again(world) == (world.run_id, False)


@pytest.mark.slow
def test_a_sibling_that_has_yet_to_show_a_revert_is_not_ahead(world):
    pair(world)
    world.ingest(RENAMED)
    in_trino(world, RENAMED)
    world.repository()
    assert world.drift(columns=BEFORE)["run_id"].endswith("-v3")
