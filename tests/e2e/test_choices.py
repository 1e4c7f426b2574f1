"""A dropped column's choices, from the offer to the record."""

import pytest

from tests.support.world import BEFORE, eventually

pytestmark = pytest.mark.slow
MART = "models/mart.sql"
DROPPED = {name: kind for name, kind in BEFORE.items() if name != "amount"}


def choose(world, *flags, user=None):
    who = ("--as", user or world.owner)
    return world.tidegate("drift", world.urn, "--drop", "amount", *flags, *who, "--wait", "--json")


def dbt_project(world, clause=""):
    schema, table = world.report.split("from ")[1].split()[0].split(".")[-2:]
    source = f"{{{{ source('{schema}', '{table}') }}}}"
    columns = "    columns:\n    - name: id\n    - name: amount\n      tests: [not_null]\n"
    return {
        "dbt_project.yml": "name: shop\n",
        "models/s.yml": f"sources:\n- name: {schema}\n  tables:\n  - name: {table}\n{columns}",
        "models/stg.sql": f"select id, amount from {source}\n",
        MART: f"select id, amount from {{{{ ref('stg') }}}}{clause}\n",
    }


def on_the_branch(world, repository, run, path):
    return world.gitea.read(repository, path, run["pull_requests"][0]["branch"]).decode()


def test_a_choice_is_offered_changed_merged_and_recorded(world, jira):
    repository = world.repository(dbt_project(world))
    run = world.drift(columns=DROPPED)
    assert (run["pull_requests"], run["open_findings"]) == ([], 2)
    assert [each["way"] for each in run["offers"] if each["command"]] == ["remove", "null", "value"]
    shown = world.tidegate("show", world.run_id, "--diff").stdout
    for text in (shown, str(jira.tickets()[0].description)):
        assert "cast(null as numeric) as amount" in text
        assert "--drop amount --remove amount" in text

    assert "neither an owner" in choose(world, "--remove", "amount", user=world.user("eve")).stdout
    assert "does not fit" in choose(world, "--fill", "amount:'none'").json["refusal"]
    removed = choose(world, "--remove", "amount").json
    assert removed["run_id"] == world.run_id
    assert "amount" not in on_the_branch(world, repository, removed, MART)
    assert world.decide("approve", "--as", world.owner)["accepted"]

    filled = choose(world, "--fill", "amount:0").json
    assert (filled["approval"], len(filled["pull_requests"])) == (None, 1)
    assert "cast(0 as numeric)" in on_the_branch(world, repository, filled, "models/stg.sql")
    assert "amount" in on_the_branch(world, repository, filled, MART)
    said = "chose to fill amount with 0"
    eventually(lambda: said in world.gitea.pull_requests(repository)[0]["body"])
    assert world.decide("approve", "--as", world.owner)["accepted"]
    world.gitea.merge(repository, 1)

    assert (world.ended()["state"], world.incidents()) == ("completed", ["RESOLVED"])
    assert said in world.documents()[0]["contents"]["text"]
    assert world.tidegate("audit", "verify", world.run_id, "--json").json["valid"]


def test_removal_waits_until_the_column_is_only_passed_on(world):
    repository = world.repository(dbt_project(world, " where amount > 0"))
    world.drift(columns=DROPPED)
    assert "A filter" in choose(world, "--remove", "amount").json["refusal"]

    world.gitea.commit(repository, {MART: dbt_project(world)[MART]})
    world.until(lambda run: run["offers"][0]["command"])
    choose(world, "--remove", "amount")
    world.decide("approve")
    world.gitea.merge(repository, 1)

    assert world.ended()["state"] == "completed"
    assert b"amount" not in world.gitea.read(repository, MART)
