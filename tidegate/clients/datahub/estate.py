"""Reads tables, with everything downstream of them, in one walk."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence

from tidegate.clients.datahub.client import DataHubClient
from tidegate.clients.datahub.labels import read_names
from tidegate.finops.estate import Estate, twins_of
from tidegate.finops.traits import TRAIT_ASPECTS, Traits, is_hold
from tidegate.impact.batches import chunks, gather
from tidegate.impact.edges import Direction
from tidegate.impact.walk import Budget, walk
from tidegate.model.catalog import Aspect
from tidegate.model.lineage import Relationship
from tidegate.model.urns import entity_type, short_name

_URNS_PER_READ = 100
_BULKY = ("fineGrainedLineages", "description")


async def read_estate(client: DataHubClient, urns: Iterable[str], budget: Budget) -> Estate:
    reader = _TraitReader(client)
    roots = set(urns)
    while True:
        graph = await walk(reader, sorted(roots), Direction.DOWNSTREAM, budget)
        # The walk follows only the siblings that an asset names itself.
        datasets = [urn for urn in graph.assets if entity_type(urn) == "dataset"]
        missed = {edge.source async for edge in client.relationships(["SiblingOf"], datasets)}
        missed.update(twin for urn in datasets for twin in twins_of(graph.assets[urn]))
        if graph.gaps or missed <= graph.assets.keys():
            return Estate(graph, reader.traits)
        roots |= missed


async def read_holds(
    client: DataHubClient, estate: Estate, hold_tags: Sequence[str]
) -> dict[str, str]:
    """The names of the holds among the tables' labels, by URN, which may be a random id."""
    labels = (urn for table in estate.tables.values() for urn in table.traits.labels)
    return {
        urn: name
        for urn, name in (await read_names(client, labels)).items()
        if urn in hold_tags or is_hold([name, short_name(urn)], hold_tags)
    }


class _TraitReader:
    """Notes traits from the walk's own requests, and drops bulk before it piles up."""

    def __init__(self, client: DataHubClient) -> None:
        self._client = client
        self.traits: dict[str, Traits] = {}

    def relationships(
        self, types: Sequence[str], urns: Sequence[str], *, outgoing: bool = False
    ) -> AsyncIterator[Relationship]:
        return self._client.relationships(types, urns, outgoing=outgoing)

    async def read_many(self, wanted: Mapping[str, Sequence[str]]) -> dict[str, dict[str, Aspect]]:
        batches = await gather(
            self._read({urn: wanted[urn] for urn in urns})
            for urns in chunks(list(wanted), _URNS_PER_READ)
        )
        return {urn: aspects for batch in batches for urn, aspects in batch.items()}

    async def _read(self, wanted: Mapping[str, Sequence[str]]) -> dict[str, dict[str, Aspect]]:
        found = await self._client.read_many(
            {
                urn: [*names, *TRAIT_ASPECTS] if entity_type(urn) == "dataset" else names
                for urn, names in wanted.items()
            }
        )
        for urn, aspects in found.items():
            self.traits[urn] = Traits.from_aspects(aspects)
            for name in TRAIT_ASPECTS:
                aspects.pop(name, None)
            for aspect in aspects.values():
                for field in _BULKY:
                    aspect.value.pop(field, None)
        return found
