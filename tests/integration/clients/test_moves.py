"""A renamed repository is followed on GitHub too, and a token never follows to another server."""

from datetime import UTC, datetime

import httpx
import pytest

from tidegate.clients.forges import forge_for
from tidegate.clients.git.analyzer import git_repository
from tidegate.clients.http import moved_within, new_http_client
from tidegate.config.settings import RepositorySettings
from tidegate.core.prose import paragraph


@pytest.mark.parametrize("as_app", [False, True])
async def test_github_follows_a_transfer(github, github_app_key, as_app, monkeypatch, tmp_path):
    monkeypatch.setenv("GITHUB_TOKEN", github.token)
    old = github.create_repository({"a.sql": "select 1"})
    first = github.branches(old)["main"]
    github.commit(old, {"b.sql": "select 1"})
    base = github.commit(old, {"c.sql": "select 1"})
    release = github.commit(old, {"d.sql": "select 1"}, new_branch="release")
    entry = {"name": old, "forge": "github", "url": github.url}
    settings = github.install_app(old, github_app_key) if as_app else entry
    github.hub.rename_repository(old, "other/models")

    async with new_http_client() as http:
        forge = forge_for(RepositorySettings(**settings), http)
        git = git_repository(forge, tmp_path)
        await forge.check()
        commit = git.commit(base, {"a.sql": b"select 2"}, "Fix", datetime.now(UTC))
        assert git.push("fix", commit, None)
        pull = await forge.create_pull_request("fix", "main", "Fix", (paragraph("Why."),))
        assert await forge.find_pull_requests("fix", "main") == (pull,)
        await forge.retarget(pull.number, "release")
        assert await forge.pull_request_and_base(pull.number) == (pull, "release")
        assert await forge.pull_request_and_base(pull.number + 1) is None

    assert (git.descends_from(release, first), git.descends_from(base, release)) == (True, False)
    assert (git.is_our_commit(commit), git.is_our_commit(base)) == (True, False)


@pytest.mark.parametrize(
    ("location", "followed"),
    [
        ("/api/repos/new", "https://forge.example/api/repos/new"),
        ("/login", None),
        ("http://forge.example/api/repos/new", None),
        ("https://forge.example.other.example/api/repos/new", None),
    ],
)
def test_only_a_redirect_within_the_api_is_followed(location, followed):
    transport = httpx.MockTransport(lambda _: httpx.Response(301, headers={"Location": location}))
    with httpx.Client(transport=transport) as http:
        response = http.get("https://forge.example/api/repos/old")
    assert moved_within("https://forge.example/api", response) == followed
