"""Writes are counted in DataHub, as versions of the aspect."""

import asyncio

import pytest

from tidegate.clients.datahub import DataHubClient
from tidegate.clients.datahub.writing.edits import add_tag
from tidegate.clients.datahub.writing.once import ensure_aspect
from tidegate.clients.http import new_http_client
from tidegate.config.settings import DataHubSettings
from tidegate.core.errors import OutcomeUnknown
from tidegate.store import Store

OURS, THEIRS = "urn:li:tag:ours", "urn:li:tag:theirs"


@pytest.fixture
def urn(datahub):
    return datahub.dataset(datahub.unique())


@pytest.fixture
async def tag(datahub, urn, tmp_path, monkeypatch):
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", datahub.token or "")
    ledger = Store(f"sqlite:///{tmp_path}/store.db").ledger
    async with new_http_client() as http:
        client = DataHubClient(DataHubSettings(url=datahub.url), http)
        yield lambda edit=None: ensure_aspect(
            client, ledger, "key", urn, "globalTags", edit or add_tag(OURS)
        )


async def test_overlapping_attempts_write_once(datahub, urn, tag):
    await asyncio.gather(*(tag() for _ in range(5)))
    assert (datahub.tags(urn), datahub.version(urn, "globalTags")) == ([OURS], 1)


async def test_a_write_whose_reply_was_lost_is_not_repeated_after_a_person_undid_it(
    datahub, urn, tag
):
    datahub.inject(method="POST", path="async=false", body=urn, lose_reply=True)
    with pytest.raises(OutcomeUnknown):
        await tag()
    datahub.put(urn, globalTags={"tags": []})

    await tag()

    assert (datahub.tags(urn), datahub.version(urn, "globalTags")) == ([], 2)


async def test_a_write_that_never_landed_is_repeated(datahub, urn, tag):
    datahub.inject(method="POST", path="async=false", body=urn, status=500)
    with pytest.raises(OutcomeUnknown):
        await tag()
    datahub.put(urn, globalTags={"tags": [{"tag": THEIRS}]})

    await tag()

    assert datahub.tags(urn) == [THEIRS, OURS]


async def test_a_rival_between_read_and_write_loses_nothing(datahub, urn, tag):
    def edit_while_a_rival_writes(current):
        if not datahub.tags(urn):
            datahub.put(urn, globalTags={"tags": [{"tag": THEIRS, "context": "by hand"}]})
        return add_tag(OURS)(current)

    await tag(edit_while_a_rival_writes)

    expected = [{"tag": THEIRS, "context": "by hand"}, {"tag": OURS}]
    assert datahub.aspect(urn, "globalTags")["tags"] == expected
