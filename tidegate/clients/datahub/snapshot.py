"""Reads a table's catalog snapshot, and its fingerprint, from DataHub."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from tidegate.catalog.consumers import ML_ASPECTS, impact_of, in_production
from tidegate.catalog.edges import DECLARED_IN
from tidegate.catalog.lineage import Impact
from tidegate.catalog.model import Aspect, Dataset
from tidegate.catalog.schemas import Schema
from tidegate.catalog.snapshot import AssertionState, CatalogSnapshot, Domain
from tidegate.clients.datahub.client import DataHubClient
from tidegate.clients.datahub.decisions import read_decisions
from tidegate.clients.datahub.labels import named_labels, read_names
from tidegate.clients.datahub.reader import DataHubReader
from tidegate.clients.datahub.usage import latest_usage
from tidegate.config.settings import DataHubSettings
from tidegate.core.errors import Refused
from tidegate.core.urns import entity_type
from tidegate.runs.decisions.precedents import shortlist, terms_of

_Found = Mapping[str, Mapping[str, Aspect]]

USAGE_WINDOW = timedelta(days=30)
_OUR_ASSERTIONS = "urn:li:assertion:tidegate-"


async def read_catalog_snapshot(
    client: DataHubClient, settings: DataHubSettings, dataset: Dataset, columns: Sequence[str]
) -> CatalogSnapshot:
    """Read all that is needed to assess a change to these columns.

    A column that the schema lacks is no error, since a run reads again after it has gone.
    """
    now, reader = datetime.now(UTC), DataHubReader(client, settings)
    schema = Schema(await reader.latest_schema(dataset))
    spelled = (known.name if (known := schema.find(name)) else name for name in columns)
    columns = list(dict.fromkeys(spelled))
    graph = await reader.downstream_graph(dataset, columns=bool(columns))
    impact = impact_of(graph, columns)
    # A server that does not know an entity's type refuses the whole batch.
    familiar = sorted(urn for urn in graph.assets if entity_type(urn) in DECLARED_IN)
    assets = await client.read_many({urn: _aspects_of(urn) for urn in familiar})
    schemas = await reader.schemas_near(dataset, impact)
    if schema.columns:
        schemas[dataset.table] = {column.name: column.type for column in schema.columns}
    snapshot = CatalogSnapshot(
        taken_at=now,
        dataset=dataset,
        schema_version=schema.version,
        columns=schema.columns,
        impact=impact,
        schemas=schemas,
        labels=await named_labels(client, dataset, columns),
        assertions=await read_assertions(client, dataset),
        domains=await _domains(client, dataset, impact, assets),
        production_ml=_production_ml(impact, assets),
        subtypes={
            urn: names
            for urn in familiar
            if (names := tuple(_value(assets, urn, "subTypes").get("typeNames", ())))
        },
        parents={
            urn: tuple(sorted(graph.parents[urn]))
            for urn in sorted(graph.assets.keys() & graph.parents)
        },
    )
    decisions = await read_decisions(client, dataset, sorted(terms_of(snapshot)))
    snapshot = snapshot.replace(earlier=shortlist(snapshot, decisions.found))
    try:
        usage = await latest_usage(client, dataset, window=USAGE_WINDOW, until=now)
    except Refused:
        return snapshot.replace(usage_refused=True)
    return snapshot.replace(usage=usage)


async def read_assertions(client: DataHubClient, dataset: Dataset) -> tuple[AssertionState, ...]:
    """Read the table's assertions and their latest results, leaving out our own."""
    urns = {edge.source async for edge in client.relationships(["Asserts"], dataset.urns)}
    theirs = sorted(urn for urn in urns if not urn.startswith(_OUR_ASSERTIONS))
    found = await client.read_many(
        dict.fromkeys(theirs, ("assertionInfo", "status", "assertionRunEvent"))
    )
    states = []
    for urn in theirs:
        info = _value(found, urn, "assertionInfo")
        if info and not _value(found, urn, "status").get("removed"):
            result = _value(found, urn, "assertionRunEvent").get("result", {}).get("type")
            states.append(
                AssertionState(
                    urn=urn,
                    description=info.get("description") or "",
                    failing=result == "FAILURE",
                    result=result,
                )
            )
    return tuple(states)


def _aspects_of(urn: str) -> list[str]:
    properties = ML_ASPECTS.get(entity_type(urn))
    return ["status", "domains", "subTypes", *filter(None, [properties])]


async def _domains(
    client: DataHubClient, dataset: Dataset, impact: Impact, found: _Found
) -> dict[str, tuple[Domain, ...]]:
    tables = {each.urn: (each.urn, *each.siblings) for each in impact.consumers}
    tables |= dict.fromkeys(dataset.urns, dataset.urns)
    own = {
        urn: _value(found, urn, "domains").get("domains", ())
        for urn in found
        if not _value(found, urn, "status").get("removed")
    }
    names = await read_names(client, (domain for domains in own.values() for domain in domains))
    return {
        urn: tuple(Domain(urn=domain, name=names[domain]) for domain in sorted(domains))
        for urn, siblings in sorted(tables.items())
        if (domains := {domain for sibling in siblings for domain in own.get(sibling, ())})
    }


def _production_ml(impact: Impact, found: _Found) -> tuple[str, ...]:
    urns = sorted(each.urn for each in impact.consumers if each.entity_type in ML_ASPECTS)
    return tuple(
        urn for urn in urns if in_production(urn, _value(found, urn, ML_ASPECTS[entity_type(urn)]))
    )


def _value(found: _Found, urn: str, aspect: str) -> dict[str, Any]:
    stored = found.get(urn, {}).get(aspect)
    return stored.value if stored else {}
