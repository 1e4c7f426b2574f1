"""Gives a Jira ticket to one of a table's owners in DataHub."""

from collections.abc import Sequence

from tidegate.clients.datahub import DataHubReader
from tidegate.clients.jira import JiraClient
from tidegate.config.integrations import IdentitySettings
from tidegate.core.urns import entity_type

_MOST_TRIED = 20


async def assign_to_owner(
    jira: JiraClient,
    ticket_id: str,
    catalog: DataHubReader,
    owners: Sequence[str],
    identities: IdentitySettings,
) -> bool:
    """Assign the ticket to the first owner whom Jira accepts: users, then members of groups.

    A ticket that anybody has assigned before stays as it is. False if no owner would do.
    """
    if await jira.was_assigned(ticket_id):
        return True
    named = await catalog.members(each for each in owners if entity_type(each) == "corpuser")
    users = [*sorted(named), *sorted(await catalog.members(owners) - named)]
    listed = {user: account for account, user in identities.jira.items()}
    # However large a group is, its listed members are tried.
    tried = [each for number, each in enumerate(users) if number < _MOST_TRIED or each in listed]
    profiles = await catalog.client.read_values(tried, "corpUserInfo")
    for user in tried:
        account, email = listed.get(user), profiles[user]["corpUserInfo"].get("email")
        if account is None and email and identities.by_email:
            found = await jira.assignable_account(ticket_id, email)
            account = found if found and not identities.listed("jira", found) else None
        if account and await jira.ensure_assignee(ticket_id, account):
            return True
    return False
