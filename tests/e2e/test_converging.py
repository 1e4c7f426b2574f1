"""A drift run ends on the schema that DataHub shows, however that has moved meanwhile."""

import asyncio

import duckdb
import pytest

from starter.client.detection import detect_drift
from starter.client.launch import launch
from starter.client.runs import open_run_client
from tests.support.world import BEFORE, eventually
from tidegate.config import load_settings
from tidegate.core.changes import parse_changes
from tidegate.kinds import RunRequest

slow = pytest.mark.slow


def schema(**new_names):
    """The table with columns renamed, or dropped where the new name is None."""
    columns = {new_names.get(name, name): kind for name, kind in BEFORE.items()}
    return {name: kind for name, kind in columns.items() if name}


ONCE, TWICE = schema(amount="order_amount"), schema(amount="shop_order_amount")


def result(world, sql, columns):
    values = ", ".join(f"{number} as {name}" for number, name in enumerate(columns, 1))
    with duckdb.connect() as database:
        database.execute(f"create schema raw; create table raw.{world.name} as select {values}")
        cursor = database.execute(sql)
        return [each[0] for each in cursor.description], cursor.fetchall()


def readers(world):
    return {"report.sql": world.report, "all.sql": f"select * from raw.{world.name}\n"}


def assert_repaired(world, repository, files, columns):
    for path, sql in files.items():
        merged = world.gitea.read(repository, path).decode()
        assert result(world, merged, columns) == result(world, sql, BEFORE), merged


def new_names(run):
    return [change.get("new_name") for change in run["changes"]]


def merge(world, repository):
    world.until(lambda _: "open" in world.pull_states(repository))
    world.gitea.merge(repository, world.pull_states(repository).index("open") + 1)


def finish(world, repository):
    world.awaiting("the merge of")
    assert world.decide("approve")["accepted"]
    merge(world, repository)
    run = world.ended()
    assert run["state"] == "completed", run["summary"]
    return run


def test_a_second_rename_moves_the_same_pull_request_and_a_reverted_repair_is_made_again(world):
    repository = world.repository(files := readers(world))
    first = world.drift(columns=ONCE)
    world.decide("approve")

    second = world.drift(columns=TWICE)

    assert (second["run_id"], second["started"]) == (first["run_id"], False)
    assert (new_names(second), second["approval"]) == (["shop_order_amount"], None)
    finish(world, repository)
    assert (world.pull_states(repository), world.incidents()) == (["merged"], ["RESOLVED"])
    assert_repaired(world, repository, files, TWICE)

    world.gitea.commit(repository, {"new.sql": f"select * from raw.{world.name}\n"})
    standing = world.drift(columns=None)
    assert (standing["run_id"], standing["started"]) == (first["run_id"], False)
    assert len(world.documents()) == 1

    world.gitea.commit(repository, {"all.sql": files["all.sql"]})
    assert world.drift(columns=None)["started"]
    finish(world, repository)
    assert_repaired(world, repository, files, TWICE)


def test_a_revert_just_before_the_merge_takes_the_repair_back(world):
    repository = world.repository()
    world.drift(columns=ONCE)
    world.decide("approve")
    world.stop_worker()
    world.ingest(BEFORE)
    world.gitea.merge(repository, 1)
    world.start_worker()

    world.until(lambda _: world.pull_states(repository) == ["merged", "open"])
    assert world.incidents() == ["ACTIVE"]
    finish(world, repository)
    assert world.gitea.read(repository, "report.sql").decode() == world.report


@slow
def test_versions_that_came_before_any_run_are_composed(world):
    repository = world.repository(files := readers(world))
    world.ingest(schema(customer="customer_name"))
    world.ingest(schema(customer="customer_name", amount="order_amount"))
    world.drift(columns=(today := schema(customer="customer_name", amount="shop_order_amount")))
    finish(world, repository)
    assert_repaired(world, repository, files, today)


@slow
def test_flags_that_name_some_changes_leave_none_out_and_a_partial_revert_is_followed(world):
    repository = world.repository(files := readers(world))
    both = schema(customer="customer_name", amount="total")
    first = world.drift("--rename", "amount:total", columns=both)
    assert new_names(first) == ["customer_name", "total"]
    assert world.drift(columns=None)["run_id"] == first["run_id"]

    world.ingest(today := schema(customer="customer_name"))
    world.until(lambda run: new_names(run) == ["customer_name"] and run["state"] == "waiting")
    finish(world, repository)
    assert_repaired(world, repository, files, today)
    assert world.gitea.read(repository, "report.sql").decode() == world.report


@slow
def test_repositories_in_mixed_states_all_end_on_todays_name(world):
    files = readers(world)
    early, late = world.repository(files), world.repository(files)
    world.drift(columns=ONCE)
    merge(world, early)
    world.drift(columns=TWICE)

    merge(world, early)
    finish(world, late)
    assert world.pull_states(late) == ["merged"]
    for repository in (early, late):
        assert_repaired(world, repository, files, TWICE)


@slow
def test_a_doubtful_later_version_waits_for_flags(world):
    repository = world.repository()
    first = world.drift(columns=ONCE)
    world.decide("approve")
    today = {
        "id": "integer",
        "customer": "text",
        "x": "numeric",
        "y": "numeric",
        "placed_on": "date",
    }

    doubt = world.drift(columns=today)
    assert (doubt["run_id"], doubt["approval"]) == (first["run_id"], None)
    assert "--rename amount:x" in doubt["summary"]

    assert new_names(world.drift("--rename", "amount:x", columns=None)) == ["x"]
    finish(world, repository)
    assert world.pull_states(repository) == ["merged"]
    assert_repaired(world, repository, {"report.sql": world.report}, today)


@slow
@pytest.mark.parametrize("today", [schema(amount=None), ONCE | {"order_amount": "text"}])
def test_a_drop_or_a_retype_after_the_merge_is_no_all_clear(world, today):
    repository = world.repository()
    world.drift(columns=ONCE)
    merge(world, repository)
    world.until(lambda run: run["waiting_for"] == ["approval"])
    world.stop_worker()
    world.ingest(today)
    world.tidegate("cancel", world.run_id)
    world.start_worker()

    assert (world.ended()["state"], world.incidents()) == ("completed_with_issues", ["ACTIVE"])
    again = world.drift(columns=None)
    assert (again["started"], again["state"]) == (True, "waiting")


@slow
def test_a_revert_after_completion_is_repaired(world):
    repository = world.repository(files := readers(world))
    first = world.drift("--rename", "amount:total", columns=schema(amount="total"))
    finish(world, repository)

    assert world.drift(columns=BEFORE)["run_id"] != first["run_id"]
    finish(world, repository)
    assert_repaired(world, repository, files, BEFORE)
    assert world.gitea.read(repository, "report.sql").decode() == world.report


@pytest.mark.parametrize("today", [pytest.param(ONCE, marks=slow), TWICE])
def test_a_later_run_finishes_what_a_cancelled_one_left_and_settles_it(world, today):
    files = readers(world)
    first, second = world.repository(files), world.repository(files)
    cancelled = world.drift(columns=ONCE)
    merge(world, first)
    world.until(lambda run: any(each["state"] == "merged" for each in run["pull_requests"]))
    world.tidegate("cancel", world.run_id)
    assert world.ended()["state"] == "completed_with_issues"
    assert (world.incidents(), world.tickets()) == (["ACTIVE"], [False])

    assert world.drift(columns=today)["run_id"] != cancelled["run_id"]
    if today != ONCE:
        merge(world, first)
    finish(world, second)

    assert (set(world.incidents()), world.tickets()) == ({"RESOLVED"}, [True, True])
    assert_repaired(world, second, files, today)
    assert_repaired(world, first, files, today)


@slow
def test_a_swap_is_repaired_once(world):
    files = {"report.sql": f"select id, amount from raw.{world.name} where id < amount\n"}
    repository = world.repository(files)
    flags = "--rename", "id:amount", "--rename", "amount:id"
    first = world.drift(*flags, columns=(today := schema(id="amount", amount="id")))
    finish(world, repository)
    assert_repaired(world, repository, files, today)
    assert world.drift(*flags, columns=None)["run_id"] == first["run_id"]


@slow
def test_of_two_runs_that_start_at_once_one_takes_over(world):
    repository = world.repository(readers(world))
    world.ingest(schema(customer="customer_name", amount="order_amount"))
    world.save_config()

    async def start_both():
        async with open_run_client(load_settings()) as client:
            stated = ((), parse_changes(["amount:order_amount"]))
            found = [await detect_drift(client, world.urn, each, None) for each in stated]
            return await asyncio.gather(
                *(launch(client, e.request, by_person=False) for e in found)
            )

    ids = {each.run_id for each in asyncio.run(start_both())}
    world.start_worker()

    expected = ["waiting"] if len(ids) == 1 else ["cancelled", "waiting"]
    eventually(lambda: sorted(world.show(each)["state"] for each in ids) == expected)
    assert (world.pull_states(repository), world.tickets()) == (["open"], [False])
    assert (world.incidents(), world.documents()) == (["ACTIVE"], [])


def test_a_request_that_can_never_work_is_refused_or_else_ends_its_run(world):
    world.repository()
    world.ingest(BEFORE | {"total": "numeric"})
    world.start_worker()
    refused = world.tidegate("drift", world.urn, "--rename", "amount:total")
    assert (refused.code, "'total' is another column" in refused.stderr) == (2, True)

    async def start_unchecked():
        async with open_run_client(load_settings()) as client:
            found = await detect_drift(client, world.urn, parse_changes(["amount:sum"]), None)
            request = RunRequest.about(found.dataset, found.request.key)
            return await launch(client, request.replace(changes=parse_changes(["amount:total"])))

    run = world.ended(asyncio.run(start_unchecked()).run_id)
    assert (run["state"], "'total' is another column" in run["summary"]) == ("blocked", True)
