"""A whole drift run on the GitHub stand-in, logged in as an App."""


def test_a_rename_is_repaired_through_github(world, github, github_app_key, monkeypatch):
    monkeypatch.delenv("GITHUB_APP_PRIVATE_KEY", raising=False)
    del world.config["jira"]
    repository = github.create_repository({"report.sql": world.report})
    entry = github.install_app(repository, github_app_key)
    world.config["repositories"].append(entry | {"dialect": "postgres"})

    assert world.drift()["state"] == "waiting"

    [pull] = github.pull_requests(repository)
    assert "report.sql" in pull["body"]
    assert github.read(repository, "report.sql", pull["head"]).decode() == world.fixed
    assert world.decide("approve")["accepted"]
    github.merge(repository, pull["number"])
    run = world.ended()

    assert (run["state"], run["pull_requests"][0]["landed"]) == ("completed", "unchanged")
    assert world.incidents() == ["RESOLVED"]
    assert len(github.requests(path="/access_tokens")) == 1
