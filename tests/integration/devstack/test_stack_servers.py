import pytest
from temporalio.client import Client

from tidegate.core.errors import Refused


async def test_temporal_serves_its_namespace(temporal):
    client = await Client.connect(temporal.address)
    assert (await client.count_workflows("WorkflowId = 'none'")).count == 0


def test_a_person_commits_merges_and_closes(gitea):
    repository = gitea.create_repository({"a.sql": "select 1\n", "old.sql": b"\xff"})
    head = gitea.commit(repository, {"a.sql": "select 2\n", "old.sql": None}, new_branch="fix")
    gitea.commit(repository, {"b.sql": "select 3\n"}, new_branch="other")
    for branch in ("fix", "other"):
        proposal = {"head": branch, "base": "main", "title": branch}
        gitea.call("POST", f"/repos/{repository}/pulls", json=proposal)
    assert gitea.branches(repository)["fix"] == head

    gitea.close(repository, 2)
    landed = gitea.merge(repository, 1, "squash")

    assert gitea.branches(repository)["main"] == landed
    assert gitea.read(repository, "a.sql") == b"select 2\n"
    assert gitea.read(repository, "old.sql") is None
    assert [found["merged"] for found in gitea.pull_requests(repository)] == [True, False]
    assert gitea.comments(repository, 1) == []
    with pytest.raises(Refused, match="does not merge"):
        gitea.merge(repository, 2)
