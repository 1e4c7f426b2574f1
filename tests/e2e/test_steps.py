"""A contract pull request says what a person must do, and passes `tidegate check`."""

import subprocess

import pytest

from tests.support.world import eventually

MODEL = """\
{{ config(materialized='incremental', on_schema_change='fail') }}
select id, customer, amount, placed_on from landing.feed
"""


@pytest.mark.slow
def test_a_contract_names_its_steps_and_passes_the_check(world, tmp_path):
    files = {
        "dbt_project.yml": "name: shop\n",
        f"models/{world.name}.sql": MODEL,
        "export.sh": f"psql -c 'select amount from raw.{world.name}'\n",
    }
    repository = world.repository(files)
    world.change("--drop", "amount")
    for finding in world.awaiting("approval of the migrate")["findings"]:
        assert world.decide("waive", finding["id"], "--reason", "Never run.")["accepted"]
    assert world.decide("approve")["accepted"]  # which carries over to the contract
    run = world.awaiting("the merge of")

    [pull] = world.gitea.pull_requests(repository)
    drop = "drop column amount;"
    assert drop in pull["body"].partition("<details>")[0]
    assert "<summary>rollback.md</summary>" in pull["body"]
    assert drop in world.tidegate("show", world.run_id).stdout
    eventually(lambda: drop in world.jira.tickets()[0].description)

    clone, branch = tmp_path / "clone", run["pull_requests"][0]["branch"]
    login = f"http.extraHeader=Authorization: token {world.gitea.token}"
    address = f"{world.gitea.url}/{repository}.git"
    subprocess.run(["git", "-c", login, "clone", "-q", "-b", branch, address, clone], check=True)
    assert not (clone / "docs").exists()
    checked = world.tidegate("check", clone, "--base", "origin/main")
    assert checked.code == 0, checked.stdout + checked.stderr

    world.gitea.merge(repository, pull["number"])
    assert drop in world.awaiting("the old columns gone")["steps"][0]["command"]
