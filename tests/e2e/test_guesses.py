"""Drift runs whose rename is inferred."""

import time

import pytest

from tests.support.world import BEFORE

FIGURES = {"min": "4.25", "max": "987.5", "median": "48.75", "sampleValues": ["4.25", "77.75"]}


def profile(world, column, minutes_ago, figures=FIGURES):
    at = int(time.time() - 60 * minutes_ago) * 1000
    fields = [{"fieldPath": column, **figures}]
    world.datahub.put(
        world.urn, datasetProfile={"timestampMillis": at, "rowCount": 900, "fieldProfiles": fields}
    )


def test_a_pull_request_says_first_that_it_is_a_guess(world):
    repository = world.repository()
    world.drift()

    [pull] = world.gitea.pull_requests(repository)
    first = pull["body"].partition("\n")[0]
    assert first.startswith("This rename is a guess")
    assert "Values were not compared" in first
    assert "proved only if the guess is right" in pull["body"]


def test_profiles_confirm_a_guess_and_are_not_quoted(world):
    repository = world.repository()
    profile(world, "amount", 60)
    for minutes_ago in range(12):
        profile(world, "amount_eur", minutes_ago)
    run = world.drift()

    [pull] = world.gitea.pull_requests(repository)
    assert "were compared, and agree" in pull["body"].partition("\n")[0]
    assert not any(value in f"{pull['body']}{run}" for value in ("987.5", "77.75"))


def test_profiles_that_contradict_a_guess_leave_it_to_a_person(world):
    repository = world.repository()
    profile(world, "amount", 60)
    profile(world, "amount_eur", 1, {"min": "425", "max": "98750", "median": "4875"})

    blocked = world.drift()
    assert (blocked["state"], world.pull_states(repository)) == ("blocked", [])
    assert "profiles from before and after differ" in blocked["summary"]

    stated = world.drift("--rename", "amount:amount_eur", columns=None)
    assert stated["run_id"] == f"{blocked['run_id']}-2"
    assert "guess" not in world.gitea.pull_requests(repository)[0]["body"]


def test_a_change_of_case_is_a_rename_in_postgres(world):
    repository = world.repository({"report.sql": f"select amount from {world.table}\n"})
    world.drift(columns={name.replace("amount", "Amount"): kind for name, kind in BEFORE.items()})

    [pull] = world.gitea.pull_requests(repository)
    patched = world.gitea.read(repository, "report.sql", pull["head"]["sha"]).decode()
    assert patched == f'select "Amount" as amount from {world.table}\n'


@pytest.mark.slow
@pytest.mark.parametrize(("new", "state"), [("other{}", "blocked"), ("src_part_{}", "waiting")])
def test_a_run_on_two_thousand_columns_goes_on_and_stays_readable(world, new, state):
    world.repository({"report.sql": f"select part_7 from {world.table}\n"})
    world.ingest(BEFORE | {f"part_{n}": "text" for n in range(2000)})
    run = world.drift(columns=BEFORE | {new.format(n): "text" for n in range(2000)})

    assert run["state"] == state
    assert len(run["changes"]) + len(run["choices"]) // 2 == 2000
    assert len(world.tidegate("show", world.run_id).stdout) < 8000
