"""Reads a table's catalog snapshot, its labels and its fingerprint from DataHub."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from tidegate.catalog.assets import as_dataset
from tidegate.catalog.consumers import impact_of
from tidegate.catalog.fingerprints.computing import fingerprint_of
from tidegate.catalog.fingerprints.model import CatalogFingerprint
from tidegate.catalog.labels import LABEL_ASPECTS, SCHEMA_ASPECTS, SchemaFields, labels_in
from tidegate.catalog.lineage import DECLARED_IN, Impact
from tidegate.catalog.model import Aspect, Dataset
from tidegate.catalog.schemas import Schema
from tidegate.catalog.snapshot import AssertionState, CatalogSnapshot, Domain, Label
from tidegate.clients.datahub.client import DataHubClient
from tidegate.clients.datahub.decisions import read_decisions
from tidegate.clients.datahub.reader import DataHubReader, read_tables
from tidegate.clients.datahub.usage import latest_usage
from tidegate.config.settings import DataHubSettings
from tidegate.core.errors import Refused
from tidegate.core.urns import entity_type, short_name
from tidegate.runs.decisions.precedents import shortlist, terms_of

_Found = Mapping[str, Mapping[str, Aspect]]

USAGE_WINDOW = timedelta(days=30)
OUR_ASSERTIONS = "urn:li:assertion:tidegate-"
_ML_ASPECTS = {
    kind: f"{kind}Properties" for kind in ("mlModel", "mlModelGroup", "mlModelDeployment")
}
_PRODUCTION = ("PROD", "PRD")
_NAMED_IN = {
    "tag": "tagProperties",
    "glossaryTerm": "glossaryTermInfo",
    "domain": "domainProperties",
}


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
    graph = await reader.downstream_graph(dataset, columns, mappings=bool(columns))
    impact = impact_of(graph, columns)
    # A server that does not know an entity's type refuses the whole batch.
    familiar = sorted(urn for urn in graph.assets if entity_type(urn) in DECLARED_IN)
    assets = await client.read_many({urn: _aspects_of(urn) for urn in familiar})
    consumers = sorted(each.urn for each in impact.consumers)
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
        labels=await _named_labels(client, dataset, columns),
        assertions=await _read_assertions(client, dataset),
        domains=await _domains(client, dataset, impact, assets),
        production_ml=tuple(urn for urn in consumers if _in_production(urn, assets)),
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
    dataset = as_dataset(table, keyed_by=urn)
    schema = await reader.latest_schema(dataset)
    graph = await reader.downstream_graph(dataset, columns, mappings=False)
    snapshot = CatalogSnapshot(
        taken_at=datetime.now(UTC),
        dataset=dataset,
        schema_version=schema.version,
        columns=schema.columns,
        impact=impact_of(graph).replace(columns=tuple(columns)),
        schemas={},
        labels=await _named_labels(client, dataset, columns or [c.name for c in schema.columns]),
        assertions=await _read_assertions(client, dataset),
    )
    on_table = await _table_labels(client, dataset)
    return fingerprint_of(snapshot, settings.pending_tag, table_labels=on_table, bounded=bounded)


async def read_fields(client: DataHubClient, dataset: Dataset) -> list[SchemaFields]:
    """Read the fields of each of the table's siblings."""
    found = await client.read_many(dict.fromkeys(dataset.urns, SCHEMA_ASPECTS))
    return [SchemaFields(urn, found[urn]) for urn in dataset.urns if urn in found]


async def read_labels(
    client: DataHubClient, siblings: Sequence[SchemaFields], columns: Sequence[str]
) -> list[Label]:
    """Read the labels on these columns and on their nested fields, each under its field's name."""
    fields = [
        (sibling, column + inner)
        for sibling in siblings
        for column in columns
        for inner in ("", *sibling.inside(column))
    ]
    entities = await client.read_many(
        {urn: LABEL_ASPECTS for sibling, name in fields for urn in sibling.entities(name)}
    )
    labels = (label for sibling, name in fields for label in sibling.labels(name, entities))
    return list(dict.fromkeys(labels))


async def read_names(client: DataHubClient, urns: Iterable[str]) -> dict[str, str]:
    """Read the display names of these tags, terms and domains, whose ids are often opaque."""
    wanted = {urn: [_NAMED_IN[entity_type(urn)]] for urn in sorted(set(urns))}
    found = await client.read_many(wanted)
    shown = {urn: each.value.get("name") for urn in found for each in found[urn].values()}
    return {urn: shown.get(urn) or short_name(urn) for urn in wanted}


async def _read_assertions(client: DataHubClient, dataset: Dataset) -> tuple[AssertionState, ...]:
    """Read the table's assertions and their latest results, leaving out our own."""
    urns = {edge.source async for edge in client.relationships(["Asserts"], dataset.urns)}
    theirs = sorted(urn for urn in urns if not urn.startswith(OUR_ASSERTIONS))
    found = await client.read_values(theirs, "assertionInfo", "status", "assertionRunEvent")
    states = []
    for urn, aspects in found.items():
        if aspects["assertionInfo"] and not aspects["status"].get("removed"):
            about = aspects["assertionInfo"].get("description") or ""
            result = aspects["assertionRunEvent"].get("result", {}).get("type")
            failing = result == "FAILURE"
            states.append(
                AssertionState(urn=urn, description=about, failing=failing, result=result)
            )
    return tuple(states)


async def _named_labels(
    client: DataHubClient, dataset: Dataset, columns: Sequence[str]
) -> tuple[Label, ...]:
    """Read the columns' labels with their display names. A nested field's count as its column's."""
    found = await read_labels(client, await read_fields(client, dataset), columns)
    names = await read_names(client, (label.urn for label in found))
    labels = {
        label.replace(name=names[label.urn], column=column)
        for label in found
        for column in columns
        if f"{label.column}.".startswith(f"{column}.")
    }
    return tuple(sorted(labels, key=lambda each: (each.column, each.urn, each.holder, each.edited)))


def _aspects_of(urn: str) -> list[str]:
    properties = _ML_ASPECTS.get(entity_type(urn))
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


def _in_production(urn: str, found: _Found) -> bool:
    """Whether an ML asset's URN, or one of its deployments', names a production environment."""
    if not (aspect := _ML_ASPECTS.get(entity_type(urn))):
        return False
    urns = (urn, *_value(found, urn, aspect).get("deployments", ()))
    return any(each.removesuffix(")").rpartition(",")[2].upper() in _PRODUCTION for each in urns)


def _value(found: _Found, urn: str, aspect: str) -> dict[str, Any]:
    stored = found.get(urn, {}).get(aspect)
    return stored.value if stored else {}


async def _table_labels(client: DataHubClient, dataset: Dataset) -> list[Label]:
    found = await client.read_values(dataset.urns, *LABEL_ASPECTS)
    holders = {label: holder for holder, aspects in found.items() for label in labels_in(aspects)}
    names = await read_names(client, holders)
    return [Label(urn=urn, name=names[urn], column="", holder=holders[urn]) for urn in holders]
