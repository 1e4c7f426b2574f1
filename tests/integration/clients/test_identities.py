"""Which DataHub user an account stands for, and what the forge and Jira say that it did."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import ValidationError

from devstack.gitea import BOT
from tidegate.clients.datahub import DataHubClient
from tidegate.clients.datahub.reader import identify
from tidegate.clients.forges.gitea import Gitea
from tidegate.clients.http import new_http_client
from tidegate.clients.jira import JiraClient
from tidegate.config.integrations import IdentitySettings, JiraSettings
from tidegate.config.settings import DataHubSettings, RepositorySettings
from tidegate.core.errors import SetupError
from tidegate.core.prose import paragraph


@pytest.fixture
async def http():
    async with new_http_client() as http:
        yield http


async def test_an_account_is_known_by_the_table_or_by_one_users_address(datahub, http, monkeypatch):
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", datahub.token or "")
    client = DataHubClient(DataHubSettings(url=datahub.url), http)
    ada, twin, editor = (datahub.unique(name) for name in ("ada", "twin", "editor"))
    urn = datahub.user(ada)
    datahub.user(twin)
    datahub.user(f"{twin}-2", email=f"{twin.upper()}@example.com")
    datahub.user(editor, corpUserEditableInfo={"email": f"{editor}@elsewhere.example"})

    async def who(service, account, email, **settings):
        identities = IdentitySettings(gitea={"Listed": "grace"}, **settings)
        return await identify(client, identities, service, account, email)

    assert await who("gitea", "listed", f"{ada}@example.com") == "urn:li:corpuser:grace"
    assert await who("github", "listed", None) is None
    assert await who("slack", "U1", f"{ada.upper()}@Example.com") == urn
    assert await who("slack", "U1", f"{ada}@example.com", by_email=False) is None
    assert await who("sso", ada, None) is None
    assert await who("sso", ada, f"{ada}@example.co") is None
    assert await who("sso", twin, f"{twin}@example.com") is None
    odd = datahub.user(f"{ada}-odd", email=f"McAdam.{ada}@ExampleCorp.com")
    assert await who("sso", ada, f"mcadam.{ada}@examplecorp.com") == odd
    assert await who("sso", editor, f"{editor}@elsewhere.example") is None


@pytest.mark.parametrize(
    "table", [{"a": "urn:li:corpGroup:all"}, {"a": " "}, {"": "ada"}, {"a": "ada", "A": "grace"}]
)
def test_an_account_maps_to_exactly_one_user(table):
    with pytest.raises(ValidationError, match="account"):
        IdentitySettings(slack=table)


def test_one_status_cannot_both_approve_and_reject():
    jira = {"url": "https://jira.example", "project": "D", "deployment": "datacenter"}
    with pytest.raises(ValidationError, match="different statuses"):
        JiraSettings(**jira, approve_status="Done", reject_status="done")


async def test_only_a_persons_last_verdict_on_the_current_code_approves(gitea, http, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    monkeypatch.setattr("tidegate.clients.forges.gitea._PAGE_SIZE", 2)
    name = gitea.create_repository({"a.sql": "select 1"})
    head = gitea.commit(name, {"a.sql": "select 2"}, new_branch="fix")
    forge = Gitea(RepositorySettings(name=name, url=gitea.url), http)
    number = (await forge.create_pull_request("fix", "main", "Fix", (paragraph("Why"),))).number

    gitea.review(name, number)
    gitea.review(name, number, "REQUEST_CHANGES")
    assert await forge.approving_reviews(number) == ()
    approval = gitea.review(name, number)
    gitea.review(name, number, "COMMENT")
    [review] = await forge.approving_reviews(number)
    assert (review.id, review.account, review.commit) == (approval, gitea.human, head)

    dismissal = f"/repos/{name}/pulls/{number}/reviews/{approval}/dismissals"
    gitea.call("POST", dismissal, json={"message": "Not yet."})
    assert await forge.approving_reviews(number) == ()
    assert await forge.verified_email(gitea.human) is None


BOTH = ["writer", "team writer"]


@pytest.mark.parametrize(
    ("listed_teams", "as_writer", "as_admin"),
    [
        pytest.param(None, BOTH, BOTH, id="unprotected"),
        pytest.param(["read"], [], ["writer"], id="readers are listed"),
        pytest.param([], [], BOTH, id="no list", marks=pytest.mark.slow),
        pytest.param(["write"], [], BOTH, id="writers are listed", marks=pytest.mark.slow),
    ],
)
async def test_gitea_never_takes_a_reader_for_a_writer(
    gitea, http, monkeypatch, listed_teams, as_writer, as_admin
):
    organization = f"org-{uuid.uuid4().hex[:8]}"
    gitea.call("POST", "/orgs", json={"username": organization})
    name = f"{organization}/models"
    first = {"name": "models", "auto_init": True, "default_branch": "main"}
    gitea.call("POST", f"/orgs/{organization}/repos", json=first)
    gitea.commit(name, {"a.sql": "select 2"}, new_branch="fix")
    people = ("writer", "reader", "stranger", "team writer", "team reader", "former writer")
    account = {role: gitea.colleague(name) for role in people}
    collaborator = {role: f"/repos/{name}/collaborators/{account[role]}" for role in people}
    gitea.call("PUT", collaborator["reader"], json={"permission": "read"})
    gitea.call("DELETE", collaborator["stranger"])
    for role, code in (("team writer", "write"), ("team reader", "read")):
        gitea.call("DELETE", collaborator[role])
        team = {"name": code, "units_map": {"repo.code": code, "repo.pulls": "read"}}
        team |= {"permission": "read", "includes_all_repositories": True}
        made = gitea.call("POST", f"/orgs/{organization}/teams", json=team).json()
        gitea.call("PUT", f"/teams/{made['id']}/members/{account[role]}")
    if listed_teams is not None:
        rule = {"rule_name": "main", "enable_approvals_whitelist": bool(listed_teams)}
        rule["approvals_whitelist_teams"] = listed_teams
        gitea.call("POST", f"/repos/{name}/branch_protections", json=rule)
    pull = {"head": "fix", "base": "main", "title": "Fix"}
    gitea.call("POST", f"/repos/{name}/pulls", json=pull)
    for role in people:
        gitea.review(name, 1, by=account[role])
    gitea.call("DELETE", collaborator["former writer"])
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    forge = Gitea(RepositorySettings(name=name, url=gitea.url), http)

    async def writers(ours):
        gitea.call("PUT", f"/repos/{name}/collaborators/{BOT}", json={"permission": ours})
        reviews = {each.account: each.may_write for each in await forge.approving_reviews(1)}
        return [role for role in people if reviews[account[role]]]

    assert (await writers("write"), await writers("admin")) == (as_writer, as_admin)
    gitea.call("DELETE", f"/teams/{made['id']}")  # the readers, so that nothing is in doubt
    assert await writers("write") == BOTH


@pytest.mark.parametrize("jira", ["cloud", "datacenter"], indirect=True)
async def test_the_changelog_says_who_moved_a_ticket(jira, http, monkeypatch):
    monkeypatch.setattr("tidegate.clients.jira.api._PAGE_SIZE", 2)
    client = JiraClient(jira.settings, http)
    ticket = await client.create_ticket("tg-1", "Fix", (paragraph("Why"),))
    jira.move("In Progress", "ada", "ada@example.com")
    jira.move("To Do", "")  # by nobody, as after an import
    jira.move("Done", "grace")

    first, last = await client.transitions(ticket.id)

    verified = "ada@example.com" if jira.tracker.cloud else None
    assert (first.status, first.account, first.email) == ("In Progress", "ada", verified)
    assert (last.status, last.account, last.email) == ("Done", "grace", None)
    assert abs(datetime.now(UTC) - last.at) < timedelta(minutes=5)


async def test_a_misspelt_status_is_found_before_a_run_waits_for_it(jira, http):
    settings = jira.settings.model_copy(update={"approve_status": "In Progres"})
    with pytest.raises(SetupError, match=r"approve_status.*In Progress"):
        await JiraClient(settings, http).check()
