import pytest

from tidegate.clients.forges import forge_for
from tidegate.clients.http import new_http_client
from tidegate.config.settings import RepositorySettings


@pytest.fixture
def repository(github):
    name = github.create_repository({"a.sql": "select 1"})
    github.commit(name, {"a.sql": "select 2"}, new_branch="tidegate/fix")
    return name


@pytest.fixture
async def http():
    async with new_http_client() as client:
        yield client


@pytest.fixture
def connect(github, repository, http, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", github.token)
    monkeypatch.delenv("GITHUB_APP_PRIVATE_KEY", raising=False)
    usual = {"name": repository, "forge": "github", "url": github.url}
    return lambda **changes: forge_for(RepositorySettings(**usual | changes), http)


@pytest.fixture
def app(github, repository, github_app_key):
    return github.install_app(repository, github_app_key)
