"""Logging in as a GitHub App, on the stand-in."""

import asyncio

import pytest

from tidegate.clients.git.analyzer import git_repository
from tidegate.core.errors import SetupError


async def test_threads_and_the_loop_share_one_token_until_it_is_old_or_revoked(
    github, connect, app, tmp_path, monkeypatch
):
    def tokens_issued():
        return len(github.requests(path="/access_tokens"))

    forge = connect(**app)
    head = git_repository(forge, tmp_path).head
    threads = [asyncio.to_thread(forge.git_authorization) for _ in range(3)]
    await asyncio.gather(forge.check(), asyncio.to_thread(head, "main"), *threads)
    assert tokens_issued() == 1

    github.hub.grants.clear()
    monkeypatch.setattr("tidegate.clients.forges.github_api._RENEW_AFTER_SECONDS", -1)
    assert (await forge.create_pull_request("tidegate/fix", "main", "Rename", ())).number == 1
    assert tokens_issued() == 2

    assert await asyncio.to_thread(head, "main")
    assert tokens_issued() == 3


async def test_the_key_may_be_saved_in_any_way(connect, app, monkeypatch):
    file = app["private_key_file"]
    pem = file.read_text()
    for encoding in ("utf-8-sig", "utf-16"):
        file.write_bytes(pem.replace("\n", "\r\n").encode(encoding))
        assert await connect(**app).base_branch() == "main"
    file.unlink()
    monkeypatch.setenv("GITHUB_APP_PRIVATE_KEY", pem.replace("\n", "\\n"))
    assert await connect(**app).base_branch() == "main"


async def test_faults_of_the_app_are_named(github, connect, app, tmp_path):
    (tmp_path / "public.pem").write_bytes(github.hub.app.public_key)
    (tmp_path / "token").write_text(github.token)
    github.hub.app.permissions["pull_requests"] = "read"
    for changes, message in [
        ({}, "lacks the permission Pull requests: write"),
        ({"app_id": 43}, "did not accept the key in .*app.pem for the App 43"),
        ({"name": "acme/other"}, "not installed on a repository acme/other"),
        ({"private_key_file": None}, "no private key .* in GITHUB_APP_PRIVATE_KEY"),
        ({"private_key_file": tmp_path / "public.pem"}, "no unencrypted RSA private key"),
        ({"private_key_file": tmp_path / "token"}, "no unencrypted RSA private key"),
    ]:
        with pytest.raises(SetupError, match=message):
            await connect(**app | changes).check()
