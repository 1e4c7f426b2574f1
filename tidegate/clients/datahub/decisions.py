"""Reads runs' decisions through the assets and terms that they relate to, without searching."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import suppress

from tidegate.catalog.model import Dataset
from tidegate.catalog.properties import DECISIONS
from tidegate.clients.datahub.client import DataHubClient
from tidegate.core.errors import SetupError
from tidegate.runs.decisions.documents import RunRecord, decision_in
from tidegate.runs.decisions.model import Decision, Decisions, UnreadableDecision
from tidegate.runs.keys import document_urn, is_run_id

DocumentProperties = Mapping[str, str]

_RELATED = "RelatedAsset"
_READ_PER_TERM = 200


async def read_decisions(
    client: DataHubClient, dataset: Dataset, terms: Sequence[str] = ()
) -> Decisions:
    """Read all of the dataset's decisions, and for each of `terms` some that relate to it."""
    urns = await decision_urns_of(client, dataset)
    by_term = defaultdict(set)
    async for edge in client.relationships([_RELATED], terms):
        if _is_ours(edge.source) and edge.source not in urns:
            by_term[edge.destination].add(edge.source)
    others = (urn for related in by_term.values() for urn in sorted(related)[:_READ_PER_TERM])
    return await read_decisions_at(client, {*urns, *others})


async def read_decisions_at(client: DataHubClient, urns: Iterable[str]) -> Decisions:
    """Read the decisions in these documents, newest first, except the soft-deleted ones."""
    documents = await _read_documents(client, urns, include_removed=False)
    read = [decision_in(urn, properties) for urn, properties in documents.items()]
    found = (each for each in read if isinstance(each, Decision))
    return Decisions(
        found=tuple(sorted(found, key=lambda each: (each.decided_at, each.run_id), reverse=True)),
        unreadable=tuple(each for each in read if isinstance(each, UnreadableDecision)),
    )


async def all_decision_urns(client: DataHubClient) -> AsyncIterator[str]:
    """Yield every decision's URN. Each relates to the definition of our `decisions` property."""
    async for edge in client.relationships([_RELATED], [DECISIONS.urn]):
        if _is_ours(edge.source):
            yield edge.source


async def decision_urns_of(client: DataHubClient, dataset: Dataset) -> set[str]:
    """Return the URNs of the dataset's decisions: from the index, which lags, and from itself."""
    edges = client.relationships([_RELATED], dataset.urns)
    indexed = {edge.source async for edge in edges if _is_ours(edge.source)}
    found = await client.read_values(dataset.urns, "structuredProperties")
    held = (aspects["structuredProperties"] for aspects in found.values())
    named = (str(run_id) for value in held for run_id in DECISIONS.values_in(value))
    return indexed | {document_urn(run_id) for run_id in named if is_run_id(run_id)}


async def read_document(client: DataHubClient, run_id: str) -> DocumentProperties | None:
    """Read the custom properties of a run's document, if it has one."""
    urn = document_urn(run_id)
    return (await _read_documents(client, [urn])).get(urn)


async def read_record(client: DataHubClient, run_id: str) -> RunRecord | None:
    """Read how a run ended, which DataHub knows long after Temporal has forgotten."""
    if (properties := await read_document(client, run_id)) is None:
        return None
    return RunRecord.from_properties(document_urn(run_id), properties)


async def records_of(client: DataHubClient, dataset: Dataset) -> list[RunRecord]:
    """Read how the dataset's runs ended. An edited record is left out, so that it stops no run.

    So is that of a run which another sibling keys, since it counts in that one's schema versions.
    """
    others = {each.urn for each in dataset.under_other_keys()}
    documents = await _read_documents(client, await decision_urns_of(client, dataset))
    records = []
    for urn, properties in documents.items():
        with suppress(SetupError):
            records.append(RunRecord.from_properties(urn, properties))
    return [each for each in records if each.dataset not in others]


async def _read_documents(
    client: DataHubClient, urns: Iterable[str], *, include_removed: bool = True
) -> dict[str, DocumentProperties]:
    found = await client.read_values(sorted(urns), "documentInfo", "status")
    return {
        urn: aspects["documentInfo"].get("customProperties", {})
        for urn, aspects in found.items()
        if aspects["documentInfo"] and (include_removed or not aspects["status"].get("removed"))
    }


def _is_ours(urn: str) -> bool:
    return urn.startswith(document_urn(""))
