"""Graphs too large, or too new, to load into a server: the wire is answered from a table."""

import json
from collections import defaultdict

import httpx
import pytest

from tests.support.datahub import dataset_urn, field_urn
from tidegate.catalog.model import Dataset
from tidegate.clients.datahub import DataHubClient, DataHubReader
from tidegate.config.settings import DataHubSettings


class Wire:
    """Each consumer reads column `c` of its one parent."""

    def __init__(self, parents):
        self.parents = parents
        self.requests = 0
        self.children = defaultdict(list)
        for child, parent in parents.items():
            self.children[parent].append(child)

    def __call__(self, request):
        self.requests += 1
        body = json.loads(request.content)
        if request.url.path.endswith("batchGet"):
            if body.keys() != {"dataset"}:
                return httpx.Response(400, json={"error": "Unknown entity type"})
            entities = [self.entity(each["urn"]) for each in body["dataset"]]
            return httpx.Response(200, json={"dataset": entities})
        if request.url.path.endswith("entity/scroll"):
            return httpx.Response(200, json={"entities": []})
        clause = body.get("destinationFilter")
        urns = clause["and"][0]["criteria"][0]["values"] if clause else []
        edges = [
            {"relationshipType": "DownstreamOf", "source": {"urn": c}, "destination": {"urn": p}}
            for p in urns
            for c in self.children[p]
        ]
        start = int(request.url.params.get("scrollId", 0))
        end = start + int(request.url.params["count"])
        more = str(end) if end <= len(edges) else None
        return httpx.Response(200, json={"results": edges[start:end], "scrollId": more})

    def entity(self, urn):
        parent = self.parents.get(urn, urn)
        mapping = {"upstreams": [field_urn(parent, "c")], "downstreams": [field_urn(urn, "c")]}
        lineage = {"upstreams": [{"dataset": parent}], "fineGrainedLineages": [mapping]}
        schema = {"fields": [{"fieldPath": "c"}]}
        return {
            "urn": urn,
            "upstreamLineage": {"value": lineage},
            "schemaMetadata": {"value": schema},
        }

    async def downstream(self, root, **settings):
        settings = DataHubSettings(**settings)
        async with httpx.AsyncClient(transport=httpx.MockTransport(self)) as http:
            catalog = DataHubReader(DataHubClient(settings, http), settings)
            return await catalog.downstream(Dataset(urn=root, table="t", platform="p"), ["c"])


def node(number):
    return dataset_urn(f"db.s.t{number}")


def tree(size, fan_out):
    return Wire({node(number): node((number - 1) // fan_out) for number in range(1, size + 1)})


@pytest.mark.parametrize("fan_out", [2, 10_000])
async def test_ten_thousand_consumers_take_under_400_requests(fan_out):
    wire = tree(10_000, fan_out)
    impact = await wire.downstream(node(0))
    assert impact.complete
    assert [consumer.precision for consumer in impact.consumers] == ["column"] * 10_000
    assert wire.requests < 400


async def test_a_budget_also_bounds_the_requests():
    wire = tree(10_000, 10_000)
    impact = await wire.downstream(node(0), max_lineage_assets=50)
    assert (len(impact.consumers), impact.complete) == (50, False)
    assert wire.requests < 15


async def test_an_unfamiliar_type_is_reported_and_walked_through():
    novel = "urn:li:semanticWidget:revenue"
    impact = await Wire({novel: node(0), node(1): novel}).downstream(node(0))
    assert impact.complete
    assert [(each.urn, each.ghost) for each in impact.consumers] == [
        (novel, False),
        (node(1), False),
    ]
