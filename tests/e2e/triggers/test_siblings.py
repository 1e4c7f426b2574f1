"""A table behind a query engine, and a DataHub that keeps no earlier schema versions."""

from contextlib import contextmanager
from functools import partial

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


@contextmanager
def keyed_by_primary():
    """As in 0.1.0, where `primary` decided which sibling stands for the table."""
    with pytest.MonkeyPatch.context() as earlier:
        earlier.delitem(roles._ROLES, "trino")
        yield


def finish(world, repository):
    assert world.decide("approve")["accepted"]
    merge(world, repository)
    assert world.ended()["state"] == "completed"


def asked_again(world, *command):
    answer = world.tidegate(*(command or ["drift"]), world.table, "--json").json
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
    with keyed_by_primary():
        assert world.drift(columns=None)["run_id"].endswith("-v4")
    assert asked_again(world) == (world.run_id, False)

    finish(world, repository)
    assert asked_again(world) == (world.run_id, False)
    world.ingest(RENAMED)
    assert asked_again(world) == (world.run_id, False)


@pytest.mark.slow
def test_a_change_that_the_query_engines_dataset_keys_goes_on_and_is_found_done(world):
    repository = world.repository({"report.sql": world.report.replace("raw.", "pg.raw.")})
    pair(world)
    in_trino(world, dict(reversed(BEFORE.items())))  # so that the counts differ
    flags = ("--drop", "customer")
    with keyed_by_primary():
        assert world.change(*flags)["run_id"].endswith("-v2")
    assert asked_again(world, "change", *flags) == (world.run_id, False)
    rival = world.tidegate("change", world.table, "--rename", "customer:buyer")
    assert (rival.code, world.run_id in rival.stderr) == (2, True)

    assert world.decide("approve")["accepted"]
    world.awaiting("the old columns gone")
    without = {name: each for name, each in BEFORE.items() if name != "customer"}
    world.ingest(without)
    in_trino(world, without)
    assert (world.ended()["state"], world.pull_states(repository)) == ("completed", [])
    assert asked_again(world, "change", *flags) == (world.run_id, False)
    assert asked_again(world) == (world.run_id, False)


@pytest.mark.slow
def test_a_retirement_that_the_query_engines_dataset_keys_is_found_open_and_done(world):
    world.config["finops"] = {"window": "2d", "minimum_age": "2d"}
    world.repository({"other.sql": "select 1\n"})
    pair(world)
    for urn in (world.urn, in_trino(world, BEFORE)):
        world.datahub.usage(urn, range(4))
    world.start_worker()
    with keyed_by_primary():
        run = world.tidegate("finops", "retire", world.table, "--wait", "--json").json
    world.run_id = run["run_id"]
    assert run["state"] == "waiting", run["summary"]
    assert asked_again(world, "finops", "retire") == (world.run_id, False)
    assert world.decide("approve", "--as", world.owner)["accepted"]
    assert world.ended()["state"] == "completed"
    assert asked_again(world, "finops", "retire") == (world.run_id, False)
    assert world.tidegate("finops", "restore", world.table, "--json").json["result"] == "restored"


@pytest.mark.slow
def test_an_incident_that_the_query_engines_dataset_keys_is_replayed_under_its_id(world):
    pair(world)
    world.start_worker()
    command = ("incident", world.table, "--id", "INC-7", "--wait", "--json")
    with keyed_by_primary():
        first = world.tidegate(*command).json
    assert world.tidegate(*command).json["run_id"] == first["run_id"]
    assert len(world.documents()) == 1


@pytest.mark.slow
def test_a_change_migrates_code_that_reads_the_table_through_the_query_engine(world):
    through_trino = world.report.replace("raw.", "pg.raw.")
    repository = world.repository({"report.sql": through_trino})
    pair(world)
    world.change("--rename", "amount:amount_eur")
    assert world.decide("approve")["accepted"]
    world.awaiting("DataHub to show the new columns")
    world.ingest(BEFORE | RENAMED)
    branch = world.awaiting("the merge of")["pull_requests"][-1]["branch"]
    fixed = world.fixed.replace("raw.", "pg.raw.")
    assert world.gitea.read(repository, "report.sql", branch).decode() == fixed


@pytest.mark.slow
def test_the_api_says_that_no_version_was_kept_and_takes_flags(world, service):
    world.datahub.keep_versions(1)
    world.repository()
    world.ingest(RENAMED)
    world.start_worker()
    post = partial(service.start().client.post, "/api/runs/drift")
    refusal = post(json={"dataset": world.urn})
    assert (refusal.status_code, "no earlier version" in refusal.text) == (422, True)
    answer = post(json={"dataset": world.urn, "rename": ["amount:amount_eur"]}).json()
    assert (answer["started"], "on trust" in answer["summary"]) == (True, True)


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
