"""Finds decisions from the assets and terms that they relate to. Nothing here searches."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence

from tidegate.assurance.decisions.documents import decision_in
from tidegate.clients.datahub.client import DataHubClient
from tidegate.model.catalog import Dataset
from tidegate.model.decisions import Decision, Decisions, Unreadable
from tidegate.model.keys import document_urn, is_run_id
from tidegate.model.properties import DECISIONS

Properties = Mapping[str, str]


async def read_decisions(
    client: DataHubClient, dataset: Dataset, terms: Sequence[str] = ()
) -> Decisions:
    """All of the dataset's decisions, and those on any asset that relate to one of `terms`."""
    return await read_decisions_at(client, await documents_of(client, dataset, terms))


async def read_decisions_at(client: DataHubClient, urns: Iterable[str]) -> Decisions:
    """Soft-deleted documents are left out."""
    documents = await read_documents(client, urns, include_removed=False)
    read = [decision_in(urn, properties) for urn, properties in documents.items()]
    found = (each for each in read if isinstance(each, Decision))
    return Decisions(
        found=tuple(sorted(found, key=lambda each: (each.decided_at, each.run_id), reverse=True)),
        unreadable=tuple(each for each in read if isinstance(each, Unreadable)),
    )


async def all_documents(client: DataHubClient) -> AsyncIterator[str]:
    """The URN of every decision: each relates to the definition of our `decisions` property."""
    async for edge in client.relationships(["RelatedAsset"], [DECISIONS.urn]):
        if edge.source.startswith(document_urn("")):
            yield edge.source


async def documents_of(
    client: DataHubClient, dataset: Dataset, terms: Sequence[str] = ()
) -> set[str]:
    """The graph index has them all, but lags; the asset itself names the newest."""
    edges = client.relationships(["RelatedAsset"], [*dataset.urns, *terms])
    indexed = {edge.source async for edge in edges if edge.source.startswith(document_urn(""))}
    found = await client.read_many(dict.fromkeys(dataset.urns, ("structuredProperties",)))
    held = (aspect.value for aspects in found.values() for aspect in aspects.values())
    named = (str(run_id) for value in held for run_id in DECISIONS.values_in(value))
    return indexed | {document_urn(run_id) for run_id in named if is_run_id(run_id)}


async def read_documents(
    client: DataHubClient, urns: Iterable[str], *, include_removed: bool = True
) -> dict[str, Properties]:
    """The custom properties of each document that exists."""
    found = await client.read_many(dict.fromkeys(sorted(urns), ("documentInfo", "status")))
    removed = {
        urn for urn, e in found.items() if "status" in e and e["status"].value.get("removed")
    }
    return {
        urn: aspects["documentInfo"].value.get("customProperties", {})
        for urn, aspects in sorted(found.items())
        if "documentInfo" in aspects and (include_removed or urn not in removed)
    }
