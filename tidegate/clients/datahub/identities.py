"""Finds the DataHub user behind an account on another service."""

from tidegate.clients.datahub import DataHubClient
from tidegate.config.identities import IdentityService, IdentitySettings


async def identify(
    datahub: DataHubClient,
    identities: IdentitySettings,
    service: IdentityService,
    account: str,
    email: str | None,
) -> str | None:
    """Return the account's corpuser URN, from [identities] or by its e-mail address, or None.

    Pass only an address that the service has verified. A matching name proves nothing, since
    anybody may pick a name.
    """
    if listed := identities.listed(service, account):
        return listed
    if not (identities.by_email and email):
        return None
    # Users edit their own profile, which the index may hold too; only `corpUserInfo` counts.
    candidates = [urn async for urn in datahub.having("corpuser", "email", email)]
    found = await datahub.read_many(dict.fromkeys(candidates, ("corpUserInfo",)))
    users = [
        urn
        for urn, aspects in found.items()
        if (info := aspects.get("corpUserInfo"))
        and _same_address(info.value.get("email") or "", email)
    ]
    return users[0] if len(users) == 1 else None


def _same_address(one: str, other: str) -> bool:
    """Compare addresses, folding only ASCII: Unicode's rules would equate different mailboxes."""
    return one.encode().lower() == other.encode().lower()
