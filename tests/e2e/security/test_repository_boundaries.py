"""A repository gets neither the worker's secrets nor another repository's names and code."""

import pytest

from tidegate.clients.sandbox import Sandbox
from tidegate.clients.sandbox.protection import Protection


def sandbox_check(world):
    checks = world.tidegate("doctor", "--json").json["checks"]
    (check,) = (each for each in checks if each["name"] == "Sandbox")
    return check


def test_verify_cannot_read_a_token_file_and_doctor_speaks_for_the_worker(world, monkeypatch):
    if Sandbox().protection != Protection.BUBBLEWRAP:
        pytest.skip("bubblewrap does not work here")
    token = world.folder / "webhook.token"
    token.write_text("made-up-token")
    world.config["service"] = {"webhook_token_file": str(token)}
    repository = world.repository(verify=["sh", "-c", '! grep -q made-up "$0"', str(token)])
    assert sandbox_check(world)["detail"].startswith("No worker is up to ask.")

    world.drift()

    assert "`verify` command passed" in world.gitea.pull_requests(repository)[0]["body"]
    monkeypatch.setenv("TIDEGATE_WORKER__SANDBOX", "false")  # for the doctor alone
    check = sandbox_check(world)
    assert (check["status"], "bubblewrap hides" in check["detail"]) == ("ok", True)


def test_a_changes_pull_request_tells_nothing_of_another_repository(world, jira):
    starred = f"select * from raw.{world.name}\n"
    public = world.repository({"all.sql": starred, "report.sql": world.report})
    private = world.repository({"layoffs/all.sql": starred, "layoffs/plan.sql": world.report})
    world.change("--rename", "amount:amount_eur")
    assert world.decide("approve")["accepted"]
    world.until(lambda run: len(run["pull_requests"]) == 2)

    body = world.gitea.pull_requests(public)[0]["body"].replace("\\", "")
    assert f"{public}:report.sql:1" in body
    assert "another repository" in body
    assert (private in body, "layoffs" in body) == (False, False)
    assert "layoffs" in jira.tickets()[-1].description
