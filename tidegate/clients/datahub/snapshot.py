"""Reads a table's catalog snapshot, and its fingerprint, from DataHub."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from tidegate.catalog.consumers import ML_ASPECTS, impact_of, in_production
from tidegate.catalog.edges import DECLARED_IN
from tidegate.catalog.fingerprints.building import fingerprint_of
from tidegate.catalog.fingerprints.model import CatalogFingerprint
from tidegate.catalog.labels import LABEL_ASPECTS, labels_in
from tidegate.catalog.lineage import Impact
from tidegate.catalog.model import Aspect, Dataset
from tidegate.catalog.schemas import Schema
from tidegate.catalog.siblings import as_dataset
from tidegate.catalog.snapshot import AssertionState, CatalogSnapshot, Domain, Label
from tidegate.clients.datahub.client import DataHubClient
from tidegate.clients.datahub.decisions import read_decisions
from tidegate.clients.datahub.labels import named_labels, read_names
from tidegate.clients.datahub.names import read_tables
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


async def read_fingerprint(
    client: DataHubClient,
    settings: DataHubSettings,
    urn: str,
    columns: Sequence[str] = (),
    *,
    bounded: bool = True,
) -> CatalogFingerprint:
    """Read the table's catalog fingerprint as it is now.

    It covers the labels on `columns` or, given none, on all. A column that the schema lacks is no
    error.
    """
    reader = DataHubReader(client, settings)
    tables = await read_tables(client, [urn])
    table = next((each for each in tables if any(asset.live for asset in each)), None)
    if table is None:
        return CatalogFingerprint(dataset=urn, columns=tuple(columns), by_name={}, deleted=True)
    dataset = as_dataset(table)
    schema = await reader.latest_schema(dataset)
    snapshot = CatalogSnapshot(
        taken_at=datetime.now(UTC),
        dataset=dataset,
        schema_version=schema.version,
        columns=schema.columns,
        impact=(await reader.downstream(dataset)).replace(columns=tuple(columns)),
        schemas={},
        labels=await named_labels(client, dataset, columns or [c.name for c in schema.columns]),
        assertions=await read_assertions(client, dataset),
    )
    on_table = await _table_labels(client, dataset)
    return fingerprint_of(snapshot, settings.pending_tag, table_labels=on_table, bounded=bounded)


async def _table_labels(client: DataHubClient, dataset: Dataset) -> list[Label]:
    found = await client.read_many(dict.fromkeys(dataset.urns, LABEL_ASPECTS))
    holders = {
        label: holder
        for holder, aspects in found.items()
        for label in labels_in({name: aspect.value for name, aspect in aspects.items()})
    }
    names = await read_names(client, holders)
    return [Label(urn=urn, name=names[urn], column="", holder=holders[urn]) for urn in holders]
