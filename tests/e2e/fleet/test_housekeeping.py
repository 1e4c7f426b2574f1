import asyncio
import os

from tidegate.clients.forges import forge_for
from tidegate.clients.git.analyzer import git_repository
from tidegate.clients.http import new_http_client
from tidegate.config.settings import RepositorySettings
from worker import metrics
from worker.git_cache import trim_git_cache


async def test_the_largest_goes_once_nothing_runs_and_is_fetched_again(
    gitea, tmp_path, monkeypatch
):
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    cache, contents = tmp_path / "git", (os.urandom(400_000), b"small")
    names = [gitea.create_repository({"file": content}) for content in contents]

    async def read_all():
        async with new_http_client() as http:
            forges = [forge_for(RepositorySettings(name=n, url=gitea.url), http) for n in names]
            gits = [git_repository(forge, tmp_path) for forge in forges]
            return tuple(git.read(git.head("main"), "file") for git in gits)

    assert await read_all() == contents
    await trim_git_cache(cache, 1_000_000)
    with metrics.ACTIVITIES_RUNNING.labels("runs").track_inprogress():
        trimming = asyncio.create_task(trim_git_cache(cache, 300_000))
        await asyncio.wait([trimming], timeout=0.5)
        assert len(list(cache.iterdir())) == 2
    await trimming

    [left] = cache.iterdir()
    assert sum(file.stat().st_size for file in left.rglob("*") if file.is_file()) < 300_000
    assert await read_all() == contents
