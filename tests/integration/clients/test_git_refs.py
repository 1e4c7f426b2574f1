import asyncio

import httpx
import pytest

from activities.forge_limiter import ForgeLimiter
from tidegate.clients import tally
from tidegate.clients.forges.forge import forge_for
from tidegate.clients.git.refs import read_heads
from tidegate.config.settings import RepositorySettings
from tidegate.core.errors import OutcomeUnknown, Unavailable

MAIN = b"003d" + b"1" * 40 + b" refs/heads/main\n"


async def test_only_the_branches_asked_for_are_read(gitea, monkeypatch):
    name = gitea.create_repository({"a.sql": "1"})
    gitea.commit(name, {"a.sql": "2"}, new_branch="caf\u00e9/2")
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    outcomes = []
    monkeypatch.setattr(tally, "listeners", [lambda _, outcome: outcomes.append(outcome)])
    async with httpx.AsyncClient() as http:
        forge = forge_for(RepositorySettings(name=name, url=gitea.url), http)
        assert await read_heads(http, forge, ["main", "caf\u00e9/2"]) == gitea.branches(name)
        assert await read_heads(http, forge, ["mai", "gone"]) == {}
        monkeypatch.setenv("GITEA_TOKEN", "expired")
        assert await read_heads(http, forge, ["main"]) is None
    assert outcomes == ["ok", "ok"]  # git, which is asked next, counts its own failure


@pytest.mark.parametrize(
    "answer",
    [b"", MAIN, MAIN[:-3], MAIN + b"00", b"0000" + MAIN, b"0002", b"0008ERR 0000", b"<html>"],
)
async def test_an_answer_that_is_not_whole_says_nothing(answer, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", "token")
    wire = httpx.MockTransport(lambda _: httpx.Response(200, content=answer))
    async with httpx.AsyncClient(transport=wire) as http:
        forge = forge_for(RepositorySettings(name="a/b", url="https://forge.invalid"), http)
        assert await read_heads(http, forge, ["main"]) is None


async def test_a_create_goes_before_waiting_pushes_and_never_waits_into_doubt():
    turns, done = ForgeLimiter("a/b"), asyncio.Event()

    async def hold(turn):
        async with turn:
            await done.wait()

    held = [asyncio.create_task(hold(turns.to_push())) for _ in range(20)]
    await asyncio.sleep(0)
    async with turns.to_create(patience=0.01):
        with pytest.raises(Unavailable, match="Many runs") as refusal:
            await hold(turns.to_create(patience=0.01))
    assert not isinstance(refusal.value, OutcomeUnknown)
    done.set()
    await asyncio.gather(*held)
