"""Giving a ticket to an owner, on both of Jira's deployments."""

import pytest

from tests.fakes.faults import Match
from tidegate.clients.assignees import assign_to_owner
from tidegate.clients.datahub import DataHubClient, DataHubReader
from tidegate.clients.http import new_http_client
from tidegate.clients.jira import JiraClient
from tidegate.config.integrations import IdentitySettings
from tidegate.config.settings import DataHubSettings
from tidegate.core.prose import paragraph

both = pytest.mark.parametrize("jira", ["cloud", "datacenter"], indirect=True)


@pytest.fixture
async def assign(jira, datahub, monkeypatch):
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", datahub.token)
    async with new_http_client() as http:
        client, settings = JiraClient(jira.settings, http), DataHubSettings(url=datahub.url)
        catalog = DataHubReader(DataHubClient(settings, http), settings)
        ticket = await client.create_ticket("tg-1", "Retire", (paragraph("Unused"),))

        async def assignee(*owners, **identities):
            await assign_to_owner(
                client, ticket.id, catalog, owners, IdentitySettings(**identities)
            )
            return jira.tickets()[0].assignee

        yield assignee


def person(datahub, name, **details):
    return datahub.user(datahub.unique(name), email=f"{name}@example.com", **details)


@both
async def test_a_user_comes_before_a_group_and_a_persons_choice_stays(jira, datahub, assign):
    team = datahub.group(datahub.unique())
    person(datahub, "ada", groups=[team])
    zoe = person(datahub, "zoe")
    jira.user("ada", "ada@example.com")
    jira.user("namesake", "zoe@example.com.au")
    jira.user("zoe", "Zoe@example.com")

    assert [await assign(team, zoe), await assign(team, zoe)] == ["zoe", "zoe"]
    assert len(jira.faults.requests(Match(method="PUT"))) == 1
    jira.tracker.issues[0].assign(None, {"accountId": "zoe", "name": "zoe"})
    assert await assign(team, zoe) is None


@both
async def test_owners_whom_jira_will_not_take_are_passed_over(jira, datahub, assign):
    team = datahub.group(datahub.unique())
    left, unknown = person(datahub, "left"), person(datahub, "unknown")
    barred = person(datahub, "barred")
    member = person(datahub, "member", groups=[team])
    jira.user("left", "left@example.com", assignable=False)
    jira.user("member", "member@example.com")
    listed = {"gone": barred}

    assert await assign(left, unknown, barred, team, jira=listed, by_email=False) is None
    assert await assign(left, unknown, barred, jira=listed) is None
    assert await assign(left, barred, team, jira=listed | {"member": member}) == "member"


async def test_cloud_finds_an_account_whose_address_it_hides(jira, datahub, assign):
    jira.user("ada", "ada@example.com", hides_email=True)
    assert await assign(person(datahub, "ada")) == "ada"
