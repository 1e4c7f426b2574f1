"""Reads the fields of a table's siblings, and the tags and terms on them."""

from collections.abc import Sequence

from tidegate.clients.datahub.client import DataHubClient
from tidegate.impact.labels import LABEL_ASPECTS, SCHEMA_ASPECTS, Fields
from tidegate.model.catalog import Dataset
from tidegate.model.surroundings import Label


async def read_fields(client: DataHubClient, dataset: Dataset) -> list[Fields]:
    found = await client.read_many(dict.fromkeys(dataset.urns, SCHEMA_ASPECTS))
    return [Fields(urn, found[urn]) for urn in dataset.urns if urn in found]


async def read_labels(
    client: DataHubClient, siblings: Sequence[Fields], columns: Sequence[str]
) -> list[Label]:
    """On the columns and on the fields nested in them, each under its own field's name."""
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
