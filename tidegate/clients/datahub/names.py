"""Finds the dataset that a URN, a page URL or a name means, and the user behind an account."""

import re
from collections.abc import Collection, Iterable

from tidegate.catalog.assets import Asset, aspects_of
from tidegate.catalog.model import Dataset
from tidegate.catalog.siblings import as_dataset, dataset_name_parts, name_ends_in, sibling_groups
from tidegate.clients.datahub.client import DataHubClient
from tidegate.config.integrations import IdentityService, IdentitySettings
from tidegate.core.errors import BadInput, did_you_mean
from tidegate.core.urns import parse_dataset, short_name, urn_in_page_url

_LONGEST_TEXT = 2000
_MOST_SEARCH_RESULTS = 20_000
_MOST_LISTED = 10


async def resolve(client: DataHubClient, text: str, *, or_removed: bool = False) -> Dataset:
    """Return the one table that the text means, or raise BadInput.

    With `or_removed`, a soft-deleted table will do where no live one fits.
    """
    text = text.strip()
    urn = urn_in(text)
    tables = await read_tables(client, [urn] if urn else await _search(client, text))
    live = [table for table in tables if any(asset.live for asset in table)]
    if or_removed and not live:
        live = [table for table in tables if any(asset.removed for asset in table)]
    if len(live) == 1:
        return as_dataset(live[0])
    if live:
        raise _ambiguous(text, [as_dataset(table).urn for table in live])
    if any(asset.removed for table in tables for asset in table):
        raise BadInput(
            f"{text} is soft-deleted in DataHub.", "Restore it or ingest it again, then retry."
        )
    raise BadInput(f"DataHub has no dataset {text!r}.", await _suggestion(client, text, urn))


def urn_in(text: str) -> str | None:
    """Return the URN that the text is or links to, or None if it is a table name."""
    if not dataset_name_parts(text) or len(text) > _LONGEST_TEXT or not text.isprintable():
        raise BadInput(
            f"{text[:80]!r} cannot name a dataset.", "Give a URN, a page URL or a table name."
        )
    if text.lower().startswith(("http://", "https://")):
        if urn := urn_in_page_url(text):
            return urn
        raise BadInput(f"{text} is not a dataset's page.", "Copy the URL of the dataset's page.")
    if not text.startswith("urn:"):
        return None
    if parse_dataset(text) is None:
        raise BadInput(
            f"{text} is not a dataset's URN.",
            "One looks like 'urn:li:dataset:(urn:li:dataPlatform:PLATFORM,NAME,PROD)'.",
        )
    return text


async def read_tables(client: DataHubClient, urns: Iterable[str]) -> list[list[Asset]]:
    """Read these datasets and all their siblings, grouped by the table that they describe."""
    assets: dict[str, Asset] = {}
    unread = sorted(set(urns))
    while unread:
        found = await client.read_many({urn: aspects_of(urn) for urn in unread})
        assets |= {urn: Asset.from_aspects(urn, found.get(urn, {})) for urn in unread}
        named = {sibling for urn in unread for sibling in assets[urn].siblings}
        # Often both siblings name each other, but nothing makes them.
        named |= {edge.source async for edge in client.relationships(["SiblingOf"], unread)}
        unread = sorted(named - assets.keys())
    return sibling_groups(assets)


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
    found = await datahub.read_values(candidates, "corpUserInfo")
    addresses = {urn: user["corpUserInfo"].get("email") or "" for urn, user in found.items()}
    # Bytes fold only ASCII. Unicode's rules would equate different mailboxes.
    users = [urn for urn in found if addresses[urn].encode().lower() == email.encode().lower()]
    return users[0] if len(users) == 1 else None


async def _search(client: DataHubClient, name: str) -> list[str]:
    wanted = dataset_name_parts(name)

    # Anything but letters and digits could be read as an operator of the query language.
    word = max(re.findall(r"\w+", wanted[-1]), key=len, default="*")
    hits = await _datasets(client, word, include_removed=True)
    if len(hits) >= _MOST_SEARCH_RESULTS:
        raise BadInput(f"Too many datasets have a name like {name!r}.", "Give the URN.")
    # The search index drops stop words and very short words, so a miss proves nothing.
    if not any(name_ends_in(urn, wanted) for urn in hits):
        hits = await _datasets(client, "*", include_removed=True)
    return [urn for urn in hits if name_ends_in(urn, wanted)]


async def _datasets(client: DataHubClient, query: str, *, include_removed: bool) -> list[str]:
    urns = []
    async for urn in client.search("dataset", query, include_removed=include_removed):
        urns.append(urn)
        if len(urns) >= _MOST_SEARCH_RESULTS:
            break
    return urns


async def _suggestion(client: DataHubClient, text: str, urn: str | None) -> str:
    known = await _datasets(client, "*", include_removed=False)
    wanted = dataset_name_parts(short_name(urn or text))
    parts = {other: dataset_name_parts(short_name(other)) for other in known}
    namesakes = [other for other in known if parts[other][-1:] == wanted[-1:]]
    if urn and (near := did_you_mean(urn, namesakes)):
        return near
    names = {".".join(each[-len(wanted) :]) for each in parts.values()}
    otherwise = "Check the spelling, and that it has been ingested."
    return did_you_mean(".".join(wanted), names, otherwise)


def _ambiguous(name: str, urns: Collection[str]) -> BadInput:
    lines = sorted(urns)[:_MOST_LISTED]
    if len(urns) > _MOST_LISTED:
        lines.append(f"and {len(urns) - _MOST_LISTED} more")
    return BadInput(
        f"{name!r} fits {len(urns)} tables.",
        "Give more of the name, or one of these URNs:" + "".join(f"\n  {line}" for line in lines),
    )
