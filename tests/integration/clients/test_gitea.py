"""What is particular to Gitea: token scopes, access levels and forks."""

import uuid

import httpx
import pytest

from tidegate.clients.forges.gitea import Gitea
from tidegate.clients.http import new_http_client
from tidegate.config.settings import RepositorySettings
from tidegate.core.errors import SetupError
from tidegate.core.prose import paragraph


@pytest.fixture
def repository(gitea):
    return gitea.create_repository({"a.sql": "select 1"})


@pytest.fixture
async def forge(gitea, repository, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    async with new_http_client() as http:
        yield Gitea(RepositorySettings(name=repository, url=f"{gitea.url}/api/v1"), http)


async def test_check_asks_for_exactly_the_rights_that_are_needed(
    gitea, repository, forge, monkeypatch
):
    name, password = f"bot-{uuid.uuid4().hex[:8]}", uuid.uuid4().hex
    account = {"username": name, "password": password, "email": f"{name}@example.com"}
    gitea.call("POST", "/admin/users", json={**account, "must_change_password": False})

    def grant(access, *scopes):
        gitea.call("PUT", f"/repos/{repository}/collaborators/{name}", json={"permission": access})
        request = {"name": uuid.uuid4().hex, "scopes": scopes}
        url = f"{gitea.url}/api/v1/users/{name}/tokens"
        token = httpx.post(url, json=request, auth=(name, password)).json()["sha1"]
        monkeypatch.setenv("GITEA_TOKEN", token)

    for rights, message in [
        (("read", "all"), "may not push"),
        (("write", "read:repository", "write:issue"), "lacks the scope write:repository"),
        (("write", "write:repository"), "lacks the scope write:issue"),
    ]:
        grant(*rights)
        with pytest.raises(SetupError, match=message):
            await forge.check()

    grant("write", "write:repository", "write:issue")
    await forge.check()
    assert gitea.pull_requests(repository) == []
    gitea.commit(repository, {"a.sql": "select 2"}, new_branch="fix")
    pull = await forge.create_pull_request("fix", "main", "Rename", ())
    for _ in range(2):
        await forge.ensure_comment(pull.number, "plan", (paragraph("Renamed"),))
    assert len(gitea.comments(repository, pull.number)) == 1


async def test_a_forks_branch_of_the_same_name_is_not_ours(gitea, repository, forge):
    team = f"team-{uuid.uuid4().hex[:8]}"
    gitea.call("POST", "/orgs", json={"username": team})
    fork = gitea.call("POST", f"/repos/{repository}/forks", json={"organization": team}).json()
    for name in (repository, fork["full_name"]):
        gitea.commit(name, {"a.sql": name}, new_branch="fix")
    theirs = {"head": f"{team}:fix", "base": "main", "title": "Theirs"}
    gitea.call("POST", f"/repos/{repository}/pulls", json=theirs)

    assert await forge.find_pull_requests("fix", "main") == ()
    ours = await forge.create_pull_request("fix", "main", "Rename", ())
    assert await forge.find_pull_requests("fix", "main") == (ours,)
