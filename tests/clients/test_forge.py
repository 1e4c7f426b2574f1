"""What every forge must do, on real Gitea."""

import asyncio

import pytest

from tidegate.clients.forge import forge_for
from tidegate.clients.http import new_http_client
from tidegate.config.settings import RepositorySettings
from tidegate.errors import Refused, SetupError
from tidegate.model.prose import Listing, paragraph

BASE, BRANCH = "release/1", "tidegate/rename"
BODY = (paragraph("Renamed"),)


@pytest.fixture
def host(gitea):
    return gitea


@pytest.fixture
def repository(host):
    name = host.create_repository({"a.sql": "select 1"}, branch=BASE)
    host.commit(name, {"a.sql": "select 2"}, branch=BASE, new_branch=BRANCH)
    return name


@pytest.fixture
async def connect(host, repository, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", host.token)
    usual = {"name": repository, "url": host.url}
    async with new_http_client() as http:
        yield lambda **changes: forge_for(RepositorySettings(**usual | changes), http)


@pytest.fixture
def forge(connect):
    return connect()


async def test_a_pull_request_is_made_once_and_found_in_every_state(host, repository, forge):
    assert await forge.base_branch() == BASE
    assert await forge.find_pull_requests(BRANCH, BASE) == ()
    first = await forge.create_pull_request(BRANCH, BASE, "Rename", BODY)
    assert await forge.create_pull_request(BRANCH, BASE, "Rename", BODY) == first
    closed = await forge.ensure_closed(first.number)
    assert closed.state == "closed"
    assert await forge.ensure_closed(first.number) == closed

    second = await forge.create_pull_request(BRANCH, BASE, "Rename", BODY)
    host.merge(repository, second.number)
    merged = await forge.ensure_closed(second.number)
    assert (merged.state, merged.merged_by) == ("merged", host.human)
    assert merged.merge_commit == host.branches(repository)[BASE]

    host.call("DELETE", f"/repos/{repository}/branches/{BRANCH}", also=(404,))
    assert await forge.find_pull_requests(BRANCH, BASE) == (closed, merged)


async def test_duplicates_are_found_across_pages(host, repository, forge, monkeypatch):
    monkeypatch.setattr("tidegate.clients.gitea._PAGE_SIZE", 1)
    host.commit(repository, {"b.sql": "select 3"}, branch=BASE, new_branch=f"{BRANCH}-2")
    creates = (forge.create_pull_request(BRANCH, BASE, "Rename", BODY) for _ in range(3))
    numbers = {pull.number for pull in await asyncio.gather(*creates)}
    await forge.create_pull_request(f"{BRANCH}-2", BASE, "Another", BODY)
    assert [pull.number for pull in await forge.find_pull_requests(BRANCH, BASE)] == sorted(numbers)


async def test_descriptions_and_comments_converge(host, repository, forge):
    number = (await forge.create_pull_request(BRANCH, BASE, "Rename", BODY)).number
    await forge.ensure_description(number, "x\n" * 300, (Listing("line\n" * 50_000),))
    [stored] = host.pull_requests(repository)
    assert stored["title"].endswith("…")
    assert stored["body"].endswith("left out for length.)")

    await asyncio.gather(*(forge.ensure_comment(number, "plan", BODY) for _ in range(3)))
    [ours] = host.comments(repository, number)
    host.call("POST", f"/repos/{repository}/issues/{number}/comments", json={"body": ours})
    await forge.ensure_comment(number, "plan", (paragraph("Changed"),))
    await forge.ensure_comment(number, "plan -->", (paragraph("Other"),))
    endings = [text.split()[-1] for text in host.comments(repository, number)]
    assert endings == ["Changed", "Renamed", "Other"]


async def test_text_closes_no_issue_and_mentions_nobody(host, repository, forge):
    issue = host.call("POST", f"/repos/{repository}/issues", json={"title": "Unrelated"}).json()
    text = f"closes #1, fixes {repository}#1, closes {issue['html_url']} @{host.human} [[a]] :id:"
    pull = await forge.create_pull_request(BRANCH, BASE, text, (paragraph(text),))
    host.merge(repository, pull.number)

    assert host.call("GET", f"/repos/{repository}/issues/1").json()["state"] == "open"
    [stored] = host.pull_requests(repository)
    request = {"Text": stored["body"], "Mode": "comment", "Context": f"/{repository}"}
    rendered = host.call("POST", "/markdown", json=request).text
    assert "closes" in rendered
    assert "<a " not in rendered
    assert "emoji" not in rendered


async def test_faults_of_the_setup_are_named(host, repository, connect, monkeypatch):
    assert repository in await connect().check()
    with pytest.raises(SetupError, match="has no branch 'trunk'"):
        await connect(branch="trunk").check()
    with pytest.raises(SetupError, match="is empty"):
        await connect(name=host.create_repository({})).check()
    with pytest.raises(SetupError, match="no repository acme/absent"):
        await connect(name="acme/absent").find_pull_requests(BRANCH, BASE)
    with pytest.raises(Refused, match="404"):
        await connect().pull_request(99)
    monkeypatch.setenv("GITEA_TOKEN", "expired")
    with pytest.raises(SetupError, match="Put a valid one in GITEA_TOKEN"):
        await connect().find_pull_requests(BRANCH, BASE)
