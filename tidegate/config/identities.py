"""Who people are: the DataHub user behind an account elsewhere, and the local login name."""

import getpass
from typing import Annotated, Literal

from pydantic import AfterValidator

from tidegate.config.base import Section
from tidegate.core.urns import entity_type, short_name, user_urn

IdentityService = Literal["gitea", "github", "jira", "slack", "sso"]


def _accounts(table: dict[str, str]) -> dict[str, str]:
    users: dict[str, str] = {}
    for account, user in table.items():
        urn = user_urn(user)
        if not account.strip() or entity_type(urn) != "corpuser" or not short_name(urn):
            raise ValueError(f"map the account {account!r} to one user's name or corpuser URN")
        if users.setdefault(account.strip().casefold(), urn) != urn:
            raise ValueError(f"the account {account!r} is mapped twice; case does not count")
    return users


_Accounts = Annotated[dict[str, str], AfterValidator(_accounts)]


class IdentitySettings(Section):
    """[identities]: for each service, a table from an account to a DataHub user."""

    by_email: bool = True
    """Whether an account that no table lists is matched by its verified e-mail address."""
    gitea: _Accounts = {}
    github: _Accounts = {}
    jira: _Accounts = {}
    slack: _Accounts = {}
    sso: _Accounts = {}

    def listed(self, service: IdentityService, account: str) -> str | None:
        """Return the URN of the user whom the account is mapped to, if it is mapped."""
        table: dict[str, str] = getattr(self, service)
        return table.get(account.casefold())

    def needs_email(self, service: IdentityService, account: str) -> bool:
        """Whether this account can only be identified by its e-mail address."""
        return self.by_email and not self.listed(service, account)


def login_name() -> str:
    """Return the operating system's name for the current user, or `unknown`."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
