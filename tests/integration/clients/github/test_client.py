"""What is particular to GitHub, on the stand-in or on scripted answers."""

import time

import httpx
import pytest
from pydantic import ValidationError

from tidegate.clients.forges.github import GitHub
from tidegate.clients.forges.github_api import addresses
from tidegate.config.settings import RepositorySettings, Settings
from tidegate.core.errors import OutcomeUnknown, Refused, SetupError, Unavailable
from tidegate.core.prose import paragraph

PULL = ("tidegate/fix", "main", "Rename", ())


@pytest.fixture
def scripted(monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "token")
    settings = RepositorySettings(name="a/b", forge="github", url="https://forge.invalid")
    return lambda answer: GitHub(settings, httpx.AsyncClient(transport=httpx.MockTransport(answer)))


@pytest.mark.parametrize(
    ("site", "api"),
    [
        ("https://github.com", "https://api.github.com"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com"),
        ("https://git.example.com:8443", "https://git.example.com:8443/api/v3"),
    ],
)
def test_either_address_gives_both(site, api):
    assert addresses(site) == addresses(api) == (site, api)


def test_settings():
    plain = RepositorySettings(name="a/b", forge="github")
    assert (plain.url, plain.token_env) == ("https://github.com", "GITHUB_TOKEN")
    settings = Settings(repositories=[{"name": "a/b", "forge": "github", "app_id": 1}])
    assert "GITHUB_APP_PRIVATE_KEY" in [secret.variable for secret in settings.secrets]
    for keys, message in [
        ({}, "url"),
        ({"url": "https://forge.invalid", "app_id": 1}, "names a GitHub App"),
        ({"forge": "github", "private_key_file": "app.pem"}, "needs `app_id`"),
    ]:
        with pytest.raises(ValidationError, match=message):
            RepositorySettings(name="a/b", **keys)


@pytest.mark.parametrize(
    ("status", "headers", "message", "seconds"),
    [
        (403, {"Retry-After": "90"}, "", 90),
        (429, {"Retry-After": "90"}, "", 90),
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "946685100"}, "", 300),
        (429, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1"}, "", 1),
        (403, {"X-RateLimit-Remaining": "7"}, "You have exceeded a secondary rate limit", 60),
        (429, {}, "", 60),
    ],
)
async def test_a_rate_limit_says_how_long_to_wait(scripted, status, headers, message, seconds):
    headers = headers | {"Date": "Sat, 01 Jan 2000 00:00:00 GMT"}
    forge = scripted(lambda _: httpx.Response(status, headers=headers, json={"message": message}))
    with pytest.raises(Unavailable) as raised:
        await forge.create_pull_request(*PULL)
    assert (type(raised.value), raised.value.retry_after) == (Unavailable, seconds)


async def test_a_rate_limit_is_never_taken_for_a_missing_right(github, connect):
    forge = connect()
    github.fail(path="git-receive-pack", status=403, retry_after=90)
    with pytest.raises(Unavailable, match="rate limit"):
        await forge.check()
    github.hub.limited_until = time.time() + 3000
    with pytest.raises(Unavailable) as raised:
        await forge.pull_request(1)
    assert raised.value.retry_after == pytest.approx(3000, abs=60)
    assert len(github.requests(path="/pulls/1")) == 1


@pytest.mark.parametrize(
    "link",
    [
        "https://other.invalid/api/v3/x",
        "http://forge.invalid/api/v3/x",
        "https://forge.invalid.other.invalid/api/v3/x",
        "https://forge.invalid/api/v3/../../x",
    ],
)
async def test_paging_never_leaves_the_api(scripted, link):
    own, asked = "https://forge.invalid/api/v3/repositories/5/pulls/1/reviews?page=2", []

    def answer(request):
        asked.append(str(request.url))
        following = own if len(asked) == 1 else link
        return httpx.Response(200, json=[], headers={"Link": f'<{following}>; rel="next"'})

    with pytest.raises(SetupError, match="another address"):
        await scripted(answer).approving_reviews(1)
    assert asked[1:] == [own]


async def test_only_a_duplicate_is_answered_with_the_existing_pull_request(
    github, repository, connect
):
    forge = connect()
    github.fail(method="POST", path="/pulls", status=502, lose_reply=True)
    with pytest.raises(OutcomeUnknown):
        await forge.create_pull_request(*PULL)
    pull = await forge.create_pull_request(*PULL)
    assert (pull.number, pull.state, pull.merge_commit) == (1, "open", None)
    await forge.ensure_description(1, "Rename", ())
    assert github.requests(method="PATCH") == []

    github.merge(repository, 1)
    with pytest.raises(Refused, match="No commits between"):
        await forge.create_pull_request(*PULL)


async def test_dismissed_reviews_and_those_of_deleted_accounts_do_not_count(
    github, repository, connect
):
    forge = connect()
    await forge.create_pull_request(*PULL)
    pull = github.pull(repository, 1)
    for login, state in [("a", "APPROVED"), ("a", "DISMISSED"), ("b", "APPROVED")]:
        github.hub.review(pull, login, state)
    pull.reviews.append(pull.reviews[-1] | {"id": 99, "user": None})
    assert [review.account for review in await forge.approving_reviews(1)] == ["b"]

    github.hub.public_emails |= {"b": "b@example.com"}
    assert await forge.verified_email("b") is None, "an Enterprise Server verifies no address"


async def test_only_some_roles_may_write(github, repository, connect):
    forge = connect()
    await forge.create_pull_request(*PULL)
    roles = ("read", "triage", "write", "maintain", "admin")
    github.hub.repositories[repository].roles |= {role: role for role in roles}
    for login in (*roles, "stranger"):
        github.hub.review(github.pull(repository, 1), login, "APPROVED")
    writers = [each.account for each in await forge.approving_reviews(1) if each.may_write]
    assert writers == ["write", "maintain", "admin"]


@pytest.mark.parametrize("url", ["https://github.com", "https://acme.ghe.com"])
async def test_githubs_own_hosts_vouch_for_a_public_address(url, monkeypatch):
    def answer(request):
        known = request.url.path == "/users/b"
        return httpx.Response(200 if known else 404, json={"email": "b@example.com"})

    monkeypatch.setenv("GITHUB_TOKEN", "token")
    settings = RepositorySettings(name="a/b", forge="github", url=url)
    forge = GitHub(settings, httpx.AsyncClient(transport=httpx.MockTransport(answer)))
    assert [await forge.verified_email(login) for login in "ab"] == [None, "b@example.com"]


async def test_a_workflows_token_leaves_peoples_comments_alone(
    github, repository, connect, monkeypatch
):
    monkeypatch.setenv("GITHUB_TOKEN", github.issue("github-actions[bot]"))
    forge = connect()
    await forge.create_pull_request(*PULL)
    await forge.ensure_comment(1, "plan", (paragraph("Old"),))
    github.hub.comment(github.pull(repository, 1), github.human, github.comments(repository, 1)[0])
    await forge.ensure_comment(1, "plan", (paragraph("New"),))
    assert [text.split()[-1] for text in github.comments(repository, 1)] == ["New", "Old"]


async def test_check_names_the_missing_right(github, repository, connect, monkeypatch):
    for rights, message in [
        ({"contents": "read"}, "may not push"),
        ({"pull_requests": None}, "does not permit GET .*/pulls"),
    ]:
        monkeypatch.setenv("GITHUB_TOKEN", github.issue(github.bot, **rights))
        with pytest.raises(SetupError, match=message):
            await connect().check()
    github.hub.repositories[repository].archived = True
    with pytest.raises(SetupError, match="read-only"):
        await connect().check()
