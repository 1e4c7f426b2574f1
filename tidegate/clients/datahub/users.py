"""Reads whether DataHub still has a user, and lets them act."""

from tidegate.clients.datahub.client import DataHubClient
from tidegate.core.urns import short_name

_ASPECTS = ("corpUserKey", "corpUserInfo", "corpUserStatus", "status")


async def why_barred(datahub: DataHubClient, urn: str) -> str | None:
    """Say why a user may not act, with the remedy, or return None if they may.

    A hard delete leaves no trace, so a user whom DataHub never had is barred as well.
    """
    user, name = (await datahub.read_values([urn], *_ASPECTS))[urn], short_name(urn)
    if not any(user.values()):
        return f"DataHub has no user {name}. Check the name, or have the user added there."
    if user["status"].get("removed"):
        return f"{name} is removed in DataHub. An administrator there can restore the user."
    suspended = user["corpUserStatus"].get("status") == "SUSPENDED"
    if suspended or not user["corpUserInfo"].get("active", True):
        return f"{name} is suspended in DataHub. An administrator there can activate the user."
    return None
