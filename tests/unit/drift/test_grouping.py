import asyncio
import json
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tidegate.catalog.model import Dataset
from tidegate.clients.datahub import DataHubClient
from tidegate.clients.datahub.batching import ask, batched_reads
from tidegate.config.processes import WatchSettings
from tidegate.config.settings import DataHubSettings
from tidegate.core.errors import Refused
from tidegate.drift.grouping import bursts_of, held_until
from tidegate.runs.triggers import schema_trigger

WATCH = WatchSettings()


def at(seconds):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def noticed(*seconds):
    return [schema_trigger(f"urn{each}", 2, 2, WATCH, at(each)) for each in seconds]


def table(name, platform="postgres", env="PROD"):
    urn = f"urn:li:dataset:(urn:li:dataPlatform:{platform},{name},{env})"
    return Dataset(urn=urn, table=name, platform=platform)


def test_a_change_waits_for_those_that_follow_it_closely_but_not_for_ever():
    assert held_until(noticed(0), noticed(0), WATCH, at(60)) is None
    assert held_until(noticed(0), noticed(0, 20, 45), WATCH, at(60)) == at(105)
    assert held_until(noticed(0, 200), noticed(280), WATCH, at(290)) == at(300)
    assert held_until(noticed(0, 200), noticed(280), WATCH, at(300)) is None


def test_a_burst_keeps_to_one_warehouse_and_to_its_size():
    tables = [*map(table, "abcd"), table("e", env="DEV"), table("f", "mysql"), table("A")]
    groups = ["".join(each.table for each in group) for group in bursts_of(tables, most=3)]
    assert sorted(groups) == ["Abc", "ad", "e", "f"]


async def test_reads_share_a_request_and_a_refused_one_fails_no_other():
    sent = []

    async def send(names):
        sent.append("".join(names))
        if "x" in names:
            raise Refused("No.", "Ask.")
        return set(names)

    with batched_reads():
        await asyncio.gather(*(ask("kind", each, send) for each in "abc"))
        asked = (ask("kind", each, send) for each in "dx")
        good, bad = await asyncio.gather(*asked, return_exceptions=True)
    assert (sent, good, type(bad)) == (["abc", "dx", "d", "x"], {"d"}, Refused)


@pytest.mark.parametrize(("known", "requests"), [({}, 1), ({"b": "hit"}, 4)])
async def test_searches_share_only_the_answer_that_there_is_nothing(known, requests):
    sent = []

    def answer(request):
        sent.append(request)
        [criterion] = json.loads(request.content)["filter"]["and"][0]["criteria"]
        hits = [{"urn": known[each]} for each in criterion["values"] if each in known]
        return httpx.Response(200, json={"entities": hits})

    async def hits(value):
        return [each async for each in client.having("dataset", "field", value)]

    async with httpx.AsyncClient(transport=httpx.MockTransport(answer)) as http:
        client = DataHubClient(DataHubSettings(url="http://127.0.0.1"), http)
        with batched_reads():
            found = await asyncio.gather(*map(hits, "abc"))
    assert (found, len(sent)) == ([[], [*known.values()], []], requests)
