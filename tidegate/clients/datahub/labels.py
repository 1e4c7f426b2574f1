"""Reads the fields of a table's siblings, and the tags and terms on them."""

from collections.abc import Iterable, Sequence

from tidegate.catalog.labels import LABEL_ASPECTS, SCHEMA_ASPECTS, SchemaFields
from tidegate.catalog.model import Dataset
from tidegate.catalog.snapshot import Label
from tidegate.clients.datahub.client import DataHubClient
from tidegate.core.urns import entity_type, short_name

_NAMED_IN = {
    "tag": "tagProperties",
    "glossaryTerm": "glossaryTermInfo",
    "domain": "domainProperties",
}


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


async def named_labels(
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


async def read_names(client: DataHubClient, urns: Iterable[str]) -> dict[str, str]:
    """Read the display names of these tags, terms and domains, whose ids are often opaque."""
    wanted = {urn: [_NAMED_IN[entity_type(urn)]] for urn in sorted(set(urns))}
    found = await client.read_many(wanted)
    shown = {urn: each.value.get("name") for urn in found for each in found[urn].values()}
    return {urn: shown.get(urn) or short_name(urn) for urn in wanted}
